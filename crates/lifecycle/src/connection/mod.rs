//! Connections: what each is doing, the deadlines that follow, and hyper on top.
//!
//! No request sets a timer. A connection notes what it waits for and since when; one sweeper per
//! listener nudges those that are overdue; and the connection's own task, having first read whatever
//! arrived, decides whether it still is.

mod activity;
mod eviction;
mod io;
mod policy;
mod registry;
mod request_body;
mod response_body;
mod serve;

pub(crate) use eviction::EvictionQueue;
pub(crate) use registry::Connections;
pub use request_body::ClientBody;
pub(crate) use request_body::MayBeSilent;
pub use serve::Servable;
pub(crate) use serve::{OverCapacity, Spawn, spawner};
