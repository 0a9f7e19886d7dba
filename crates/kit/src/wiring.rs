//! Connects the parts, which do not know each other.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use delay_gate::{Gate, GateState, Hold};
use layer_core::{Phase, task::TaskRun};
use layered_config::LiveConfig;
use lifecycle::{CancellationToken, Exit};
use parking_lot::Mutex;
use probes::Probes;

use crate::{Package, parts::Parts, settings::refuse_leftovers};

/// Passes the phase on to the probes and the gate.
#[derive(Debug)]
pub(crate) struct Phases {
    probes: Probes,
    gate: Gate,
    /// Keeps the gate shut from the first moment until the start hooks end.
    hold: Mutex<Option<Hold>>,
    has_gate_opened: Arc<AtomicBool>,
}

impl Phases {
    pub(crate) fn connect(parts: &Parts) -> Arc<Self> {
        let has_gate_opened = Arc::new(AtomicBool::new(false));
        let (probes, has_opened) = (parts.probes.clone(), has_gate_opened.clone());
        parts.gate.on_change(move |state| {
            has_opened.fetch_or(state == GateState::Open, Relaxed);
            probes.set_warming_up(state != GateState::Open);
        });
        let hold = Mutex::new(Some(parts.gate.hold()));
        let phases = Arc::new(Self { probes: parts.probes.clone(), gate: parts.gate.clone(), hold, has_gate_opened });
        phases.enter(Phase::Starting);
        let listener = phases.clone();
        parts.lifecycle.handle().on_phase(move |phase| listener.enter(phase));
        phases
    }

    pub(crate) fn enter(&self, phase: Phase) {
        self.probes.set_phase(phase);
        match phase {
            Phase::Failed => self.gate.close(),
            Phase::Ready => {
                let hold = self.hold.lock().take();
                drop(hold);
            }
            Phase::Draining if !self.has_gate_opened.load(Relaxed) => self.gate.close(),
            _ => {}
        }
    }
}

pub(crate) fn connect_metrics(parts: &Parts, package: Package) {
    let record = || {
        let metrics = parts.metrics.clone();
        move |run: &TaskRun<'_>| metrics.record_task(run)
    };
    parts.probes.on_run(record());
    parts.gate.on_run(record());
    parts.lifecycle.handle().on_run(record());
    parts.metrics.set_build_info(package.name, package.version);
}

/// What only our own server can do: count connections, and stop.
pub(crate) fn connect_server(parts: &Parts, live: &LiveConfig) {
    let handle = parts.lifecycle.handle();
    parts.metrics.watch_connections(move || handle.connections());

    let (handle, change) = (parts.lifecycle.handle(), parts.settings.change.clone());
    live.on_change(move |_| {
        if let Some(wait) = change.shutdown_after() {
            let handle = handle.clone();
            tokio::spawn(async move {
                tokio::time::sleep(wait).await;
                handle.stop_with(Exit::CONFIG_CHANGED);
            });
        }
    });

    let (handle, must_not_fail) = (parts.lifecycle.handle(), parts.settings.lifecycle.exit_on_false_start);
    parts.gate.on_run(move |run| {
        if let Some(failure) = run.failure.filter(|_| must_not_fail) {
            handle.stop_with(Exit::failure(format!("the gate task {:?} {failure}", run.name)));
        }
    });
}

/// Requests that still wait then get a 503, which is better than a cut connection.
pub(crate) async fn close_gate_before_the_cut(gate: Gate, shutdown: CancellationToken, drain_timeout: Duration) {
    shutdown.cancelled().await;
    tokio::time::sleep(drain_timeout.mul_f32(0.9)).await;
    if gate.state() != GateState::Open {
        gate.close();
    }
}

pub(crate) fn connect_config(parts: &Parts, live: &LiveConfig) {
    // Or a change that stops the service could leave it unable to start again.
    live.validate(|config| Parts::from_config(config).and_then(|_| refuse_leftovers(config)));
    if parts.settings.change.unready_on_change {
        let (probes, first) = (parts.probes.clone(), live.current());
        live.on_change(move |config| probes.set_stale(!config.same_as(&first)));
    }
}
