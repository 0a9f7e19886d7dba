use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use tokio::time::Instant;

/// The results of a check so far. `/status` shows durations in milliseconds and the date by RFC 3339.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct History {
    /// Whether the latest run passed.
    pub healthy: bool,
    /// How many runs there were.
    pub attempts: u64,
    /// How many passed.
    pub successes: u64,
    /// How many failed.
    pub failures: u64,
    /// How many runs in a row ended like the latest.
    pub count: u64,
    /// The time from the first of those to the latest.
    pub duration: Duration,
    /// The time spent after a pass, up to the latest run.
    pub uptime: Duration,
    /// The time spent after a failure, up to the latest run.
    pub downtime: Duration,
    /// When the latest run ended.
    pub date: SystemTime,
    /// Why the latest run failed.
    pub error: Option<String>,
    pub(crate) ended: Instant,
}

impl History {
    /// `previous` and one more result, which is a failure if it has an `error`.
    pub(crate) fn after(previous: Option<&Self>, error: Option<String>) -> Self {
        let healthy = error.is_none();
        let mut next = Self {
            healthy,
            attempts: 1,
            successes: healthy.into(),
            failures: (!healthy).into(),
            count: 1,
            duration: Duration::ZERO,
            uptime: Duration::ZERO,
            downtime: Duration::ZERO,
            date: SystemTime::now(),
            error,
            ended: Instant::now(),
        };
        if let Some(previous) = previous {
            let gap = next.ended - previous.ended;
            next.attempts += previous.attempts;
            next.successes += previous.successes;
            next.failures += previous.failures;
            (next.uptime, next.downtime) = (previous.uptime, previous.downtime);
            *(if previous.healthy { &mut next.uptime } else { &mut next.downtime }) += gap;
            if previous.healthy == healthy {
                (next.count, next.duration) = (previous.count + 1, previous.duration + gap);
            }
        }
        next
    }

    /// The share of time that was uptime, from 0 to 1.
    pub fn availability(&self) -> f64 {
        let total = self.uptime + self.downtime;
        if total.is_zero() { self.reliability() } else { self.uptime.div_duration_f64(total) }
    }

    /// The share of runs that passed, from 0 to 1.
    pub fn reliability(&self) -> f64 {
        self.successes as f64 / self.attempts as f64
    }

    pub(crate) fn to_json(&self, expose_errors: bool) -> Value {
        let millis = |duration: Duration| duration.as_millis() as u64;
        json!({
            "healthy": self.healthy,
            "attempts": self.attempts,
            "successes": self.successes,
            "failures": self.failures,
            "count": self.count,
            "duration": millis(self.duration),
            "uptime": millis(self.uptime),
            "downtime": millis(self.downtime),
            "availability": self.availability(),
            "reliability": self.reliability(),
            "date": humantime::format_rfc3339_millis(self.date).to_string(),
            "error": self.error.as_ref().filter(|_| expose_errors),
        })
    }
}
