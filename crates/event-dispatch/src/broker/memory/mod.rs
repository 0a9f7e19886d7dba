//! The broker in this process.

mod store;

use std::future::ready;

use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, timeout_at},
};

use self::store::{Store, weight};
use super::*;
use crate::{
    BusOptions,
    names::service_of,
    registry::{PARKED, queue_field},
    transaction::{DEAD, HANDLED, WAITING, word},
};

pub(crate) struct Memory {
    store: Mutex<Store>,
    added: Notify,
    max_bytes: u64,
    max_dead_letters: u64,
}

impl Memory {
    pub(crate) fn new(options: &BusOptions) -> Self {
        let mut store = Store::default();
        store.keep_finished = options.keep_finished;
        Self {
            store: Mutex::new(store),
            added: Notify::new(),
            max_bytes: options.max_memory_bytes,
            max_dead_letters: options.max_dead_letters,
        }
    }

    fn with<T>(&self, work: impl FnOnce(&mut Store) -> T) -> T {
        let mut store = self.store.lock();
        store.expire();
        work(&mut store)
    }

    fn step<'a, T: Send + 'a>(&self, work: impl FnOnce(&mut Store) -> T) -> Step<'a, T> {
        let done = self.with(work);
        // A loop of steps that never wait must still let other tasks run.
        Box::pin(tokio::task::coop::cooperative(ready(Ok(done))))
    }

    /// A step that may add entries.
    fn adding<'a, T: Send + 'a>(&self, work: impl FnOnce(&mut Store) -> T) -> Step<'a, T> {
        let step = self.step(work);
        self.added.notify_waiters();
        step
    }

    fn settle_one(&self, store: &mut Store, queue: &Queue, lease: &Lease, fate: &Fate) -> Settled {
        let new = match fate {
            Fate::Handled => word(HANDLED, queue),
            Fate::Retry(delay) => {
                store.entries(queue).rest(lease.id, Lane::Retries, *delay);
                return Settled::Done;
            }
            Fate::Dead { otherwise, .. } if store.dead.len() as u64 >= self.max_dead_letters => {
                store.entries(queue).rest(lease.id, lease.lane, *otherwise);
                return Settled::NoRoomForDeadLetter;
            }
            Fate::Dead { reason, .. } => {
                let (id, record) = (store.next_id(), lease.record.clone());
                store.bytes += weight(&record);
                let buried =
                    Buried { id, record, queue: queue.clone(), attempts: lease.attempt, reason: reason.clone() };
                store.dead.insert(id, (buried, Instant::now()));
                word(DEAD, queue)
            }
            Fate::Routed(targets) => {
                for target in targets.iter() {
                    store.registry.extend(target.parked_topic().map(|_| (queue_field(target), PARKED.into())));
                    store.push(target, lease.record.clone());
                }
                targets.iter().map(|target| word(WAITING, target)).collect()
            }
        };
        store.reword(&lease.record.transaction, &word(WAITING, queue), &new);
        store.remove(queue, lease.id);
        Settled::Done
    }
}

