#![doc = include_str!("../README.md")]

mod ask;
mod check;
mod history;
mod monitor;
mod options;
mod routes;
mod runner;

use std::sync::Arc;

pub use ask::ask;
pub use check::Check;
pub use history::History;
pub use layer_core::{
    Access, BuiltinLayer, BuiltinRoute, BuiltinService, Peer, Phase, SettingError,
    task::{Failure, TaskResult, TaskRun},
};
pub use monitor::{LiveReadiness, Readiness};
pub use options::{HealthOptions, PingOptions, ProbesOptions, ReadyOptions, StatusOptions};

use crate::{monitor::Monitor, routes::Routes};

/// The health monitor and its four routes. Clones share one state.
#[derive(Clone, Debug)]
pub struct Probes {
    monitor: Arc<Monitor>,
    routes: Routes,
}

impl Probes {
    /// Checks `options` and makes a monitor that has no checks and is ready.
    pub fn new(options: ProbesOptions) -> Result<Self, SettingError> {
        let monitor = Arc::new(Monitor::default());
        Ok(Self { routes: Routes::new(&monitor, &options)?, monitor })
    }

    /// Adds a check. Its `name`, of letters, digits, `-`, `_` and `.`, becomes part of a path.
    pub fn add(&self, name: impl Into<String>, check: Check) -> Result<(), SettingError> {
        self.monitor.add(&name.into(), check)
    }

    /// Gives `/ping` a check of its own. A failure gets the process restarted, so test no dependency here.
    pub fn set_liveness(&self, check: Check) {
        self.monitor.set_liveness(check);
    }

    /// Tells `/ready` where the service is in its life. [`Phase::Draining`] is final.
    pub fn set_phase(&self, phase: Phase) {
        self.monitor.update(|state| {
            if state.phase != Phase::Draining {
                state.phase = phase;
            }
        });
    }

    /// While this is true, `/ready` says `starting` even after the start, as it should behind a shut gate.
    pub fn set_warming_up(&self, is_warming_up: bool) {
        self.monitor.update(|state| state.is_warming_up = is_warming_up);
    }

    /// While this is true, `/ready` says `stale`: the process runs on outdated config.
    pub fn set_stale(&self, is_stale: bool) {
        self.monitor.update(|state| state.is_stale = is_stale);
    }

    /// Follows what `/ready` would say.
    pub fn subscribe(&self) -> LiveReadiness {
        LiveReadiness::new(self.monitor.clone())
    }

    /// Calls `listener` after each run of a check.
    pub fn on_run(&self, listener: impl Fn(&TaskRun<'_>) + Send + Sync + 'static) {
        self.monitor.listeners.add(Arc::new(listener));
    }

    /// The layer that serves the routes that are not disabled.
    pub fn layer(&self) -> BuiltinLayer {
        self.routes.layer.clone()
    }

    /// `/ping` as a plain service.
    pub fn ping(&self) -> BuiltinRoute {
        self.routes.ping.clone()
    }

    /// `/ready` as a plain service.
    pub fn ready(&self) -> BuiltinRoute {
        self.routes.ready.clone()
    }

    /// `/health` as a plain service. Under its configured path, it answers for single checks too.
    pub fn health(&self) -> BuiltinRoute {
        self.routes.health.clone()
    }

    /// `/status` as a plain service. Under its configured path, it answers for single checks too.
    pub fn status(&self) -> BuiltinRoute {
        self.routes.status.clone()
    }
}

impl Default for Probes {
    fn default() -> Self {
        Self::new(ProbesOptions::default()).expect("the default options are valid")
    }
}
