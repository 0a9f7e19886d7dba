//! Stores the events that wait at one moment in one step.

use std::{
    collections::{BTreeSet, VecDeque},
    sync::Arc,
};

use parking_lot::Mutex;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, oneshot},
    time::{Instant, sleep, timeout_at},
};

use crate::{
    Error,
    broker::{Admitted, Record},
    bus::{PAUSE, Shared},
};

const MAX_WAITING: usize = 10_000;
const MAX_WAITING_BYTES: usize = 256 * 1024 * 1024;
const BATCH_EVENTS: usize = 256;
const BATCH_BYTES: usize = 1024 * 1024;

/// Whether the event was stored before.
type Outcome = Result<bool, Error>;

pub(crate) struct Outbox {
    waiting: Mutex<Waiting>,
    free_bytes: Arc<Semaphore>,
}

impl Default for Outbox {
    fn default() -> Self {
        Self { waiting: Mutex::default(), free_bytes: Arc::new(Semaphore::new(MAX_WAITING_BYTES)) }
    }
}

#[derive(Default)]
struct Waiting {
    events: VecDeque<(Record, Caller)>,
    has_sender: bool,
}

struct Caller {
    deadline: Instant,
    outcome: oneshot::Sender<Outcome>,
    _room: OwnedSemaphorePermit,
}

impl Caller {
    fn tell(self, outcome: Outcome) {
        let _ = self.outcome.send(outcome);
    }
}

impl Outbox {
    /// Pauses, and gives up on the events whose time is over. Sending the others again is safe, since the broker knows
    /// the ids that it has stored.
    async fn put_back(&self, records: Vec<Record>, callers: Vec<Caller>, failure: Error) {
        for event in records.into_iter().zip(callers).rev() {
            self.waiting.lock().events.push_front(event);
        }
        sleep(PAUSE).await;
        let mut waiting = self.waiting.lock();
        while let Some((_, late)) = waiting.events.pop_front_if(|(_, caller)| caller.deadline <= Instant::now() + PAUSE)
        {
            late.tell(Err(failure.clone()));
        }
    }
}

/// Lets another task take over, even if this one is dropped with its runtime.
struct Sender(Option<Arc<Shared>>);

impl Drop for Sender {
    fn drop(&mut self) {
        self.0.as_ref().inspect(|bus| *bus.outbox.waiting.lock() = Waiting::default());
    }
}

pub(crate) async fn store(bus: &Arc<Shared>, record: Record) -> Outcome {
    let (outcome, told) = oneshot::channel();
    let needs_sender = {
        let mut waiting = bus.outbox.waiting.lock();
        let room = bus.outbox.free_bytes.clone().try_acquire_many_owned(record.json.len() as u32).ok();
        let Some(_room) = room.filter(|_| waiting.events.len() < MAX_WAITING) else {
            return Err(Error::Full("this process's queue for the broker, of 10,000 events and 256 MiB,".into()));
        };
        let deadline = Instant::now() + bus.options.publish_timeout;
        waiting.events.push_back((record, Caller { deadline, outcome, _room }));
        !std::mem::replace(&mut waiting.has_sender, true)
    };
    if needs_sender {
        tokio::spawn(Sender(Some(bus.clone())).run());
    }
    told.await.unwrap_or_else(|_| Err(Error::Unavailable("the runtime has ended".into())))
}

impl Sender {
    async fn run(mut self) {
        while let Some(bus) = self.0.clone() {
            let (records, callers) = self.next_batch(&bus);
            let Some(first) = callers.first() else { return };
            let sent = timeout_at(first.deadline, send(&bus, &records)).await;
            let sent = sent.unwrap_or_else(|_| Err(Error::Unavailable("no answer within `publishTimeout`".into())));
            bus.log_outage(&sent);
            match sent {
                Ok(outcomes) => callers.into_iter().zip(outcomes).for_each(|(caller, outcome)| caller.tell(outcome)),
                Err(failure @ Error::Unavailable(_)) => bus.outbox.put_back(records, callers, failure).await,
                Err(refusal) => callers.into_iter().for_each(|caller| caller.tell(Err(refusal.clone()))),
            }
        }
    }

    /// With none left, this sender's turn is over.
    fn next_batch(&mut self, bus: &Shared) -> (Vec<Record>, Vec<Caller>) {
        let (mut waiting, mut bytes) = (bus.outbox.waiting.lock(), 0);
        let count = waiting.events.iter().take(BATCH_EVENTS).take_while(|(record, _)| {
            let has_room = bytes < BATCH_BYTES;
            bytes += record.json.len();
            has_room
        });
        let count = count.count();
        if count == 0 {
            (waiting.has_sender, self.0) = (false, None);
        }
        waiting.events.drain(..count).unzip()
    }
}

async fn send(bus: &Shared, records: &[Record]) -> Result<Vec<Outcome>, Error> {
    let (mut registry, topics) = (bus.registry(), records.iter().map(|record| &*record.topic).collect::<BTreeSet<_>>());
    loop {
        let limits = registry.limits(&topics, bus.options.max_backlog);
        let outcome = |admitted| match admitted {
            Admitted::Stored => Ok(false),
            Admitted::Known => Ok(true),
            Admitted::Refused(limit) => Err(Error::Full(limits[limit].queue.to_string())),
        };
        match bus.broker.publish(registry.version(), &limits, records).await? {
            Some(admitted) => return Ok(admitted.into_iter().map(outcome).collect()),
            None => registry = bus.reload_registry().await?,
        }
    }
}
