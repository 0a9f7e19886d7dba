#![doc = include_str!("../README.md")]

mod backlog;
mod builder;
mod fields;
mod format;
mod layer;
mod level;
mod pretty;

use std::sync::{Arc, OnceLock};

pub use builder::LogOutputBuilder;
pub use layer::LogLayer;
pub use layer_core::{CONTEXT_TARGET, SettingError};
use tracing::level_filters::LevelFilter;
use tracing_log::AsLog;
use tracing_subscriber::{Layer, Registry, layer::SubscriberExt};

use crate::layer::Shared;

/// A log line, or the fields that every line has.
pub type Fields = serde_json::Map<String, serde_json::Value>;

layer_core::options! {
    /// Settings of a [`LogOutput`].
    pub struct LogOptions {
        /// A level, or directives as in `RUST_LOG`.
        pub level: String = "info",
        /// The form of lines in development. Elsewhere it is always JSON.
        pub output_mode: OutputMode = OutputMode::Pretty,
        /// The name of a [registered filter](LogOutputBuilder::filter). It applies in development only.
        pub filter: Option<String> = None,
        /// Fields for every line. They replace standard ones of the same name; null removes one.
        pub base: Fields = Fields::new(),
        /// `@env`. None is the mode.
        pub env: Option<String> = None,
        /// `@service`. None is the package's name after its first `-`.
        pub service: Option<String> = None,
        /// `@system`. None is the package's name before its first `-`.
        pub system: Option<String> = None,
        /// `version`. None is the package's.
        pub version: Option<String> = None,
        /// What happens to a line when 16 MiB wait to be written.
        pub when_full: WhenFull = WhenFull::Drop,
    }
}

/// The form of lines in development.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(rename_all = "camelCase"))]
#[non_exhaustive]
pub enum OutputMode {
    /// Short lines for people.
    Pretty,
    /// As in production.
    Json,
}

/// What happens to a line when the backlog is full.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(rename_all = "camelCase"))]
#[non_exhaustive]
pub enum WhenFull {
    /// It is dropped and counted, and the service goes on.
    Drop,
    /// Its thread waits, and with it that thread's requests.
    Block,
}

/// A filter, a format and a writer. Clones share them.
#[derive(Clone, Debug)]
pub struct LogOutput(Arc<Shared>);

static INSTALLED: OnceLock<LogOutput> = OnceLock::new();

impl LogOutput {
    /// Starts from `options`.
    pub fn builder(options: LogOptions) -> LogOutputBuilder {
        LogOutputBuilder::new(options)
    }

    /// Becomes the process's subscriber, and takes `log` records and panics. If there is a subscriber already, it stays.
    pub fn install(&self) -> FlushGuard {
        self.become_global(Registry::default().with(self.layer()))
    }

    /// Like [`install`](Self::install), with one more layer.
    pub fn install_with(&self, layer: impl Layer<Registry> + Send + Sync) -> FlushGuard {
        self.become_global(Registry::default().with(layer).with(self.layer()))
    }

    fn become_global(&self, subscriber: impl tracing::Subscriber + Send + Sync) -> FlushGuard {
        if tracing::subscriber::set_global_default(subscriber).is_ok() {
            INSTALLED.get_or_init(|| self.clone());
            // This fails only if the program has a logger of its own, which then keeps its records.
            let _ = tracing_log::LogTracer::init_with_filter(LevelFilter::current().as_log());
            if !self.0.is_for_tests {
                layer_core::panic::report_uncaught(report_panic);
            }
        }
        INSTALLED.get().unwrap_or(self).guard()
    }

    /// The layer that filters and writes, for a subscriber of your own. Its level applies to that whole subscriber.
    pub fn layer(&self) -> LogLayer {
        LogLayer(self.0.clone())
    }

    /// While a guard lives, lines are batched. With none, each is written before its caller goes on.
    pub fn guard(&self) -> FlushGuard {
        self.0.backlog.hold();
        FlushGuard(self.clone())
    }

    /// Changes the level while the program runs.
    pub fn set_level(&self, level: &str) -> Result<(), SettingError> {
        *self.0.filter.write() = level::parse(level)?;
        tracing::callsite::rebuild_interest_cache();
        log::set_max_level(LevelFilter::current().as_log());
        Ok(())
    }

    /// How many lines have been dropped so far.
    pub fn dropped_lines(&self) -> u64 {
        self.0.backlog.dropped()
    }
}

fn report_panic(panic: &layer_core::panic::Panic) {
    if !tracing::event_enabled!(target: CONTEXT_TARGET, tracing::Level::ERROR) {
        return eprintln!("{panic}");
    }
    tracing::error!(target: CONTEXT_TARGET, error = panic.to_string(), backtrace = panic.backtrace().map(ToString::to_string), "uncaught panic");
    // The process may be about to abort.
    INSTALLED.get().inspect(|logs| logs.0.backlog.flush());
}

/// Writes whatever is queued when it is dropped. Keep it until the end of `main`.
#[derive(Debug)]
#[must_use = "without it, every line is written before its caller goes on"]
pub struct FlushGuard(LogOutput);

impl Drop for FlushGuard {
    fn drop(&mut self) {
        self.0.0.backlog.release();
    }
}
