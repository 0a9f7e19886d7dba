//! The process's `tracing` subscriber.

use layer_core::SettingError;
use layered_config::{LiveConfig, Mode};
use serde::{Deserialize, Serialize};
use tracing_subscriber::{Layer, filter::Targets, fmt, layer::SubscriberExt, reload};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct LogOptions {
    level: String,
}

impl Default for LogOptions {
    fn default() -> Self {
        Self { level: "info".into() }
    }
}

impl LogOptions {
    pub(crate) fn filter(&self) -> Result<Targets, SettingError> {
        let is_word_a_level =
            self.level.contains('=') || self.level.parse::<tracing::level_filters::LevelFilter>().is_ok();
        let problem = || format!("{:?} is not a level; use error, warn, info, debug, trace or off", self.level);
        self.level.parse().ok().filter(|_| is_word_a_level).ok_or_else(|| SettingError::new("log.level", problem()))
    }
}

/// Leaves a subscriber that the app has installed itself in place.
pub(crate) fn install(filter: Targets, live: &LiveConfig) {
    let (filter, handle) = reload::Layer::new(filter);
    let output = match live.current().mode() {
        Mode::Development => fmt::layer().boxed(),
        _ => fmt::layer().json().flatten_event(true).boxed(),
    };
    if tracing::subscriber::set_global_default(tracing_subscriber::registry().with(filter).with(output)).is_ok() {
        let _followed = live.subscribe::<String>("log.level");
        live.on_change(move |config| {
            if let Ok(Ok(filter)) = config.get::<LogOptions>("log").map(|options| options.filter()) {
                let _ = handle.reload(filter);
            }
        });
    }
}
