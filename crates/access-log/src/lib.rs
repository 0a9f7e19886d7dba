#![doc = include_str!("../README.md")]

mod file;
mod layer;
mod record;
mod shipper;
mod stream;
mod worker;

use std::sync::Arc;

pub use layer::{AccessLogLayer, AccessLogService};
pub use layer_core::SettingError;
use layer_core::{Shared, settings};
pub use redis_link::{Redis, RedisOptions};
pub use worker::run_worker;

use crate::{shipper::Shipper, stream::Stream};

layer_core::options! {
    /// Settings of an [`AccessLog`].
    pub struct AccessLogOptions {
        /// Makes no records.
        pub disable: bool = false,
        /// How many unread records the stream may hold, at about 300 bytes each.
        pub max_records: u64 = 500_000,
    }
}

/// The way of records into Redis. Clones share it.
#[derive(Clone, Debug)]
pub struct AccessLog(Option<Shared<Arc<Shipper>>>);

impl AccessLog {
    /// Checks `options`, and connects to nothing yet.
    pub fn new(options: AccessLogOptions, redis: &Redis) -> Result<Self, SettingError> {
        settings::refuse_zeroes([("maxRecords", options.max_records == 0)])?;
        Ok(Self(
            (!options.disable).then(|| Shared::new(Arc::new(Shipper::new(Stream::new(redis), options.max_records)))),
        ))
    }

    /// One that makes no records, for where a stack needs this type.
    pub fn off() -> Self {
        Self(None)
    }

    /// The layer that makes the records.
    pub fn layer(&self) -> AccessLogLayer {
        AccessLogLayer(self.clone())
    }

    /// Waits until each record so far is in Redis, or in the ordinary log.
    pub async fn flush(&self) {
        if let Some(shipper) = &self.0 {
            shipper.ship().await;
        }
    }

    /// How many records have gone to the ordinary log.
    pub fn diverted(&self) -> u64 {
        self.0.as_ref().map_or(0, |shipper| shipper.diverted())
    }
}
