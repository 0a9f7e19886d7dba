#![doc = include_str!("../README.md")]

mod app;
mod families;
mod json;
mod labelled;
mod layer;
mod options;
mod process;
mod recording;
mod requests;
#[cfg(feature = "axum")]
mod route_label;
mod scalar;
mod scrape;

use std::sync::Arc;

pub use labelled::Labelled;
pub use layer::{MetricsLayer, RecordLayer, RecordService, RequestBody};
use layer_core::BuiltinLayer;
pub use layer_core::{Access, BuiltinRoute, ConnectionCounts, Peer, RequestContext, SettingError, task::TaskRun};
pub use options::{AppMetricsOptions, FamilyOptions, MetricOverride, MetricOverrides, MetricsFormat, MetricsOptions};
use parking_lot::Mutex;
pub use prometheus_client::{
    self,
    metrics::{counter::Counter, gauge::Gauge, histogram::Histogram},
};
use prometheus_client::{metrics::info::Info, registry::Registry};
#[cfg(feature = "axum")]
pub use route_label::{RouteLabelLayer, RouteLabelService};

use crate::{app::Catalog, families::Recorder, scalar::Sampled};

/// A registry, with the layer that records requests into it and the route that serves it. Clones share it.
#[derive(Clone, Debug)]
pub struct Metrics {
    catalog: Arc<Mutex<Catalog>>,
    /// None when recording is off.
    recorder: Option<layer_core::Shared<Recorder>>,
    route: BuiltinRoute,
    serving: BuiltinLayer,
}

impl Metrics {
    /// Checks `options` and makes the registry.
    pub fn new(options: MetricsOptions) -> Result<Self, SettingError> {
        Self::with_app_options(options, AppMetricsOptions::default())
    }

    /// Like [`new`](Self::new), with a prefix and overrides for your own metrics.
    pub fn with_app_options(options: MetricsOptions, app: AppMetricsOptions) -> Result<Self, SettingError> {
        let mut catalog = Catalog::new(app)?;
        let recorder =
            (!options.disable).then(|| layer_core::Shared::new(Recorder::new(options.families.clone(), &mut catalog)));
        let catalog = Arc::new(Mutex::new(catalog));
        let route = scrape::route(&options, catalog.clone())?;
        let serving = BuiltinLayer::new((!options.disable).then(|| route.clone()))?;
        Ok(Self { catalog, recorder, route, serving })
    }

    /// The layer that records requests and serves the route.
    pub fn layer(&self) -> MetricsLayer {
        MetricsLayer { record: self.record_layer(), serve: self.serving.clone() }
    }

    /// The layer that only records.
    pub fn record_layer(&self) -> RecordLayer {
        RecordLayer(self.recorder.clone())
    }

    /// The route as a plain service. With recording off, it answers 503.
    pub fn route(&self) -> BuiltinRoute {
        self.route.clone()
    }

    /// The routes that [`layer`](Self::layer) serves: none if it is disabled.
    pub fn routes(&self) -> &[BuiltinRoute] {
        self.serving.routes()
    }

    /// Lends the registry, for anything that prometheus-client can do. No prefix or check applies there.
    pub fn with_registry<T>(&self, lend: impl FnOnce(&mut Registry) -> T) -> T {
        lend(&mut self.catalog.lock().registry)
    }

    /// Counts a run in the `tasks` family.
    pub fn record_task(&self, run: &TaskRun<'_>) {
        if let Some(recorder) = &self.recorder {
            recorder.record_task(run);
        }
    }

    /// Fills the `connections` family from `counts` at each scrape.
    pub fn watch_connections(&self, counts: impl Fn() -> ConnectionCounts + Send + Sync + 'static) {
        let collector = Sampled::new(move |out| families::encode_connections(counts(), out));
        self.register_if(|families| families.connections, |registry| registry.register_collector(collector));
    }

    /// Adds a layer's counter to the `middleware` family, read from `count` at each scrape. Its name gets `_total`.
    pub fn watch_counter(
        &self,
        name: &'static str,
        help: &'static str,
        count: impl Fn() -> u64 + Send + Sync + 'static,
    ) {
        let collector = Sampled::new(move |out| scalar::counter(out, name, help, count()));
        self.register_if(|families| families.middleware, |registry| registry.register_collector(collector));
    }

    /// Like [`watch_counter`](Self::watch_counter), for a gauge with one label. Only the first 10,000 of `samples` count.
    pub fn watch_gauges(
        &self,
        name: &'static str,
        help: &'static str,
        label: &'static str,
        samples: impl Fn() -> Vec<(String, f64)> + Send + Sync + 'static,
    ) {
        let collector = Sampled::new(move |out| scalar::gauges(out, name, help, label, samples()));
        self.register_if(|families| families.middleware, |registry| registry.register_collector(collector));
    }

    /// Adds `build_info` to the `process` family.
    pub fn set_build_info(&self, name: &str, version: &str) {
        let info = Info::new([("name", name.to_owned()), ("version", version.to_owned())]);
        self.register_if(|families| families.process, |registry| registry.register("build", "What is running", info));
    }

    fn register_if(&self, is_on: fn(&FamilyOptions) -> bool, register: impl FnOnce(&mut Registry)) {
        if self.recorder.as_ref().is_some_and(|recorder| is_on(&recorder.families)) {
            self.with_registry(register);
        }
    }
}

impl Default for Metrics {
    fn default() -> Self {
        Self::new(MetricsOptions::default()).expect("the default options are valid")
    }
}
