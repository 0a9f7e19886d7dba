//! The store in memory, and whom it forgets.

use std::{collections::HashMap, hash::BuildHasher};

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    client::Client,
    quota::Quota,
    window::{Micros, Rule, Window},
};

/// Small enough that a sweep holds its lock for microseconds.
const CLIENTS_PER_SHARD: usize = 2048;

#[derive(Debug)]
pub(crate) struct Memory {
    pub(crate) rule: Rule,
    epoch: Instant,
    shards: Box<[Mutex<Shard>]>,
    shard_capacity: usize,
    shard_of: hashbrown::DefaultHashBuilder,
}

#[derive(Debug, Default)]
struct Shard {
    windows: HashMap<Client, Window>,
    next_sweep: Micros,
    /// Set when all that could go has gone, so that a flood does not pay for a sweep per request.
    full_until: Micros,
}

impl Memory {
    pub(crate) fn new(rule: Rule, max_clients: usize) -> Self {
        let count = max_clients.div_ceil(CLIENTS_PER_SHARD).min(4096);
        let shards = (0..count).map(|_| Mutex::default()).collect();
        Self { rule, epoch: Instant::now(), shards, shard_capacity: max_clients / count, shard_of: Default::default() }
    }

    #[inline]
    pub(crate) fn admit(&self, client: Client) -> Quota {
        self.with_window(client, |window, now| window.admit(self.rule, now)).unwrap_or_else(|wait| Quota {
            is_admitted: false,
            remaining: 0,
            wait,
        })
    }

    /// Notes a request that Redis has admitted.
    #[cfg(feature = "redis")]
    pub(crate) fn count(&self, client: Client) {
        let _ = self.with_window(client, |window, now| window.count(self.rule, now));
    }

    pub(crate) fn clients(&self) -> usize {
        self.shards.iter().map(|shard| shard.lock().windows.len()).sum()
    }

    /// The error is how long there will be no room for a new client.
    #[inline]
    fn with_window<T>(&self, client: Client, work: impl FnOnce(&mut Window, Micros) -> T) -> Result<T, Micros> {
        let mut shard = self.shards[self.shard_of.hash_one(client) as usize % self.shards.len()].lock();
        // Read under the lock, so that a window's time never goes back.
        let now = self.epoch.elapsed().as_micros() as Micros;
        if now >= shard.next_sweep {
            shard.sweep(self.rule, now);
        }
        if shard.windows.len() >= self.shard_capacity && !shard.windows.contains_key(&client) {
            shard.make_room(self.rule, now, self.shard_capacity)?;
        }
        Ok(work(shard.windows.entry(client).or_default(), now))
    }
}

impl Shard {
    #[cold]
    fn sweep(&mut self, rule: Rule, now: Micros) {
        self.windows.retain(|_, window| window.used(rule, now) > 0);
        self.windows.shrink_to(self.windows.len() * 2);
        self.next_sweep = now + rule.window;
    }

    /// Forgets an eighth of the clients, lightest first, but none that is at its limit.
    #[cold]
    fn make_room(&mut self, rule: Rule, now: Micros, capacity: usize) -> Result<(), Micros> {
        if now >= self.full_until {
            let weigh =
                |(client, window): (&Client, &mut Window)| ((window.used(rule, now), window.last_seen()), *client);
            let mut light: Vec<_> =
                self.windows.iter_mut().map(weigh).filter(|((used, _), _)| *used < rule.limit).collect();
            let wanted = capacity.div_ceil(8);
            if light.len() > wanted {
                light.select_nth_unstable_by_key(wanted, |(weight, _)| *weight);
            } else if light.len() < wanted.div_ceil(8) {
                self.full_until = now + rule.slot().min(1_000_000);
            }
            light.iter().take(wanted).for_each(|(_, client)| drop(self.windows.remove(client)));
        }
        // Within a window, the clients that fill the shard now have all left their limit.
        if self.windows.len() < capacity { Ok(()) } else { Err(rule.window) }
    }
}
