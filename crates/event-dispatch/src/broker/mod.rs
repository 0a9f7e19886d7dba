//! What a broker does: it keeps queues, and takes each step on them atomically. Every decision is made above it.

mod memory;
mod redis;

use std::{collections::BTreeMap, fmt, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::future::BoxFuture;

pub(crate) use self::{memory::Memory, redis::OnRedis};
use crate::{Backlog, Error, names::Queue};

pub(crate) type Step<'a, T> = BoxFuture<'a, Result<T, Error>>;

/// From this attempt on, an event whose instance has died is run with nothing beside it, so that the next crash is its own.
pub(crate) const FIRST_LONE_ATTEMPT: u32 = 3;

/// An entry's place in its queue: a time in milliseconds, and a count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct EntryId(u64, u64);

impl fmt::Display for EntryId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.0, self.1)
    }
}

/// An event as it is stored.
#[derive(Clone, Debug, Default)]
pub(crate) struct Record {
    pub(crate) transaction: String,
    pub(crate) topic: String,
    pub(crate) json: Bytes,
}

/// An entry that an instance holds.
#[derive(Debug)]
pub(crate) struct Lease {
    pub(crate) id: EntryId,
    pub(crate) record: Record,
    pub(crate) attempt: u32,
    pub(crate) lane: Lane,
}

/// Where an entry rests between attempts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lane {
    Retries,
    /// Its instance died while it held it, and not in its first attempt.
    Suspects,
}

#[derive(Debug)]
pub(crate) enum Fate {
    Handled,
    Retry(Duration),
    /// If there is no room for it, it rests in its lane for `otherwise`.
    Dead {
        reason: String,
        otherwise: Duration,
    },
    Routed(Arc<[Queue]>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Settled {
    Done,
    /// Another instance has been given it meanwhile.
    NotOurs,
    NoRoomForDeadLetter,
}

/// A queue's entries, with those of its topics that are still in the intake, stay within `max`. No topics means all.
#[derive(Debug)]
pub(crate) struct Limit {
    pub(crate) queue: Queue,
    pub(crate) max: u64,
    pub(crate) topics: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Admitted {
    Stored,
    Known,
    /// By the limit at this index.
    Refused(usize),
}

#[derive(Clone, Debug)]
pub(crate) struct Buried {
    pub(crate) id: EntryId,
    pub(crate) record: Record,
    pub(crate) queue: Queue,
    pub(crate) attempts: u32,
    pub(crate) reason: String,
}

/// Any step may be repeated after an error, since its reply may have been lost.
pub(crate) trait Broker: Send + Sync {
    /// Fails if the broker is unreachable, or could lose events.
    fn check(&self) -> Step<'_, ()>;

    /// The same broker, for [`take_new`](Self::take_new), which may hold up its connection.
    fn separate(self: Arc<Self>) -> Arc<dyn Broker>;

    /// Whether a stop now would lose work that a running instance could still do.
    fn has_volatile_work(&self) -> bool;

    fn registry(&self) -> Step<'_, BTreeMap<String, String>>;

    /// Sets fields, and removes those whose value is empty.
    fn edit_registry<'a>(&'a self, edits: &'a [(String, &'a str)]) -> Step<'a, ()>;

    fn ping<'a>(&'a self, instance: &'a str) -> Step<'a, ()>;

    fn remove_instances<'a>(&'a self, instances: &'a [String]) -> Step<'a, ()>;

    /// The instances that have been silent for `idle`, and the rest.
    fn instances(&self, idle: Duration) -> Step<'_, (Vec<String>, Vec<String>)>;

    /// Adds to the intake, unless the id is known and was not rejected. None if the registry is no longer at `version`.
    fn publish<'a>(
        &'a self,
        version: &'a str,
        limits: &'a [Limit],
        records: &'a [Record],
    ) -> Step<'a, Option<Vec<Admitted>>>;

    /// Leases entries that nobody has had yet, waiting up to `wait` for the first.
    fn take_new<'a>(&'a self, queue: &'a Queue, instance: &'a str, most: usize, wait: Duration)
    -> Step<'a, Vec<Lease>>;

    /// Leases entries of `lane` that are due, and says whether a suspect is due besides.
    fn take_due<'a>(
        &'a self,
        queue: &'a Queue,
        instance: &'a str,
        lane: Lane,
        most: usize,
    ) -> Step<'a, (Vec<Lease>, bool)>;

    /// Ends the leases that `instance` still holds; a handler's success counts even if it does not. None,
    /// with nothing done, if a `version` is given and the registry is no longer at it.
    fn settle<'a>(
        &'a self,
        queue: &'a Queue,
        instance: &'a str,
        version: Option<&'a str>,
        fates: &'a [(Lease, Fate)],
    ) -> Step<'a, Option<Vec<Settled>>>;

    /// Makes due the leases of instances that are gone, and those of `instance` that are not `held`. The latter
    /// get their attempt back.
    fn reclaim<'a>(&'a self, queue: &'a Queue, instance: &'a str, held: &'a [EntryId]) -> Step<'a, ()>;

    /// Moves some entries to `to`, or discards them, while the registry has `state` for `from`. With none left, it removes
    /// the queue and that field. An event that several instances have left comes to their service once.
    fn shift<'a>(&'a self, from: &'a Queue, to: Option<&'a Queue>, state: &'a str) -> Step<'a, u64>;

    /// The words of a transaction.
    fn transaction<'a>(&'a self, id: &'a str) -> Step<'a, Option<String>>;

    /// The backlog of each queue, and last that of the dead letters.
    fn backlogs<'a>(&'a self, queues: &'a [Queue]) -> Step<'a, Vec<Backlog>>;

    /// Some dead letters that follow `after`, and the id of the very last.
    fn dead_letters(&self, after: EntryId) -> Step<'_, (Vec<Buried>, EntryId)>;

    /// Moves a dead letter to `to`, or deletes it. False if it is gone already.
    fn unbury<'a>(&'a self, id: EntryId, to: Option<&'a Queue>) -> Step<'a, bool>;
}
