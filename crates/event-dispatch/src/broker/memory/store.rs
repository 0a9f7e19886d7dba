//! What the broker in memory holds.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use tokio::time::Instant;

use crate::{
    broker::*,
    names::Queue,
    transaction::{DISCARDED, WAITING, word},
};

/// About what a map takes for an entry, beyond its text.
const OVERHEAD: usize = 200;

#[derive(Default)]
pub(super) struct Store {
    pub(super) registry: BTreeMap<String, String>,
    pub(super) instances: HashMap<String, Instant>,
    pub(super) queues: HashMap<Queue, Entries>,
    /// How many events of each topic the intake has.
    pub(super) waiting: HashMap<String, u64>,
    pub(super) dead: BTreeMap<EntryId, (Buried, Instant)>,
    /// Each with its time of expiry, once it is finished.
    transactions: HashMap<String, (String, Option<Instant>)>,
    expiries: VecDeque<(Instant, String)>,
    pub(super) keep_finished: Duration,
    pub(super) bytes: usize,
    last_id: u64,
}

#[derive(Default)]
pub(super) struct Entries {
    pub(super) all: BTreeMap<EntryId, Entry>,
    pub(super) last_taken: EntryId,
    pub(super) owners: HashMap<EntryId, Arc<str>>,
    /// By lane, and then by when they are due.
    pub(super) resting: [BTreeSet<(Instant, EntryId)>; 2],
}

pub(super) struct Entry {
    pub(super) record: Record,
    pub(super) attempts: u32,
    pub(super) added: Instant,
}

pub(super) fn weight(record: &Record) -> usize {
    OVERHEAD + record.transaction.len() + record.json.len()
}

impl Entries {
    pub(super) fn untaken(&self) -> impl Iterator<Item = EntryId> {
        self.all.range(EntryId(0, self.last_taken.1 + 1)..).map(|(id, _)| *id)
    }

    pub(super) fn lease(&mut self, id: EntryId, instance: &Arc<str>, lane: Lane) -> Option<Lease> {
        let entry = self.all.get_mut(&id)?;
        entry.attempts += 1;
        self.owners.insert(id, instance.clone());
        Some(Lease { id, record: entry.record.clone(), attempt: entry.attempts, lane })
    }

    pub(super) fn rest(&mut self, id: EntryId, lane: Lane, delay: Duration) {
        self.owners.remove(&id);
        self.resting[lane as usize].insert((Instant::now() + delay, id));
    }

    pub(super) fn due(&self, lane: Lane) -> impl Iterator<Item = (Instant, EntryId)> {
        self.resting[lane as usize].range(..=(Instant::now(), EntryId(u64::MAX, 0))).copied()
    }
}

impl Store {
    pub(super) fn next_id(&mut self) -> EntryId {
        self.last_id += 1;
        EntryId(0, self.last_id)
    }

    pub(super) fn is_at(&self, version: &str) -> bool {
        self.registry.get("version").map_or("", String::as_str) == version
    }

    pub(super) fn entries(&mut self, queue: &Queue) -> &mut Entries {
        self.queues.entry(queue.clone()).or_default()
    }

    pub(super) fn length(&self, queue: &Queue) -> u64 {
        self.queues.get(queue).map_or(0, |entries| entries.all.len() as u64)
    }

    pub(super) fn push(&mut self, queue: &Queue, record: Record) {
        if queue.is_intake() {
            *self.waiting.entry(record.topic.clone()).or_default() += 1;
        }
        self.bytes += weight(&record);
        let id = self.next_id();
        self.entries(queue).all.insert(id, Entry { record, attempts: 0, added: Instant::now() });
    }

    pub(super) fn remove(&mut self, queue: &Queue, id: EntryId) -> Option<Record> {
        let entries = self.entries(queue);
        entries.owners.remove(&id);
        let record = entries.all.remove(&id)?.record;
        self.bytes -= weight(&record);
        if let Some(count) = self.waiting.get_mut(&record.topic).filter(|_| queue.is_intake()) {
            *count -= 1;
            if *count == 0 {
                self.waiting.remove(&record.topic);
            }
        }
        Some(record)
    }

    /// Puts a record that was `sign` in `from` into another queue, or with none notes that it is discarded.
    pub(super) fn carry(&mut self, record: Record, sign: char, from: &Queue, to: Option<&Queue>) {
        let new = to.map_or_else(|| word(DISCARDED, from), |to| word(WAITING, to));
        self.reword(&record.transaction, &word(sign, from), &new);
        to.into_iter().for_each(|to| self.push(to, record.clone()));
    }

    pub(super) fn transaction(&self, id: &str) -> Option<&str> {
        self.transactions.get(id).map(|(words, _)| words.as_str())
    }

    /// Replaces a word of a transaction, or adds one. It expires once nothing in it waits.
    pub(super) fn reword(&mut self, id: &str, old: &str, new: &str) {
        let (words, expiry) = self.transactions.entry(id.into()).or_insert_with(|| {
            self.bytes += OVERHEAD + 2 * id.len();
            Default::default()
        });
        words.replace_range(words.find(old).map_or(words.len()..words.len(), |at| at..at + old.len()), new);
        *expiry = (!words.contains(WAITING)).then(|| Instant::now() + self.keep_finished);
        self.expiries.extend(expiry.map(|at| (at, id.into())));
    }

    pub(super) fn expire(&mut self) {
        let now = Instant::now();
        while let Some((at, id)) = self.expiries.pop_front_if(|(at, _)| *at <= now) {
            if self.transactions.get(&id).is_some_and(|(_, expiry)| *expiry == Some(at)) {
                self.transactions.remove(&id);
                self.bytes -= OVERHEAD + 2 * id.len();
            }
        }
    }
}
