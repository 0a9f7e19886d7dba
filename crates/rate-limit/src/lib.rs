#![doc = include_str!("../README.md")]

mod client;
mod layer;
mod memory;
mod quota;
#[cfg(feature = "redis")]
mod shared;
mod window;

use std::time::Duration;

pub use client::Key;
pub use layer::{RateLimitLayer, RateLimitService};
pub use layer_core::SettingError;
#[cfg(feature = "redis")]
pub use redis_link::{Redis, RedisOptions};

layer_core::options! {
    /// Settings of [`RateLimitLayer`].
    pub struct RateLimitOptions {
        /// How many requests a client may make within a window.
        pub limit: u32 = 300,
        /// The length of that window.
        #[serde(with = "layer_core::units::duration")]
        pub window: Duration = Duration::from_secs(60),
        /// What tells one client from another.
        pub key: Key = Key::Address,
        /// The limit's name in headers and in Redis, where limits of one name and window share their counts. None is `default`.
        pub name: Option<String> = None,
        /// How many clients are kept in memory.
        pub max_clients: usize = 100_000,
        /// How long a request waits for Redis before memory takes over.
        #[serde(with = "layer_core::units::duration")]
        pub redis_timeout: Duration = Duration::from_millis(250),
    }
}
