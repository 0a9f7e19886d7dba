#![doc = include_str!("../README.md")]

mod broker;
mod bus;
mod consumer;
mod dispatcher;
mod error;
mod event;
mod instance;
mod intake;
mod names;
mod operations;
mod options;
mod outbox;
mod publisher;
mod reader;
mod registry;
mod report;
mod schema_files;
mod schemas;
mod transaction;

pub use bus::Bus;
pub use consumer::{Consumer, Handler, handler};
pub use dispatcher::Dispatcher;
pub use error::{Error, Violation};
pub use event::Event;
pub use intake::Intake;
pub use layer_core::{BoxError, Identity, SettingError};
pub use operations::{Backlog, DeadLetter, DeadLetters, ServiceStatus, Status};
pub use options::{BrokerKind, BusOptions};
pub use publisher::{Publisher, Receipt};
pub use redis_link::{Redis, RedisOptions};
pub use report::Counts;
pub use schemas::Schemas;
pub use transaction::{State, Transaction};
