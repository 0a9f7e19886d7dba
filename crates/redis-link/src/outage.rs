use std::{
    fmt::Display,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

/// Whether one user of Redis is doing without it. Each change is logged once.
#[derive(Debug)]
pub struct Outage {
    user: &'static str,
    meanwhile: &'static str,
    is_on: AtomicBool,
}

impl Outage {
    /// The log will name `user`, and say what happens `meanwhile`.
    pub const fn new(user: &'static str, meanwhile: &'static str) -> Self {
        Self { user, meanwhile, is_on: AtomicBool::new(false) }
    }

    /// Whether it has begun, and not ended.
    pub fn is_on(&self) -> bool {
        self.is_on.load(Relaxed)
    }

    /// Notes a failure. True if that is news.
    pub fn begin(&self, error: &dyn Display) -> bool {
        let is_news = !self.is_on.swap(true, Relaxed);
        if is_news {
            tracing::warn!(%error, "{} cannot use Redis; {}", self.user, self.meanwhile);
        }
        is_news
    }

    /// Notes a success.
    pub fn end(&self) {
        if self.is_on() && self.is_on.swap(false, Relaxed) {
            tracing::info!("{} uses Redis again", self.user);
        }
    }
}
