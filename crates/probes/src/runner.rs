//! Runs one check: at most once at a time, and in a task of its own, which no prober can cancel.

use std::sync::{Arc, Weak};

use layer_core::{
    panic,
    task::{self, Failure, TaskRun},
};
use tokio::{
    sync::watch,
    time::{Instant, timeout},
};
use tracing::Instrument;

use crate::{Check, History, monitor::Monitor};

#[derive(Debug)]
pub(crate) struct Runner {
    pub(crate) name: String,
    pub(crate) check: Check,
    state: watch::Sender<State>,
    monitor: Weak<Monitor>,
}

#[derive(Debug, Default)]
struct State {
    is_running: bool,
    is_healthy: bool,
    history: Option<History>,
}

impl Runner {
    pub(crate) fn new(name: &str, check: Check, monitor: &Arc<Monitor>) -> Arc<Self> {
        Arc::new(Self { name: name.into(), check, state: watch::Sender::default(), monitor: Arc::downgrade(monitor) })
    }

    pub(crate) fn is_healthy(&self) -> bool {
        self.state.borrow().is_healthy
    }

    pub(crate) fn history(&self) -> Option<History> {
        self.state.borrow().history.clone()
    }

    /// Starts a run if the result is old. The future ends when the result is fresh.
    pub(crate) fn refresh(self: &Arc<Self>) -> impl Future<Output = ()> + Send + use<> {
        let mut must_start = false;
        let mut awaited = None;
        self.state.send_if_modified(|state| {
            let history = state.history.as_ref();
            if history.is_none_or(|history| history.ended.elapsed() >= self.check.time_to_live) {
                awaited = Some(history.map_or(0, |history| history.attempts) + 1);
                must_start = !std::mem::replace(&mut state.is_running, true);
            }
            false
        });
        if must_start {
            let span = tracing::error_span!(target: layer_core::CONTEXT_TARGET, parent: None, "health_check", isHealthLog = true, check = self.name);
            tokio::spawn(self.clone().run().instrument(span));
        }
        let mut state = self.state.subscribe();
        async move {
            if let Some(awaited) = awaited {
                let _ = state.wait_for(|state| state.history.as_ref().is_some_and(|h| h.attempts >= awaited)).await;
            }
        }
    }

    async fn run(self: Arc<Self>) {
        let (started, limit) = (Instant::now(), self.check.timeout);
        let result = timeout(limit, task::run(&self.check.run)).await.unwrap_or(Err(Failure::TimedOut(limit)));

        let previous = self.history();
        let history = History::after(previous.as_ref(), result.as_ref().err().map(ToString::to_string));
        match (previous.is_none_or(|previous| previous.healthy), &history.error) {
            (true, Some(error)) => tracing::warn!(error, "health check failed"),
            (false, None) => tracing::info!("health check recovered"),
            _ => {}
        }
        let is_healthy = panic::catch(|| (self.check.verdict)(&history)).unwrap_or_else(|panic| {
            tracing::error!(error = panic.to_string(), "the verdict of a health check failed");
            false
        });
        // The monitor records it before any prober wakes, so that `/status` agrees with what they saw.
        self.state.send_if_modified(|state| {
            *state = State { is_running: false, is_healthy, history: Some(history) };
            false
        });
        if let Some(monitor) = self.monitor.upgrade() {
            monitor.record(&self, &TaskRun::new("check", &self.name, started.elapsed(), &result));
        }
        self.state.send_modify(|_| {});
    }
}
