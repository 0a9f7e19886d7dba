//! The calls that are under way, so that others can wait for them.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::watch;

/// It has one entry per open call, at most.
#[derive(Clone, Debug, Default)]
pub(crate) struct Flights(Arc<Mutex<HashMap<Box<[u8]>, HasOutcome>>>);

type HasOutcome = watch::Sender<bool>;

/// The right to make the call. Dropping it wakes those who wait.
#[derive(Debug)]
pub(crate) struct Lead {
    flights: Flights,
    name: Box<[u8]>,
    has_outcome: HasOutcome,
}

pub(crate) struct Waiter(watch::Receiver<bool>);

impl Flights {
    pub(crate) fn join(&self, name: &[u8]) -> Result<Lead, Waiter> {
        let mut flights = self.0.lock();
        if let Some(flight) = flights.get(name) {
            return Err(Waiter(flight.subscribe()));
        }
        let has_outcome = watch::Sender::new(false);
        flights.insert(name.into(), has_outcome.clone());
        Ok(Lead { flights: self.clone(), name: name.into(), has_outcome })
    }
}

impl Lead {
    pub(crate) fn is_awaited(&self) -> bool {
        self.has_outcome.receiver_count() > 0
    }

    /// The call has had its answer. If it is dropped without this, a waiter takes over.
    pub(crate) fn answered(&self) {
        self.has_outcome.send_replace(true);
    }
}

impl Drop for Lead {
    fn drop(&mut self) {
        self.flights.0.lock().remove(&self.name);
    }
}

impl Waiter {
    /// Waits for the call to end. False if it was abandoned.
    pub(crate) async fn ended(mut self) -> bool {
        while self.0.changed().await.is_ok() {}
        *self.0.borrow()
    }
}
