//! The stored responses, by URL.

use std::{
    hash::{BuildHasher, RandomState},
    sync::Arc,
    time::Duration,
};

use moka::{policy::EvictionPolicy, sync::Cache};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{audience::Caller, entry::Entry};

const MAX_VARIANTS: usize = 32;
const UNSHARED_FOR: Duration = Duration::from_secs(10);
const CHANGE_COUNTERS: usize = 4096;

#[derive(Clone, Debug, Default)]
pub(crate) struct Resource {
    /// Newest first.
    pub(crate) variants: Vec<Arc<Entry>>,
    /// Until then, nobody waits for another's call, since the last one was of no use to those who did.
    unshared_until: Option<Instant>,
}

impl Resource {
    #[inline]
    pub(crate) fn variant_for(&self, caller: Caller<'_>) -> Option<&Arc<Entry>> {
        self.variants.iter().find(|entry| entry.is_for(caller))
    }

    pub(crate) fn is_worth_waiting_for(&self) -> bool {
        self.unshared_until.is_none_or(|until| until <= Instant::now())
    }
}

/// How often a URL had been invalidated when a call for it started.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Version(u32);

#[derive(Debug)]
pub(crate) struct Store {
    resources: Cache<Box<[u8]>, Arc<Resource>>,
    /// URLs share these by hash. Its lock also makes each change of a resource atomic.
    changes: Mutex<Box<[u32]>>,
    counter_of: RandomState,
    max_resource_bytes: usize,
}

impl Store {
    pub(crate) fn new(max_bytes: u64) -> Self {
        const OVERHEAD: usize = 400;
        let resources = Cache::<Box<[u8]>, Arc<Resource>>::builder()
            .max_capacity(max_bytes)
            // The default would refuse a newcomer, and those who waited for it would find nothing.
            .eviction_policy(EvictionPolicy::lru())
            .weigher(|key, resource| {
                let variants: usize = resource.variants.iter().map(|entry| entry.weight()).sum();
                (OVERHEAD + key.len() + variants).try_into().unwrap_or(u32::MAX)
            })
            .build();
        let max_resource_bytes = (max_bytes / 2).min(u32::MAX.into()) as usize;
        Self {
            resources,
            changes: Mutex::new([0; CHANGE_COUNTERS].into()),
            counter_of: RandomState::new(),
            max_resource_bytes,
        }
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.resources.run_pending_tasks();
        self.resources.weighted_size()
    }

    #[inline]
    pub(crate) fn get(&self, key: &[u8]) -> Option<Arc<Resource>> {
        self.resources.get(key)
    }

    fn counter(&self, key: &[u8]) -> usize {
        self.counter_of.hash_one(key) as usize % CHANGE_COUNTERS
    }

    pub(crate) fn version(&self, key: &[u8]) -> Version {
        Version(self.changes.lock()[self.counter(key)])
    }

    pub(crate) fn invalidate(&self, key: &[u8]) {
        let mut changes = self.changes.lock();
        let count = &mut changes[self.counter(key)];
        *count = count.wrapping_add(1);
        self.resources.invalidate(key);
    }

    /// An answer from before an invalidation is not stored.
    pub(crate) fn put(&self, key: &[u8], since: Version, entry: Arc<Entry>, outdated: Option<&Arc<Entry>>) {
        let unshared_until = entry.freshness.is_born_stale().then(|| Instant::now() + UNSHARED_FOR);
        self.change(key, since, |resource| {
            let mut bytes = entry.weight();
            resource.variants.retain(|old| {
                !entry.replaces(old) && !outdated.is_some_and(|outdated| Arc::ptr_eq(old, outdated)) && {
                    bytes += old.weight();
                    bytes <= self.max_resource_bytes
                }
            });
            resource.variants.truncate(MAX_VARIANTS - 1);
            resource.variants.insert(0, entry);
            resource.unshared_until = unshared_until;
        });
    }

    /// Notes an answer that could not be stored.
    pub(crate) fn pass(&self, key: &[u8], since: Version, outdated: Option<&Arc<Entry>>, was_awaited: bool) {
        if outdated.is_some() || was_awaited {
            self.change(key, since, |resource| {
                resource.variants.retain(|old| !outdated.is_some_and(|outdated| Arc::ptr_eq(old, outdated)));
                resource.unshared_until = was_awaited.then(|| Instant::now() + UNSHARED_FOR);
            });
        }
    }

    fn change(&self, key: &[u8], since: Version, change: impl FnOnce(&mut Resource)) {
        let changes = self.changes.lock();
        if changes[self.counter(key)] == since.0 {
            let mut resource = self.get(key).map(Arc::unwrap_or_clone).unwrap_or_default();
            change(&mut resource);
            self.resources.insert(key.into(), Arc::new(resource));
            drop(changes);
            // Otherwise the bound would apply only after some dozens of writes.
            self.resources.run_pending_tasks();
        }
    }
}
