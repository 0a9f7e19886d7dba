//! A real server on loopback. Signals are tested on the `service` example's process.

mod connections;
mod harness;
mod hooks;
mod layers;
mod listening;
mod stopping;
#[cfg(feature = "tls")]
mod tls;
