//! The open connections of one listener.

use std::{
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, AtomicU64, Ordering::*},
    },
    time::Duration,
};

use layer_core::{ConnectionCounts, Peer};
use parking_lot::Mutex;
use slab::Slab;
use tokio::{
    sync::Notify,
    time::{Instant, timeout},
};

use super::{
    activity::Connection,
    policy::{Millis, Policy, Reason, Stage},
};
use crate::ServerOptions;

#[derive(Debug)]
pub(crate) struct Connections {
    epoch: Instant,
    capacity: usize,
    is_draining: AtomicBool,
    policy: Mutex<Policy>,
    all: Mutex<Slab<Weak<Connection>>>,
    closed: Notify,
    policy_changed: Notify,
    refused: AtomicU64,
    evicted: AtomicU64,
    timed_out: AtomicU64,
}

impl Connections {
    pub(crate) fn new(options: &ServerOptions, capacity: usize) -> Arc<Self> {
        Arc::new(Self {
            epoch: Instant::now(),
            capacity,
            is_draining: false.into(),
            policy: Mutex::new(Policy::new(options)),
            all: Mutex::default(),
            closed: Notify::new(),
            policy_changed: Notify::new(),
            refused: 0.into(),
            evicted: 0.into(),
            timed_out: 0.into(),
        })
    }

    pub(super) fn now(&self) -> Millis {
        let elapsed = self.epoch.elapsed();
        elapsed.as_secs() * 1000 + Millis::from(elapsed.subsec_millis())
    }

    pub(super) fn policy(&self) -> Policy {
        *self.policy.lock()
    }

    pub(super) fn is_draining(&self) -> bool {
        self.is_draining.load(Acquire)
    }

    pub(crate) fn capacity(&self) -> usize {
        self.capacity
    }

    pub(crate) fn open(&self) -> usize {
        self.all.lock().len()
    }

    pub(crate) fn register(self: &Arc<Self>, peer: Peer, is_over_capacity: bool) -> Arc<Connection> {
        self.refused.fetch_add(is_over_capacity.into(), Relaxed);
        Arc::new_cyclic(|weak| {
            Connection::new(self.clone(), self.all.lock().insert(weak.clone()), peer, is_over_capacity)
        })
    }

    pub(super) fn remove(&self, key: usize) {
        self.all.lock().remove(key);
        self.closed.notify_waiters();
    }

    /// Copied out, because dropping a connection takes the lock.
    pub(super) fn list(&self) -> Vec<Arc<Connection>> {
        self.all.lock().iter().filter_map(|(_, connection)| connection.upgrade()).collect()
    }

    pub(crate) async fn fewer_than(&self, count: usize) {
        loop {
            let closed = self.closed.notified();
            if self.open() < count {
                return;
            }
            closed.await;
        }
    }

    pub(super) fn count(&self, reason: Reason) {
        match reason {
            Reason::Timeout => self.timed_out.fetch_add(1, Relaxed),
            Reason::Room => self.evicted.fetch_add(1, Relaxed),
            Reason::Finished => 0,
        };
    }

    pub(crate) fn counts(&self) -> ConnectionCounts {
        let all = self.list();
        let mut counts = ConnectionCounts::default();
        counts.open = all.len() as u64;
        counts.upgraded = all.iter().filter(|connection| connection.is_upgraded()).count() as u64;
        counts.refused = self.refused.load(Relaxed);
        counts.evicted = self.evicted.load(Relaxed);
        counts.timed_out = self.timed_out.load(Relaxed);
        counts
    }

    /// From now on, each connection is told to take no more requests.
    pub(crate) fn start_draining(&self) {
        self.is_draining.store(true, Release);
        self.policy_changed.notify_one();
    }

    /// From now on, quiet connections are closed.
    pub(crate) fn start_closing(&self) {
        self.policy.lock().stage = Stage::Closing(self.now());
        self.start_draining();
    }

    /// Closes every connection, whatever it is doing.
    pub(crate) fn cut(&self) {
        self.policy.lock().stage = Stage::Cutting;
        self.nudge_overdue();
    }

    /// Enforces the deadlines, for as long as it is polled.
    pub(crate) async fn sweep(self: Arc<Self>) {
        loop {
            let pause = Duration::from_millis(self.nudge_overdue());
            let _ = timeout(pause, self.policy_changed.notified()).await;
        }
    }

    /// Returns the time until the next sweep.
    fn nudge_overdue(&self) -> Millis {
        let (now, policy) = (self.now(), self.policy());
        let mut next = policy.horizon();
        for connection in self.list() {
            connection.look_for_hang_up();
            if let Some((deadline, _)) = policy.deadline(&connection.snapshot()) {
                if deadline <= now {
                    connection.nudge();
                }
                next = next.min(deadline.saturating_sub(now));
            }
        }
        // A deadline may be a little late, so that many close ones share a sweep.
        next.max((policy.horizon() / 20).max(10))
    }
}
