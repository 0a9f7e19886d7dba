//! The built-in families, registered by their switches.

use std::{collections::HashSet, fmt, sync::Arc};

use layer_core::{
    ConnectionCounts,
    task::{Failure, TaskRun},
};
use parking_lot::RwLock;
use prometheus_client::{encoding::DescriptorEncoder, registry::Metric};

use crate::{
    Counter, FamilyOptions, Histogram, Labelled,
    app::Catalog,
    process,
    requests::Requests,
    scalar::{Sampled, counter, gauge},
};

/// Everything that is recorded. A family that is off is left out of the registry.
#[derive(Debug)]
pub(crate) struct Recorder {
    pub(crate) families: FamilyOptions,
    pub(crate) requests: Arc<Requests>,
    pub(crate) grpc_methods: RwLock<HashSet<Box<str>>>,
    pub(crate) errors: Labelled<Counter, 1>,
    pub(crate) refusals: Labelled<Counter, 2>,
    pub(crate) hits: Labelled<Counter, 1>,
    pub(crate) static_responses: Labelled<Counter, 1>,
    pub(crate) not_modified: Counter,
    task_runs: Labelled<Counter, 3>,
    task_durations: Labelled<Histogram, 2>,
}

/// Registers metrics if their family is on.
struct Switch<'a>(bool, &'a mut Catalog);

impl Switch<'_> {
    fn add<M: Metric + Clone>(self, name: &str, help: &str, metric: M) -> M {
        if self.0 {
            self.1.registry.register(name, help, metric.clone());
        }
        metric
    }

    fn counter<const N: usize>(self, name: &str, help: &str, labels: [&'static str; N]) -> Labelled<Counter, N> {
        self.add(name, help, Labelled::new(name, labels, Counter::default))
    }
}

impl Recorder {
    pub(crate) fn new(families: FamilyOptions, catalog: &mut Catalog) -> Self {
        let requests = Arc::new(Requests::new(catalog));
        for (is_on, encode) in [
            (families.requests, Requests::encode as fn(&Requests, &mut DescriptorEncoder<'_>) -> fmt::Result),
            (families.bodies, Requests::encode_bodies),
            (families.process, |_, out| process::encode(out)),
        ] {
            if is_on {
                let requests = requests.clone();
                catalog.registry.register_collector(Sampled::new(move |out| encode(&requests, out)));
            }
        }
        let FamilyOptions { errors, middleware, r#static, tasks, .. } = families;
        let task_histogram = || Histogram::new([0.01, 0.1, 1.0, 10.0, 60.0, 600.0]);
        Self {
            families,
            requests,
            grpc_methods: RwLock::default(),
            errors: Switch(errors, catalog).counter("http_errors", "Error responses, by code or else status", ["code"]),
            refusals: Switch(middleware, catalog).counter(
                "http_middleware_refusals",
                "Requests that a layer refused",
                ["layer", "code"],
            ),
            hits: Switch(middleware, catalog).counter(
                "http_middleware_hits",
                "Requests that a layer acted on",
                ["layer"],
            ),
            static_responses: Switch(r#static, catalog).counter(
                "http_static_responses",
                "Fixed documents served",
                ["route"],
            ),
            not_modified: Switch(r#static, catalog).add("http_not_modified", "304 responses", Counter::default()),
            task_runs: Switch(tasks, catalog).counter(
                "task_runs",
                "Runs of hooks, tasks and checks",
                ["kind", "name", "outcome"],
            ),
            task_durations: Switch(tasks, catalog).add(
                "task_duration_seconds",
                "How long hooks, tasks and checks ran",
                Labelled::new("task_duration_seconds", ["kind", "name"], task_histogram),
            ),
        }
    }

    pub(crate) fn record_task(&self, run: &TaskRun<'_>) {
        let outcome = match run.failure {
            None => "ok",
            Some(Failure::Panicked(_)) => "panicked",
            Some(Failure::TimedOut(_)) => "timed_out",
            Some(_) => "failed",
        };
        self.task_runs.with([run.kind, run.name, outcome]).inc();
        self.task_durations.with([run.kind, run.name]).observe(run.duration.as_secs_f64());
    }
}

pub(crate) fn encode_connections(counts: ConnectionCounts, out: &mut DescriptorEncoder<'_>) -> fmt::Result {
    gauge(out, "http_connections_open", "Open connections.", counts.open)?;
    gauge(out, "http_connections_upgraded", "Open connections that were upgraded.", counts.upgraded)?;
    counter(out, "http_connections_refused", "Connections that came while all others were busy.", counts.refused)?;
    counter(out, "http_connections_evicted", "Idle or stalled connections closed to make room.", counts.evicted)?;
    counter(out, "http_connections_timed_out", "Connections closed for a silent or slow client.", counts.timed_out)
}
