//! The preset as a whole: its order, its wiring and its config.

mod apps;
mod config;
#[cfg(feature = "api-docs")]
mod docs;
#[cfg(all(feature = "events", feature = "gateway"))]
mod events;
mod harness;
mod order;
mod preset;
mod start_and_stop;
