//! Sets up the process's log output from config.

use std::fmt;

use layered_config::{Config, ConfigError, LiveConfig, Mode};
use log_output::{FlushGuard, LogOutput, LogOutputBuilder};
use tracing_subscriber::{Layer, Registry};

use crate::{Package, parts::Parts};

/// What the app has asked for before there is a config.
#[derive(Default)]
pub(crate) struct LogSetup {
    pub(crate) steps: Vec<Box<dyn FnOnce(LogOutputBuilder) -> LogOutputBuilder + Send>>,
    pub(crate) layers: Vec<Box<dyn Layer<Registry> + Send + Sync>>,
}

impl LogSetup {
    pub(crate) fn output(
        &mut self,
        package: Package,
        config: &Config,
        parts: &Parts,
    ) -> Result<LogOutput, ConfigError> {
        let builder = LogOutput::builder(parts.settings.log.clone())
            .package(package.name, package.version)
            .mode(config.mode())
            .development(*config.mode() == Mode::Development)
            .request_id_field(&parts.settings.http.request_id.param_name);
        self.steps
            .drain(..)
            .fold(builder, |builder, step| step(builder))
            .build()
            .map_err(|error| config.explain(&error.under("log")))
    }

    /// A subscriber that the app has installed itself stays in place.
    pub(crate) fn install(self, output: LogOutput, live: &LiveConfig, parts: &Parts) -> FlushGuard {
        let guard = if self.layers.is_empty() { output.install() } else { output.install_with(self.layers) };
        let counted = output.clone();
        parts.metrics.watch_counter("log_lines_dropped", "Log lines that could not be written.", move || {
            counted.dropped_lines()
        });
        if let Ok(level) = live.subscribe::<String>("log.level") {
            // A change is applied only after its level has been checked.
            live.on_change(move |_| drop(output.set_level(&level.get())));
        }
        guard
    }
}

impl fmt::Debug for LogSetup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LogSetup").finish_non_exhaustive()
    }
}
