//! The benchmarks. `docs/performance.md` has the method.
//!
//! Each figure comes from a process of its own, since a stack owns its process's subscriber and recorder.

pub mod cases;
mod events;
mod gateway;
pub mod growth;
pub mod suites;

mod chart;
mod harness;
mod table;

/// Any error ends the run.
pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;
