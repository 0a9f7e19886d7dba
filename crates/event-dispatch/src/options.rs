use std::time::Duration;

use layer_core::{SettingError, settings};

layer_core::options! {
    /// Settings of a [`Bus`](crate::Bus). Give all its processes the same.
    pub struct BusOptions {
        /// Where events are kept. None is Redis.
        pub broker: Option<BrokerKind> = None,
        /// Keeps the buses on one Redis apart. None is the connection's prefix.
        pub prefix: Option<String> = None,
        /// How often an instance says that it is alive. A bare number is milliseconds.
        #[serde(with = "layer_core::units::millis")]
        pub ping_interval: Duration = Duration::from_secs(2),
        /// How long it may be silent before its work is handed on. A bare number is milliseconds.
        #[serde(with = "layer_core::units::millis")]
        pub idle_time: Duration = Duration::from_secs(12),
        /// How often to look for such instances, and for their work. A bare number is milliseconds.
        #[serde(with = "layer_core::units::millis")]
        pub check_last_activity_interval: Duration = Duration::from_secs(2),
        /// How often to look for retries that are due, and at a transaction that is awaited. A bare number is milliseconds.
        #[serde(with = "layer_core::units::millis")]
        pub check_transaction_interval: Duration = Duration::from_millis(250),
        /// How often a service tries an event before that becomes a dead letter.
        pub max_attempts: u32 = 10,
        /// The wait before the second attempt. It doubles for each further one.
        #[serde(with = "layer_core::units::duration")]
        pub retry_delay: Duration = Duration::from_secs(1),
        /// The longest of those waits.
        #[serde(with = "layer_core::units::duration")]
        pub max_retry_delay: Duration = Duration::from_secs(300),
        /// How long a handler may run before it is cancelled, and has failed.
        #[serde(with = "layer_core::units::duration")]
        pub handler_timeout: Duration = Duration::from_secs(300),
        /// How long a publisher keeps trying while the broker cannot be reached.
        #[serde(with = "layer_core::units::duration")]
        pub publish_timeout: Duration = Duration::from_secs(30),
        /// How long a stop waits for handlers. What they leave is handed on.
        #[serde(with = "layer_core::units::duration")]
        pub drain_timeout: Duration = Duration::from_secs(15),
        /// How long a finished transaction can be read, and its id is known if it is published again.
        #[serde(with = "layer_core::units::duration")]
        pub keep_finished: Duration = Duration::from_secs(600),
        /// How many events may wait for one service, or for a first subscriber to their name.
        pub max_backlog: u64 = 1_000_000,
        /// How many dead letters there may be. An event that finds no room keeps being retried.
        pub max_dead_letters: u64 = 100_000,
        /// What the broker in memory may hold. Redis has its own `maxmemory`.
        #[serde(with = "layer_core::units::size")]
        pub max_memory_bytes: u64 = 1 << 30,
    }
}

/// Where events are kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(rename_all = "camelCase"))]
#[non_exhaustive]
pub enum BrokerKind {
    /// In this process. A restart loses them.
    Memory,
    /// In Redis Streams.
    Redis,
}

impl BusOptions {
    pub(crate) fn check(&self) -> Result<(), SettingError> {
        let times = [
            ("pingInterval", self.ping_interval),
            ("idleTime", self.idle_time),
            ("checkLastActivityInterval", self.check_last_activity_interval),
            ("checkTransactionInterval", self.check_transaction_interval),
            ("retryDelay", self.retry_delay),
            ("maxRetryDelay", self.max_retry_delay),
            ("handlerTimeout", self.handler_timeout),
            ("publishTimeout", self.publish_timeout),
            ("drainTimeout", self.drain_timeout),
            ("keepFinished", self.keep_finished),
        ];
        let usable = Duration::from_millis(1)..=Duration::from_hours(366 * 24);
        if let Some((setting, _)) = times.into_iter().find(|(_, time)| !usable.contains(time)) {
            return Err(SettingError::new(setting, "give a duration from \"1ms\" to \"366days\""));
        }
        if self.idle_time <= self.ping_interval {
            return Err(SettingError::new("idleTime", "it must be greater than `pingInterval`, best several times"));
        }
        settings::refuse_zeroes([
            ("maxAttempts", self.max_attempts == 0),
            ("maxBacklog", self.max_backlog == 0),
            ("maxDeadLetters", self.max_dead_letters == 0),
            ("maxMemoryBytes", self.max_memory_bytes == 0),
        ])
    }
}
