#![doc = include_str!("../README.md")]

mod entries;
mod link;
mod outage;

use std::{fmt, sync::Arc, time::Duration};

pub use entries::{StreamEntry, stream_entries};
pub use layer_core::SettingError;
pub use outage::Outage;
use redis::{Cmd, Pipeline, RedisFuture, RedisResult, Value, aio::ConnectionLike};

use crate::link::Link;

layer_core::options! {
    /// Where Redis is.
    pub struct RedisOptions {
        /// Such as `redis://user:password@host:6379`. For a Cluster, any of its nodes.
        pub url: Option<String> = None,
        /// The start of every key. Programs with the same prefix share their data.
        pub prefix: String = "kit",
    }
}

/// Fails on a prefix that would make keys ambiguous, or change their Cluster slot.
pub fn check_prefix(prefix: &str) -> Result<(), SettingError> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.:".contains(&byte);
    if (1..=64).contains(&prefix.len()) && prefix.bytes().all(is_plain) {
        return Ok(());
    }
    Err(SettingError::new("prefix", "use 1 to 64 letters, digits, `-`, `_`, `.` and `:`"))
}

/// A connection to Redis that is made when it is needed. Clones share it.
#[derive(Clone)]
pub struct Redis {
    link: Arc<Link>,
    timeout: Duration,
}

impl Redis {
    /// Checks `options`, and connects to nothing yet.
    pub fn new(options: RedisOptions) -> Result<Self, SettingError> {
        check_prefix(&options.prefix)?;
        let link = Link::new(options.url.as_deref().unwrap_or_default(), options.prefix)?;
        Ok(Self { link: Arc::new(link), timeout: Duration::from_secs(5) })
    }

    /// The start of every key.
    pub fn prefix(&self) -> &str {
        &self.link.prefix
    }

    /// The same connection, on which a command fails after `timeout` and not after 5 s.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { link: self.link.clone(), timeout }
    }

    /// Another connection to the same Redis, for commands that block or are large.
    #[must_use]
    pub fn separate(&self) -> Self {
        Self { link: Arc::new(self.link.unconnected()), timeout: self.timeout }
    }

    /// Connects now, so that the first command need not.
    pub async fn connect(&self) -> RedisResult<()> {
        self.link.send(self.timeout, async |_| Ok(())).await
    }
}

impl ConnectionLike for Redis {
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        Box::pin(self.link.send(self.timeout, |connection| connection.command(command)))
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        commands: &'a Pipeline,
        skip: usize,
        take: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        Box::pin(self.link.send(self.timeout, move |connection| connection.pipeline(commands, skip, take)))
    }

    fn get_db(&self) -> i64 {
        self.link.info.redis_settings().db()
    }
}

impl fmt::Debug for Redis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redis").field("addr", self.link.info.addr()).field("prefix", &self.prefix()).finish()
    }
}
