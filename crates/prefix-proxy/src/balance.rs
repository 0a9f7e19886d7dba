//! Whose turn it is, and who is left out.

use std::{
    sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use tokio::time::Instant;

use crate::route::Upstream;

#[derive(Debug)]
pub(crate) struct Health {
    epoch: Instant,
    pause_millis: u64,
    /// In milliseconds since the epoch; 0 while it is well.
    out_until: AtomicU64,
}

impl Health {
    pub(crate) fn new(pause: Duration) -> Self {
        Self { epoch: Instant::now(), pause_millis: pause.as_millis().min(u32::MAX.into()) as u64, out_until: 0.into() }
    }

    fn now(&self) -> u64 {
        self.epoch.elapsed().as_millis() as u64 + 1
    }

    /// After the pause, only the first to ask gets a yes, and a new pause starts.
    fn takes_a_request(&self) -> bool {
        let until = self.out_until.load(Relaxed);
        until == 0 || {
            let now = self.now();
            now >= until && self.out_until.compare_exchange(until, now + self.pause_millis, Relaxed, Relaxed).is_ok()
        }
    }

    pub(crate) fn failed(&self, upstream: &str, error: &str) {
        if self.out_until.swap(self.now() + self.pause_millis, Relaxed) == 0 {
            tracing::warn!(upstream, error, "an upstream is failing, and is left out while there are others");
        }
    }

    pub(crate) fn answered(&self, upstream: &str) {
        if self.out_until.load(Relaxed) != 0 && self.out_until.swap(0, Relaxed) != 0 {
            tracing::info!(upstream, "an upstream is back");
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Turns(AtomicUsize);

impl Turns {
    /// The next upstream that is not left out; failing that, the one that has been out longest. Never one that was `tried`.
    pub(crate) fn next(&self, upstreams: &[Upstream], tried: &[usize]) -> Option<usize> {
        let count = upstreams.len();
        if count == 1 {
            return tried.is_empty().then_some(0);
        }
        let first = self.0.fetch_add(1, Relaxed) % count;
        let untried =
            || (0..count).map(move |step| (step, (first + step) % count)).filter(|(_, index)| !tried.contains(index));
        let health = |index: usize| &upstreams[index].health;
        let (skipped, index) = untried().find(|(_, index)| health(*index).takes_a_request()).or_else(|| {
            untried().min_by_key(|(_, index)| {
                health(*index).epoch + Duration::from_millis(health(*index).out_until.load(Relaxed))
            })
        })?;
        // Or the one behind a failing upstream would take its turns too.
        if skipped > 0 {
            self.0.fetch_add(skipped, Relaxed);
        }
        Some(index)
    }
}
