//! An app's own metrics.

use std::collections::HashSet;

use layer_core::SettingError;
use prometheus_client::{
    metrics::MetricType,
    registry::{Metric, Registry},
};

use crate::{AppMetricsOptions, Counter, Gauge, Histogram, Labelled, MetricOverride, Metrics};

/// The registry, and what is needed to keep the names in it valid and distinct.
#[derive(Debug)]
pub(crate) struct Catalog {
    pub(crate) registry: Registry,
    options: AppMetricsOptions,
    names: HashSet<String>,
}

impl Catalog {
    pub(crate) fn new(options: AppMetricsOptions) -> Result<Self, SettingError> {
        if !is_name(&format!("{}x", options.prefix)) {
            return Err(SettingError::new("prefix", not_a_name(&options.prefix)));
        }
        for (name, given) in &options.options {
            check_buckets(&given.buckets)
                .map_err(|problem| SettingError::new(format!("options.{name}.buckets"), problem))?;
        }
        Ok(Self { registry: Registry::default(), options, names: HashSet::new() })
    }

    fn override_of(&self, name: &str) -> Option<&MetricOverride> {
        self.options.options.get(name)
    }

    pub(crate) fn buckets(&self, name: &str, in_code: &[f64]) -> Vec<f64> {
        self.override_of(name)
            .map(|given| &given.buckets[..])
            .filter(|given| !given.is_empty())
            .unwrap_or(in_code)
            .into()
    }

    pub(crate) fn help<'a>(&'a self, name: &str, in_code: &'a str) -> &'a str {
        self.override_of(name).and_then(|given| given.help.as_deref()).unwrap_or(in_code)
    }

    /// Only the names that a built-in family could have are worth a look at the registry.
    fn is_built_in(&self, name: &str) -> bool {
        let mut text = String::new();
        ["http_", "task_", "process_", "tokio_", "log_", "build"].iter().any(|start| name.starts_with(start))
            && prometheus_client::encoding::text::encode(&mut text, &self.registry).is_ok()
            && text.contains(&format!("# TYPE {name} "))
    }

    fn add<M: Metric + Clone>(
        &mut self,
        name: &str,
        help: &str,
        labels: &[&str],
        metric: M,
    ) -> Result<M, SettingError> {
        // The encoder appends `_total` to counters and a full stop to help texts.
        let is_counter = matches!(metric.metric_type(), MetricType::Counter);
        let full_name =
            format!("{}{}", self.options.prefix, name.strip_suffix("_total").filter(|_| is_counter).unwrap_or(name));
        let has_reserved_end = ["_total", "_count", "_sum", "_bucket"].iter().any(|end| full_name.ends_with(end));
        let help = self.help(name, help).trim_end_matches('.').to_owned();
        let is_reserved = |label: &str| label == "le" || label.starts_with("__");
        let is_bad =
            |(index, label): &(usize, &&str)| !is_name(label) || is_reserved(label) || labels[..*index].contains(label);
        let problem = if name.is_empty() || !is_name(&full_name) {
            not_a_name(name)
        } else if let Some((_, label)) = labels.iter().enumerate().find(is_bad) {
            format!(
                "{label:?} cannot be a label of {name:?}; use distinct names of letters, digits and `_`, and not `le`"
            )
        } else if has_reserved_end {
            format!("{name:?} ends like the series that Prometheus derives from a metric; leave out its last word")
        } else if self.is_built_in(&full_name) || !self.names.insert(full_name.clone()) {
            format!("there is a metric named {full_name:?} already; clone that one, or choose another name")
        } else {
            self.registry.register(full_name, help, metric.clone());
            return Ok(metric);
        };
        Err(SettingError::new("metric", problem))
    }
}

fn is_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

fn not_a_name(name: &str) -> String {
    format!("{name:?} cannot be in a metric's name; use letters, digits and `_`, and start with no digit")
}

fn check_buckets(buckets: &[f64]) -> Result<(), String> {
    if buckets.is_sorted_by(|a, b| a < b) && buckets.iter().all(|bound| bound.is_finite()) {
        return Ok(());
    }
    Err(format!("{buckets:?} are not bucket bounds; list finite numbers, each greater than the last"))
}

/// Your own metrics. Each name gets the prefix, and a counter's gets `_total`.
impl Metrics {
    /// Registers a count that only goes up.
    pub fn counter(&self, name: &str, help: &str) -> Result<Counter, SettingError> {
        self.catalog.lock().add(name, help, &[], Counter::default())
    }

    /// Registers a value that goes up and down.
    pub fn gauge(&self, name: &str, help: &str) -> Result<Gauge, SettingError> {
        self.catalog.lock().add(name, help, &[], Gauge::default())
    }

    /// Registers a distribution with these upper bounds.
    pub fn histogram(&self, name: &str, help: &str, buckets: &[f64]) -> Result<Histogram, SettingError> {
        let histogram = Histogram::new(self.buckets(name, buckets)?);
        self.catalog.lock().add(name, help, &[], histogram)
    }

    /// Registers a [`counter`](Self::counter) with labels.
    pub fn counter_by<const N: usize>(
        &self,
        name: &str,
        help: &str,
        labels: [&'static str; N],
    ) -> Result<Labelled<Counter, N>, SettingError> {
        self.catalog.lock().add(name, help, &labels, Labelled::new(name, labels, Counter::default))
    }

    /// Registers a [`gauge`](Self::gauge) with labels.
    pub fn gauge_by<const N: usize>(
        &self,
        name: &str,
        help: &str,
        labels: [&'static str; N],
    ) -> Result<Labelled<Gauge, N>, SettingError> {
        self.catalog.lock().add(name, help, &labels, Labelled::new(name, labels, Gauge::default))
    }

    /// Registers a [`histogram`](Self::histogram) with labels.
    pub fn histogram_by<const N: usize>(
        &self,
        name: &str,
        help: &str,
        buckets: &[f64],
        labels: [&'static str; N],
    ) -> Result<Labelled<Histogram, N>, SettingError> {
        let buckets = self.buckets(name, buckets)?;
        let family = Labelled::new(name, labels, move || Histogram::new(buckets.iter().copied()));
        self.catalog.lock().add(name, help, &labels, family)
    }

    fn buckets(&self, name: &str, in_code: &[f64]) -> Result<Vec<f64>, SettingError> {
        check_buckets(in_code).map_err(|problem| SettingError::new("buckets", problem))?;
        Ok(self.catalog.lock().buckets(name, in_code))
    }
}
