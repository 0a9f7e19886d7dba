//! What is logged and counted of an event.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use layer_core::CONTEXT_TARGET;
use tracing::Span;

use crate::{
    Bus, Event,
    broker::{Fate, Lease, Settled},
    names::Queue,
};

/// What this process has done with events so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Stored, or found to be stored already.
    pub published: u64,
    /// Not stored, for any reason.
    pub refused: u64,
    /// Sent on to their services, or parked.
    pub routed: u64,
    /// Handled.
    pub handled: u64,
    /// Attempts that failed, and will be repeated.
    pub retried: u64,
    /// Made dead letters.
    pub dead: u64,
}

#[derive(Default)]
pub(crate) struct Tally {
    pub(crate) published: AtomicU64,
    pub(crate) refused: AtomicU64,
    routed: AtomicU64,
    handled: AtomicU64,
    retried: AtomicU64,
    dead: AtomicU64,
}

/// The fields of every line about `event`, the handler's own included.
pub(crate) fn span(event: Option<&Event>, lease: &Lease, to: &[Queue]) -> Span {
    tracing::error_span!(
        target: CONTEXT_TARGET,
        parent: None,
        "event",
        eventId = event.map(|event| &event.id),
        transaction = lease.record.transaction,
        name = event.map(|event| &event.name),
        operation = event.map(|event| &event.operation),
        from = event.map(|event| &event.from),
        to = Some(to.iter().filter_map(Queue::service).collect::<Vec<_>>().join(",")).filter(|to| !to.is_empty()),
        reqId = event.and_then(|event| event.request_id.as_deref()),
    )
}

impl Bus {
    /// What this process has done with events so far.
    pub fn counts(&self) -> Counts {
        let Tally { published, refused, routed, handled, retried, dead } = &self.shared.tally;
        let [published, refused, routed, handled, retried, dead] =
            [published, refused, routed, handled, retried, dead].map(|count| count.load(Relaxed));
        Counts { published, refused, routed, handled, retried, dead }
    }

    /// Logs and counts what has become of a lease. `error` is why its handler failed.
    pub(crate) fn report(&self, span: &Span, (lease, fate): &(Lease, Fate), settled: Settled, error: Option<&str>) {
        let worded = |message: &'static str| -> std::borrow::Cow<'_, str> {
            let format = |format: &crate::bus::LogFormat| Some(format(&lease.event().ok()?, message));
            self.log_format.as_ref().and_then(format).map_or(message.into(), Into::into)
        };
        let (tally, attempt) = (&self.shared.tally, lease.attempt);
        let count = match (settled, fate) {
            (Settled::NotOurs, _) => {
                return tracing::warn!(parent: span, "{}", worded("event was settled before, or is another instance's now"));
            }
            (Settled::NoRoomForDeadLetter, Fate::Dead { reason, .. }) => {
                tracing::error!(parent: span, attempt, error = reason, "{}", worded("the dead letters are full, so the event stays"));
                &tally.retried
            }
            (_, Fate::Dead { reason, .. }) => {
                tracing::error!(parent: span, attempt, error = reason, "{}", worded("event is a dead letter"));
                &tally.dead
            }
            (_, Fate::Retry(delay)) => {
                tracing::warn!(parent: span, attempt, error, retryInMs = delay.as_millis(), "{}", worded("event failed"));
                &tally.retried
            }
            (_, Fate::Handled) => {
                tracing::info!(parent: span, attempt, "{}", worded("event handled"));
                &tally.handled
            }
            (_, Fate::Routed(to)) => {
                let is_parked = to.iter().any(|queue| queue.parked_topic().is_some());
                tracing::info!(parent: span, "{}", worded(if is_parked { "event parked" } else { "event routed" }));
                &tally.routed
            }
        };
        count.fetch_add(1, Relaxed);
    }
}
