#![doc = include_str!("../README.md")]

mod audience;
mod body;
mod directives;
mod entry;
mod fetch;
mod fill;
mod flights;
mod freshness;
mod layer;
mod store;

use std::time::Duration;

pub use body::ResponseBody;
pub use layer::{CacheLayer, CacheService, ResponseFuture};
pub use layer_core::SettingError;

layer_core::options! {
    /// Settings of [`CacheLayer`].
    pub struct CacheOptions {
        /// How much the store holds, headers included.
        #[serde(with = "layer_core::units::size")]
        pub max_bytes: u64 = 64 * 1024 * 1024,
        /// The largest body that is stored. Half of `max_bytes` is the most.
        #[serde(with = "layer_core::units::size")]
        pub max_entry_bytes: u64 = 4 * 1024 * 1024,
        /// How long a response is fresh that says nothing about it.
        #[serde(with = "layer_core::units::optional_duration")]
        pub default_ttl: Option<Duration> = None,
        /// How long a request waits for another's call before it makes its own.
        #[serde(with = "layer_core::units::duration")]
        pub max_wait: Duration = Duration::from_secs(10),
        /// Request headers that tell nothing about who is calling, such as your own id for tracing.
        pub ignored_headers: Vec<String> = Vec::new(),
    }
}
