//! Combines the phase and the checks into one state.

use std::{fmt, sync::Arc, time::Duration};

use layer_core::{
    Phase, SettingError,
    task::{RunListeners, TaskRun},
};
use parking_lot::{Mutex, RwLock};
use tokio::{sync::watch, time::timeout};

use crate::{Check, History, runner::Runner};

const MAX_CHECKS: usize = 1000;

/// What `/ready` says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Readiness {
    /// Send requests here.
    Ready,
    /// Start-up or a warm-up has not finished.
    Starting,
    /// The service is stopping.
    Draining,
    /// The config has changed since the start.
    Stale,
    /// The start failed, or a critical check is not healthy.
    Unhealthy,
}

impl Readiness {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Ready => "ready",
            Self::Starting => "starting",
            Self::Draining => "draining",
            Self::Stale => "stale",
            Self::Unhealthy => "unhealthy",
        }
    }
}

impl fmt::Display for Readiness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

#[derive(Debug)]
pub(crate) struct State {
    pub(crate) phase: Phase,
    pub(crate) is_warming_up: bool,
    pub(crate) is_stale: bool,
}

impl State {
    /// Why the service is not ready, whatever its checks say.
    fn obstacle(&self) -> Option<Readiness> {
        match self {
            Self { phase: Phase::Draining, .. } => Some(Readiness::Draining),
            Self { phase: Phase::Failed, .. } => Some(Readiness::Unhealthy),
            Self { phase: Phase::Starting, .. } | Self { is_warming_up: true, .. } => Some(Readiness::Starting),
            Self { is_stale: true, .. } => Some(Readiness::Stale),
            _ => None,
        }
    }
}

impl Default for State {
    fn default() -> Self {
        Self { phase: Phase::Ready, is_warming_up: false, is_stale: false }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Monitor {
    /// Also signals each new result.
    state: watch::Sender<State>,
    checks: RwLock<Vec<Arc<Runner>>>,
    liveness: RwLock<Option<Arc<Runner>>>,
    overall: Mutex<Option<History>>,
    pub(crate) listeners: RunListeners,
}

impl Monitor {
    pub(crate) fn add(self: &Arc<Self>, name: &str, check: Check) -> Result<(), SettingError> {
        let mut checks = self.checks.write();
        let is_segment = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        let problem = if !is_segment || name.trim_matches('.').is_empty() {
            format!("{name:?} cannot be part of a path; use letters, digits, `-`, `_` and `.`")
        } else if checks.iter().any(|known| known.name == name) {
            format!("there is a check named {name:?} already; give each its own name")
        } else if checks.len() == MAX_CHECKS {
            format!("{name:?} is one more than the limit of {MAX_CHECKS} checks")
        } else {
            checks.push(Runner::new(name, check, self));
            return Ok(());
        };
        Err(SettingError::new("check", problem))
    }

    pub(crate) fn set_liveness(self: &Arc<Self>, check: Check) {
        *self.liveness.write() = Some(Runner::new("ping", check, self));
    }

    pub(crate) fn liveness(&self) -> Option<Arc<Runner>> {
        self.liveness.read().clone()
    }

    pub(crate) fn checks(&self) -> Vec<Arc<Runner>> {
        self.checks.read().clone()
    }

    pub(crate) fn overall(&self) -> Option<History> {
        self.overall.lock().clone()
    }

    pub(crate) fn update(&self, change: impl FnOnce(&mut State)) {
        self.state.send_modify(change);
    }

    /// Each result of a check is a result of the whole, once every critical check has one.
    pub(crate) fn record(&self, runner: &Arc<Runner>, run: &TaskRun<'_>) {
        self.listeners.each(|listener| listener(run));
        let checks = self.checks();
        let critical = || checks.iter().filter(|runner| runner.check.is_critical);
        let mut overall = self.overall.lock();
        if checks.iter().any(|known| Arc::ptr_eq(known, runner)) && critical().all(|runner| runner.history().is_some())
        {
            let error = critical().find(|runner| !runner.is_healthy()).map(|runner| {
                let cause = runner.history().and_then(|history| history.error);
                format!("{} {}", runner.name, cause.as_deref().unwrap_or("is unhealthy"))
            });
            *overall = Some(History::after(overall.as_ref(), error));
        }
        self.update(|_| {});
    }

    /// Readiness by the results at hand.
    fn verdict(&self, state: &State) -> Readiness {
        let is_healthy = || self.checks.read().iter().all(|runner| runner.is_healthy() || !runner.check.is_critical);
        state.obstacle().unwrap_or_else(|| if is_healthy() { Readiness::Ready } else { Readiness::Unhealthy })
    }

    pub(crate) async fn readiness(&self) -> Readiness {
        /// Kubernetes gives a probe one second.
        const MAX_WAIT: Duration = Duration::from_millis(250);
        if self.state.borrow().obstacle().is_none() {
            let (critical, optional): (Vec<_>, Vec<_>) =
                self.checks().into_iter().partition(|runner| runner.check.is_critical);
            optional.iter().map(Runner::refresh).for_each(drop);
            let _ = timeout(MAX_WAIT, refresh_all(&critical)).await;
        }
        self.verdict(&self.state.borrow())
    }
}

/// Starts every run before it waits for the first.
pub(crate) async fn refresh_all(runners: &[Arc<Runner>]) {
    for refreshed in runners.iter().map(Runner::refresh).collect::<Vec<_>>() {
        refreshed.await;
    }
}

/// Follows readiness from code, for instance to feed a gRPC health service.
#[derive(Debug)]
pub struct LiveReadiness {
    monitor: Arc<Monitor>,
    last: Option<Readiness>,
}

impl LiveReadiness {
    pub(crate) fn new(monitor: Arc<Monitor>) -> Self {
        Self { monitor, last: None }
    }

    /// The first call gives the current readiness; each later one waits for a different one.
    ///
    /// While it waits it refreshes old results once a second, so it needs no prober to notice a failure.
    pub async fn changed(&mut self) -> Readiness {
        const REFRESH_INTERVAL: Duration = Duration::from_secs(1);
        loop {
            let current = self.monitor.readiness().await;
            if self.last.replace(current) != Some(current) {
                return current;
            }
            let mut changes = self.monitor.state.subscribe();
            let _ = timeout(REFRESH_INTERVAL, changes.wait_for(|state| self.monitor.verdict(state) != current)).await;
        }
    }
}
