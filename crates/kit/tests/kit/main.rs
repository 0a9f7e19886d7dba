//! The preset as a whole: its order, its wiring and its config.

mod apps;
mod config;
mod harness;
mod order;
mod preset;
mod start_and_stop;
