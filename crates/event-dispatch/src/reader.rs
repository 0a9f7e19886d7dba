//! Leases a queue's entries for an instance, and the retry policy that ends each lease.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};

use crate::{
    BusOptions, Error, Event, Violation,
    broker::{Broker, EntryId, FIRST_LONE_ATTEMPT, Fate, Lane, Lease},
    bus::PAUSE,
    instance::Instance,
    names::Queue,
};

pub(crate) struct Reader<'a> {
    instance: &'a Instance,
    queue: &'a Queue,
    broker: Arc<dyn Broker>,
    reclaim_at: Instant,
    look_back_at: Instant,
    has_suspect: bool,
    /// How many entries make a batch of a moderate size, going by the last.
    batch: usize,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(instance: &'a Instance, queue: &'a Queue) -> Self {
        let (broker, now) = (instance.bus.broker.clone().separate(), Instant::now());
        Self { instance, queue, broker, reclaim_at: now, look_back_at: now, has_suspect: false, batch: 8 }
    }

    /// Whether [`next`](Self::next) will give a suspect, which must run with nothing beside it.
    pub(crate) fn has_suspect(&self) -> bool {
        self.has_suspect
    }

    /// Waits briefly for up to `most` entries, and may give none. `held` are the leases that have yet to be settled.
    pub(crate) async fn next(&mut self, most: usize, held: impl FnOnce() -> Vec<EntryId>) -> Result<Vec<Lease>, Error> {
        const BATCH_BYTES: usize = 1024 * 1024;
        let taken = self.take(most.min(self.batch), held).await;
        let Some(leases) = self.instance.bus.note(taken)? else {
            // The reply that was lost may have had leases.
            self.reclaim_at = Instant::now();
            sleep(PAUSE).await;
            return Ok(Vec::new());
        };
        if let Some(largest) = leases.iter().map(|lease| lease.record.json.len()).max() {
            self.batch = (BATCH_BYTES / largest.max(1)).clamp(2, 256);
        }
        Ok(leases)
    }

    async fn take(&mut self, most: usize, held: impl FnOnce() -> Vec<EntryId>) -> Result<Vec<Lease>, Error> {
        let (queue, broker, Instance { bus, name, .. }, now) =
            (self.queue, &self.broker, self.instance, Instant::now());
        if now >= self.reclaim_at {
            broker.reclaim(queue, name, &held()).await?;
            (self.reclaim_at, self.look_back_at) = (now + bus.options.check_last_activity_interval, now);
        }
        if self.has_suspect || now >= self.look_back_at {
            let (lane, most) = if self.has_suspect { (Lane::Suspects, 1) } else { (Lane::Retries, most) };
            let leases;
            (leases, self.has_suspect) = broker.take_due(queue, name, lane, most).await?;
            if leases.len() < most {
                self.look_back_at = now + bus.options.check_transaction_interval;
            }
            return Ok(leases);
        }
        // It is never cancelled, which could strand entries, so it must be short.
        let wait = (self.look_back_at.min(self.reclaim_at) - now).min(Duration::from_secs(1));
        broker.take_new(queue, name, most, wait).await
    }
}

impl Lease {
    pub(crate) fn event(&self) -> Result<Event, Error> {
        let event = serde_json::from_slice(&self.record.json).map_err(|error| Violation::new("", "json", error))?;
        Ok(Event { attempt: self.attempt, ..event })
    }

    /// The event, or why it is not to be tried again, with as much of it as can be read.
    pub(crate) fn open(&self, options: &BusOptions) -> Result<Event, Box<(Option<Event>, Fate)>> {
        let event = self.event().map_err(|error| Box::new((None, self.dead(&error.to_string(), options))))?;
        if self.lane == Lane::Suspects && self.attempt > options.max_attempts.max(FIRST_LONE_ATTEMPT) {
            return Err(Box::new((Some(event), self.dead("the process that had it died, time after time", options))));
        }
        Ok(event)
    }

    /// After its handler has failed.
    pub(crate) fn failed(&self, reason: &str, options: &BusOptions) -> Fate {
        if self.attempt >= options.max_attempts { self.dead(reason, options) } else { Fate::Retry(self.delay(options)) }
    }

    pub(crate) fn dead(&self, reason: &str, options: &BusOptions) -> Fate {
        Fate::Dead { reason: layer_core::clip(reason, 4096).into(), otherwise: self.delay(options) }
    }

    fn delay(&self, options: &BusOptions) -> Duration {
        options.retry_delay.saturating_mul(2_u32.saturating_pow(self.attempt - 1)).min(options.max_retry_delay)
    }
}
