use std::{fmt, sync::Arc};

use hashbrown::{Equivalent, HashMap};
use parking_lot::RwLock;
use prometheus_client::{
    encoding::{EncodeMetric, MetricEncoder},
    metrics::{MetricType, TypedMetric},
};

pub(crate) const MAX_SERIES: usize = 10_000;
pub(crate) const OVERFLOW: &str = "other";

pub(crate) fn clip(value: &str) -> &str {
    const MAX_VALUE_BYTES: usize = 256;
    layer_core::clip(value, MAX_VALUE_BYTES)
}

pub(crate) fn warn_of_overflow(metric: &str) {
    tracing::warn!(metric, "a metric has reached {MAX_SERIES} label sets; new ones are counted as `{OVERFLOW}`");
}

/// A metric with `N` labels. Past 10,000 label sets, new ones share one whose values are all `other`.
///
/// ```
/// let orders = metrics_route::Metrics::default().counter_by("orders", "Orders placed", ["country"])?;
/// orders.with(["nz"]).inc();
/// assert_eq!(orders.with(["nz"]).get(), 1);
/// # Ok::<(), metrics_route::SettingError>(())
/// ```
#[derive(Clone)]
pub struct Labelled<M, const N: usize>(Arc<Family<M, N>>);

struct Family<M, const N: usize> {
    name: String,
    labels: [&'static str; N],
    make: Box<dyn Fn() -> M + Send + Sync>,
    series: RwLock<HashMap<[Box<str>; N], M>>,
}

/// Finds a series without allocating its key.
#[derive(Hash)]
struct Values<'a, const N: usize>([&'a str; N]);

impl<const N: usize> Equivalent<[Box<str>; N]> for Values<'_, N> {
    fn equivalent(&self, key: &[Box<str>; N]) -> bool {
        self.0.iter().zip(key).all(|(given, known)| **given == **known)
    }
}

impl<M: Clone, const N: usize> Labelled<M, N> {
    pub(crate) fn new(name: &str, labels: [&'static str; N], make: impl Fn() -> M + Send + Sync + 'static) -> Self {
        Self(Arc::new(Family { name: name.into(), labels, make: Box::new(make), series: RwLock::default() }))
    }

    /// The series with these label values, in the order of the label names.
    pub fn with(&self, values: [&str; N]) -> M {
        let values = Values(values.map(clip));
        if let Some(metric) = self.0.series.read().get(&values) {
            return metric.clone();
        }
        let mut series = self.0.series.write();
        let is_full = series.len() >= MAX_SERIES && !series.contains_key(&values);
        let values = if is_full { [OVERFLOW; N] } else { values.0 };
        let make = || {
            if is_full {
                warn_of_overflow(&self.0.name);
            }
            (self.0.make)()
        };
        series.entry(values.map(Box::from)).or_insert_with(make).clone()
    }
}

impl<M: EncodeMetric + TypedMetric + Clone, const N: usize> EncodeMetric for Labelled<M, N> {
    fn encode(&self, mut out: MetricEncoder<'_>) -> fmt::Result {
        // Copied out, so that no request waits for the scrape.
        let mut series: Vec<_> =
            self.0.series.read().iter().map(|(values, metric)| (values.clone(), metric.clone())).collect();
        series.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        series.iter().try_for_each(|(values, metric)| {
            let labels: [(&str, &str); N] = std::array::from_fn(|index| (self.0.labels[index], &*values[index]));
            metric.encode(out.encode_family(&labels)?)
        })
    }

    fn metric_type(&self) -> MetricType {
        M::TYPE
    }
}

impl<M, const N: usize> fmt::Debug for Labelled<M, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Labelled").field("name", &self.0.name).field("labels", &self.0.labels).finish()
    }
}
