use std::collections::BTreeMap;

use layer_core::{Access, options};

options! {
    /// Settings of recording and of the route.
    pub struct MetricsOptions {
        /// Turns recording off, and leaves the route out of the layer.
        pub disable: bool = false,
        /// Where the metrics are served.
        pub path: String = "/metrics",
        /// Who may scrape.
        pub access: Access = Access::Internal,
        /// The format to serve unless `Accept` prefers another.
        pub format: MetricsFormat = MetricsFormat::Prometheus,
        /// Which families are recorded.
        pub families: FamilyOptions = FamilyOptions::default(),
    }
}

/// A way to write metrics down.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(rename_all = "lowercase"))]
#[non_exhaustive]
pub enum MetricsFormat {
    /// Prometheus text, version 0.0.4.
    Prometheus,
    /// OpenMetrics text, version 1.0.0.
    OpenMetrics,
    /// An object by metric name, each with `name`, `help`, `type`, `labels` and `data`.
    Json,
}

options! {
    /// A switch per family of built-in metrics.
    pub struct FamilyOptions {
        /// Request counts, durations and the number in flight.
        pub requests: bool = true,
        /// Errors by code.
        pub errors: bool = true,
        /// Body bytes each way.
        pub bodies: bool = true,
        /// Connections.
        pub connections: bool = true,
        /// Runs of hooks, tasks and health checks.
        pub tasks: bool = true,
        /// Refusals and hits per layer.
        pub middleware: bool = true,
        /// Fixed routes and 304s.
        pub r#static: bool = true,
        /// The process, the runtime and the build.
        pub process: bool = true,
    }
}

/// Overrides by metric name.
pub type MetricOverrides = BTreeMap<String, MetricOverride>;

options! {
    /// Settings of an app's own metrics.
    pub struct AppMetricsOptions {
        /// What their names start with.
        pub prefix: String = "app_",
        /// Overrides by name, without the prefix. `http_request_duration_seconds` takes one too.
        pub options: MetricOverrides = MetricOverrides::new(),
    }
}

options! {
    /// What config may change about one metric.
    pub struct MetricOverride {
        /// The upper bounds of a histogram's buckets, ascending. If empty, those in the code stand.
        pub buckets: Vec<f64> = Vec::new(),
        /// The help text.
        pub help: Option<String> = None,
    }
}