impl Broker for Memory {
    fn check(&self) -> Step<'_, ()> {
        self.step(|_| ())
    }

    fn separate(self: Arc<Self>) -> Arc<dyn Broker> {
        self
    }

    fn has_volatile_work(&self) -> bool {
        let store = self.store.lock();
        let is_read = |queue: &Queue| {
            let service = if queue.is_intake() { Some(crate::dispatcher::SERVICE) } else { queue.service() };
            store.instances.keys().any(|instance| Some(service_of(instance)) == service)
        };
        store.queues.iter().any(|(queue, entries)| {
            is_read(queue) && (!entries.owners.is_empty() || entries.untaken().next().is_some())
        })
    }

    fn registry(&self) -> Step<'_, BTreeMap<String, String>> {
        self.step(|store| store.registry.clone())
    }

    fn edit_registry<'a>(&'a self, edits: &'a [(String, &'a str)]) -> Step<'a, ()> {
        self.step(|store| {
            let version = ("version".into(), store.next_id().to_string());
            store.registry.extend(edits.iter().map(|(field, value)| (field.clone(), (*value).into())).chain([version]));
            store.registry.retain(|_, value| !value.is_empty());
        })
    }

    fn ping<'a>(&'a self, instance: &'a str) -> Step<'a, ()> {
        self.step(|store| _ = store.instances.insert(instance.into(), Instant::now()))
    }

    fn remove_instances<'a>(&'a self, instances: &'a [String]) -> Step<'a, ()> {
        self.step(|store| store.instances.retain(|instance, _| !instances.contains(instance)))
    }

    fn instances(&self, idle: Duration) -> Step<'_, (Vec<String>, Vec<String>)> {
        self.step(|store| {
            store.instances.keys().cloned().partition(|instance| store.instances[instance].elapsed() > idle)
        })
    }

    fn publish<'a>(
        &'a self,
        version: &'a str,
        limits: &'a [Limit],
        records: &'a [Record],
    ) -> Step<'a, Option<Vec<Admitted>>> {
        if self.with(|store| store.bytes as u64 >= self.max_bytes) {
            return Box::pin(ready(Err(Error::Full("the broker, at its `maxMemoryBytes`,".into()))));
        }
        let intake = Queue::intake();
        let admit = |store: &mut Store, record: &Record| {
            let refuses = |limit: &Limit| {
                let waiting = limit.topics.iter().flatten().filter_map(|topic| store.waiting.get(topic));
                limit.topics.as_ref().is_none_or(|topics| topics.contains(&record.topic))
                    && store.length(&limit.queue) + waiting.sum::<u64>() >= limit.max
            };
            if store.transaction(&record.transaction).is_some_and(|words| words != word(DEAD, &intake)) {
                return Admitted::Known;
            }
            limits.iter().position(refuses).map(Admitted::Refused).unwrap_or_else(|| {
                store.carry(record.clone(), DEAD, &intake, Some(&intake));
                Admitted::Stored
            })
        };
        self.adding(|store| store.is_at(version).then(|| records.iter().map(|record| admit(store, record)).collect()))
    }

    fn take_new<'a>(
        &'a self,
        queue: &'a Queue,
        instance: &'a str,
        most: usize,
        wait: Duration,
    ) -> Step<'a, Vec<Lease>> {
        let (deadline, instance) = (Instant::now() + wait, Arc::from(instance));
        Box::pin(async move {
            loop {
                let added = self.added.notified();
                let taken = self.step(|store| {
                    let entries = store.entries(queue);
                    let ids: Vec<_> = entries.untaken().take(most).collect();
                    entries.last_taken = ids.last().copied().unwrap_or(entries.last_taken);
                    ids.into_iter().filter_map(|id| entries.lease(id, &instance, Lane::Retries)).collect::<Vec<_>>()
                });
                let taken = taken.await?;
                if !taken.is_empty() || timeout_at(deadline, added).await.is_err() {
                    return Ok(taken);
                }
            }
        })
    }

    fn take_due<'a>(
        &'a self,
        queue: &'a Queue,
        instance: &'a str,
        lane: Lane,
        most: usize,
    ) -> Step<'a, (Vec<Lease>, bool)> {
        self.step(|store| {
            let (entries, instance, mut leases) = (store.entries(queue), instance.into(), Vec::new());
            for due in entries.due(lane).take(most).collect::<Vec<_>>() {
                entries.resting[lane as usize].remove(&due);
                leases.extend(entries.lease(due.1, &instance, lane));
            }
            (leases, entries.due(Lane::Suspects).next().is_some())
        })
    }

    fn settle<'a>(
        &'a self,
        queue: &'a Queue,
        instance: &'a str,
        version: Option<&'a str>,
        fates: &'a [(Lease, Fate)],
    ) -> Step<'a, Option<Vec<Settled>>> {
        let settle = |store: &mut Store, (lease, fate): &(Lease, Fate)| {
            let entries = store.entries(queue);
            let may_settle = match fate {
                Fate::Handled => entries.all.contains_key(&lease.id),
                _ => entries.owners.get(&lease.id).is_some_and(|owner| &**owner == instance),
            };
            if may_settle { self.settle_one(store, queue, lease, fate) } else { Settled::NotOurs }
        };
        self.adding(|store| {
            version
                .is_none_or(|version| store.is_at(version))
                .then(|| fates.iter().map(|fate| settle(store, fate)).collect())
        })
    }

    fn reclaim<'a>(&'a self, queue: &'a Queue, instance: &'a str, held: &'a [EntryId]) -> Step<'a, ()> {
        self.step(|Store { queues, instances, .. }| {
            let Some(entries) = queues.get_mut(queue) else { return };
            for (id, owner) in entries.owners.clone() {
                let is_gone = &*owner != instance && !instances.contains_key(&*owner);
                let Some(entry) = entries.all.get_mut(&id) else { continue };
                if is_gone {
                    let lane = if entry.attempts + 1 >= FIRST_LONE_ATTEMPT { Lane::Suspects } else { Lane::Retries };
                    entries.rest(id, lane, Duration::ZERO);
                } else if &*owner == instance && !held.contains(&id) {
                    entry.attempts -= 1;
                    entries.rest(id, Lane::Retries, Duration::ZERO);
                }
            }
        })
    }

    fn shift<'a>(&'a self, from: &'a Queue, to: Option<&'a Queue>, state: &'a str) -> Step<'a, u64> {
        self.adding(|store| {
            if store.registry.get(&queue_field(from)).map_or("", String::as_str) != state {
                return 0;
            }
            let ids: Vec<_> = store.entries(from).all.keys().take(256).copied().collect();
            for id in &ids {
                let Some(record) = store.remove(from, *id) else { continue };
                let words = store.transaction(&record.transaction).unwrap_or_default();
                if from.owner().is_some() && to.is_some_and(|to| words.contains(&word(WAITING, to))) {
                    store.reword(&record.transaction, &word(WAITING, from), "");
                } else {
                    store.carry(record, WAITING, from, to);
                }
            }
            if ids.is_empty() {
                let _ = (store.queues.remove(from), store.registry.remove(&queue_field(from)));
            }
            ids.len() as u64
        })
    }

    fn transaction<'a>(&'a self, id: &'a str) -> Step<'a, Option<String>> {
        self.step(|store| store.transaction(id).map(Into::into))
    }

    fn backlogs<'a>(&'a self, queues: &'a [Queue]) -> Step<'a, Vec<Backlog>> {
        let backlog = |events, oldest: Option<Instant>| Backlog {
            events,
            oldest_age: oldest.map(|at| at.elapsed()).unwrap_or_default(),
        };
        self.step(|store| {
            let oldest = |queue| Some(store.queues.get(queue)?.all.values().next()?.added);
            let dead = backlog(store.dead.len() as u64, store.dead.values().next().map(|(_, at)| *at));
            queues.iter().map(|queue| backlog(store.length(queue), oldest(queue))).chain([dead]).collect()
        })
    }

    fn dead_letters(&self, after: EntryId) -> Step<'_, (Vec<Buried>, EntryId)> {
        self.step(|store| {
            let page = store.dead.range(EntryId(0, after.1 + 1)..).take(64).map(|(_, (buried, _))| buried.clone());
            (page.collect(), store.dead.keys().next_back().copied().unwrap_or_default())
        })
    }

    fn unbury<'a>(&'a self, id: EntryId, to: Option<&'a Queue>) -> Step<'a, bool> {
        self.adding(|store| {
            let Some((buried, _)) = store.dead.remove(&id) else { return false };
            store.bytes -= weight(&buried.record);
            if to.is_some() {
                store.carry(buried.record, DEAD, &buried.queue, to);
            }
            true
        })
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        let store = self.store.get_mut();
        let events = store.queues.values().map(|entries| entries.all.len()).sum::<usize>() + store.dead.len();
        if events > 0 {
            tracing::warn!(events, "unhandled events are lost with the broker in memory");
        }
    }
}
