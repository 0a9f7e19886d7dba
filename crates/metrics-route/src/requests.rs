//! The `requests` and `bodies` families. Every request lands here, so each thread has its own
//! tallies, and a scrape adds them up.

use std::{
    collections::BTreeMap,
    fmt,
    sync::atomic::{AtomicU64, Ordering},
};

use hashbrown::{Equivalent, HashMap, HashSet};
use parking_lot::Mutex;
use prometheus_client::{
    encoding::{DescriptorEncoder, NoLabelSet},
    metrics::MetricType,
};
use thread_local::ThreadLocal;

use crate::{
    app::Catalog,
    labelled::{MAX_SERIES, OVERFLOW, warn_of_overflow},
    scalar::{counter, gauge},
};

const DURATION: &str = "http_request_duration_seconds";
const DEFAULT_BUCKETS: [f64; 12] = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key<R> {
    pub(crate) route: R,
    pub(crate) method: &'static str,
    pub(crate) status: u16,
    pub(crate) grpc_status: Option<u8>,
}

impl Key<&str> {
    fn to_owned(self) -> Key<Box<str>> {
        Key { route: self.route.into(), method: self.method, status: self.status, grpc_status: self.grpc_status }
    }
}

impl Equivalent<Key<Box<str>>> for Key<&str> {
    fn equivalent(&self, known: &Key<Box<str>>) -> bool {
        let Key { route, method, status, grpc_status } = known;
        *self == Key { route: &**route, method, status: *status, grpc_status: *grpc_status }
    }
}

#[derive(Clone, Debug, Default)]
struct Tally {
    seconds: f64,
    /// A count per bucket, and a last one for the rest.
    counts: Vec<u64>,
}

impl Tally {
    fn observe(&mut self, seconds: f64, buckets: &[f64]) {
        self.counts.resize(buckets.len() + 1, 0);
        self.counts[buckets.iter().take_while(|bound| seconds > **bound).count()] += 1;
        self.seconds += seconds;
    }

    fn add(&mut self, other: &Self) {
        self.counts.resize(other.counts.len(), 0);
        self.counts.iter_mut().zip(&other.counts).for_each(|(sum, count)| *sum += count);
        self.seconds += other.seconds;
    }

    fn total(&self) -> u64 {
        self.counts.iter().sum()
    }
}

/// Aligned, so that no two threads share a cache line.
#[derive(Debug, Default)]
#[repr(align(128))]
struct Shard {
    started: AtomicU64,
    request_bytes: AtomicU64,
    ended: Mutex<Ended>,
}

#[derive(Debug, Default)]
struct Ended {
    count: u64,
    response_bytes: u64,
    tallies: HashMap<Key<Box<str>>, Tally>,
}

#[derive(Debug)]
pub(crate) struct Requests {
    shards: ThreadLocal<Shard>,
    /// The label sets of all shards. A thread comes here only for one that is new to it.
    admitted: Mutex<HashSet<Key<Box<str>>>>,
    has_overflowed: std::sync::Once,
    buckets: Vec<f64>,
    duration_help: String,
}

impl Requests {
    pub(crate) fn new(catalog: &Catalog) -> Self {
        Self {
            shards: ThreadLocal::new(),
            admitted: Mutex::default(),
            has_overflowed: std::sync::Once::new(),
            buckets: catalog.buckets(DURATION, &DEFAULT_BUCKETS),
            duration_help: catalog.help(DURATION, "Time from the request to the end of the response body.").into(),
        }
    }

    #[inline]
    pub(crate) fn start(&self) {
        self.shards.get_or_default().started.fetch_add(1, Ordering::Relaxed);
    }

    #[inline]
    pub(crate) fn read(&self, bytes: u64) {
        self.shards.get_or_default().request_bytes.fetch_add(bytes, Ordering::Relaxed);
    }

    pub(crate) fn end(&self, key: Key<&str>, seconds: f64, response_bytes: u64) {
        let mut ended = self.shards.get_or_default().ended.lock();
        ended.count += 1;
        ended.response_bytes += response_bytes;
        match ended.tallies.get_mut(&key) {
            Some(tally) => tally.observe(seconds, &self.buckets),
            None => ended.tallies.entry(self.admit(key)).or_default().observe(seconds, &self.buckets),
        }
    }

    #[cold]
    fn admit(&self, key: Key<&str>) -> Key<Box<str>> {
        let mut admitted = self.admitted.lock();
        if admitted.len() < MAX_SERIES {
            admitted.insert(key.to_owned());
        } else if !admitted.contains(&key) {
            self.has_overflowed.call_once(|| warn_of_overflow("http_requests_total"));
            return Key { route: OVERFLOW, ..key }.to_owned();
        }
        key.to_owned()
    }

    fn sum(&self, of: impl Fn(&Shard) -> u64) -> u64 {
        self.shards.iter().map(of).sum()
    }

    pub(crate) fn encode_bodies(&self, out: &mut DescriptorEncoder<'_>) -> fmt::Result {
        let read = self.sum(|shard| shard.request_bytes.load(Ordering::Relaxed));
        counter(out, "http_request_body_bytes", "Bytes read from request bodies.", read)?;
        let sent = self.sum(|shard| shard.ended.lock().response_bytes);
        counter(out, "http_response_body_bytes", "Bytes in the bodies of ended responses.", sent)
    }

    pub(crate) fn encode(&self, out: &mut DescriptorEncoder<'_>) -> fmt::Result {
        let mut by_status: BTreeMap<Key<Box<str>>, Tally> = BTreeMap::new();
        for shard in &self.shards {
            let tallies = shard.ended.lock().tallies.clone();
            tallies.into_iter().for_each(|(key, tally)| by_status.entry(key).or_default().add(&tally));
        }

        let mut by_route: BTreeMap<(&str, &str), Tally> = BTreeMap::new();
        let mut family =
            out.encode_descriptor("http_requests", "Requests that have ended.", None, MetricType::Counter)?;
        for (key, tally) in &by_status {
            let grpc_status = key.grpc_status.map(|code| ("grpc_status", code));
            let labels =
                ([("method", key.method), ("route", &*key.route)], ([("status", key.status)], grpc_status.as_slice()));
            family.encode_family(&labels)?.encode_counter::<NoLabelSet, _, f64>(&tally.total(), None)?;
            by_route.entry((&key.route, key.method)).or_default().add(tally);
        }

        let mut family = out.encode_descriptor(DURATION, &self.duration_help, None, MetricType::Histogram)?;
        for ((route, method), tally) in by_route {
            let bounds = self.buckets.iter().copied().chain([f64::INFINITY]);
            let buckets: Vec<_> = bounds.zip(tally.counts.iter().copied()).collect();
            let labels = [("method", method), ("route", route)];
            family.encode_family(&labels)?.encode_histogram::<NoLabelSet>(
                tally.seconds,
                tally.total(),
                &buckets,
                None,
            )?;
        }

        let ended = self.sum(|shard| shard.ended.lock().count);
        let in_flight = self.sum(|shard| shard.started.load(Ordering::Relaxed)).saturating_sub(ended);
        gauge(out, "http_requests_in_flight", "Requests whose response has not ended.", in_flight)
    }
}
