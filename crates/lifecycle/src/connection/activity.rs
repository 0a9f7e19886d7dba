//! What one connection is doing.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::*},
    },
    task::Waker,
};

use atomic_waker::AtomicWaker;
use layer_core::Peer;

use super::{
    Connections,
    policy::{Action, Millis, Reason, Snapshot, Wait},
};

/// A time that may be absent.
#[derive(Debug, Default)]
struct Stamp(AtomicU64);

impl Stamp {
    fn get(&self) -> Option<Millis> {
        self.0.load(Relaxed).checked_sub(1)
    }

    fn set(&self, time: Option<Millis>) {
        self.0.store(time.map_or(0, |time| time + 1), Relaxed);
    }
}

/// Which of a socket's two directions a task waits on. The connection's own task counts as the reader.
#[derive(Clone, Copy)]
pub(super) enum Side {
    Read,
    Write,
}

/// The socket, its requests and its unsent data each hold this; it leaves the registry with the last.
#[derive(Debug)]
pub(crate) struct Connection {
    pub(super) registry: Arc<Connections>,
    pub(super) peer: Peer,
    pub(super) is_over_capacity: bool,
    key: usize,
    came_while_draining: bool,

    requests: AtomicU32,
    awaited_bodies: AtomicU32,
    /// HTTP/2 responses that wait for flow control before they may go on.
    parked_responses: AtomicU32,
    unsent_chunks: AtomicU32,
    progress_at: AtomicU64,
    head_since: Stamp,
    blocked_since: Stamp,
    sent_away_at: Stamp,
    has_served: AtomicBool,
    has_new_bytes: AtomicBool,
    has_untouched_body: AtomicBool,
    has_unread_body: AtomicBool,
    must_look_for_hang_up: AtomicBool,
    is_http2: AtomicBool,
    is_upgraded: AtomicBool,

    is_nudged: AtomicBool,
    is_asked_for_room: AtomicBool,
    is_closed: AtomicBool,
    wakers: [AtomicWaker; 2],
}

impl Connection {
    pub(super) fn new(registry: Arc<Connections>, key: usize, peer: Peer, is_over_capacity: bool) -> Self {
        let now = registry.now();
        Self {
            came_while_draining: registry.is_draining(),
            registry,
            peer,
            is_over_capacity,
            key,
            requests: 0.into(),
            awaited_bodies: 0.into(),
            parked_responses: 0.into(),
            unsent_chunks: 0.into(),
            progress_at: now.into(),
            head_since: Stamp((now + 1).into()),
            blocked_since: Stamp::default(),
            sent_away_at: Stamp::default(),
            has_served: false.into(),
            has_new_bytes: false.into(),
            has_untouched_body: false.into(),
            has_unread_body: false.into(),
            must_look_for_hang_up: false.into(),
            is_http2: false.into(),
            is_upgraded: false.into(),
            is_nudged: false.into(),
            is_asked_for_room: false.into(),
            is_closed: false.into(),
            wakers: Default::default(),
        }
    }

    pub(super) fn progress(&self) {
        self.progress_at.store(self.registry.now(), Relaxed);
    }

    pub(super) fn bytes_read(&self) {
        if self.requests.load(Relaxed) == 0 && !self.is_http2() {
            self.has_new_bytes.store(true, Relaxed);
        }
    }

    /// hyper has had its turn. New bytes that made no request are the start of a head.
    pub(super) fn settle(&self) {
        if self.has_new_bytes.load(Relaxed) && self.head_since.get().is_none() {
            self.head_since.set(Some(self.registry.now()));
        }
    }

    pub(super) fn write_tried(&self, is_blocked: bool) {
        if is_blocked != self.blocked_since.get().is_some() {
            self.progress();
            self.blocked_since.set(is_blocked.then(|| self.progress_at.load(Relaxed)));
        }
    }

    pub(super) fn head_ended(&self) {
        self.has_new_bytes.store(false, Relaxed);
        self.head_since.set(None);
    }

    pub(super) fn became_http2(&self) {
        self.is_http2.store(true, Relaxed);
        self.head_ended();
        self.progress();
    }

    pub(super) fn became_upgraded(&self) {
        self.is_upgraded.store(true, Relaxed);
    }

    pub(super) fn request_started(&self) {
        self.requests.fetch_add(1, Relaxed);
        self.has_served.store(true, Relaxed);
        self.has_unread_body.store(false, Relaxed);
        self.head_ended();
        if self.is_http2() && self.is_last_request() {
            self.nudge();
        }
    }

    pub(super) fn request_ended(&self) {
        self.progress();
        self.requests.fetch_sub(1, Release);
    }

    pub(super) fn body_awaited(&self, is_awaited: bool) {
        self.progress();
        self.awaited_bodies.fetch_add(if is_awaited { 1 } else { u32::MAX }, Release);
    }

    pub(super) fn body_abandoned(&self) {
        self.has_unread_body.store(true, Relaxed);
    }

    pub(super) fn body_untouched(&self, is_untouched: bool) {
        self.has_untouched_body.store(is_untouched, Relaxed);
    }

    /// hyper reads nothing behind a body that nobody reads, and so cannot see its client leave.
    pub(super) fn look_for_hang_up(&self) {
        if self.has_untouched_body.load(Relaxed) && !self.is_http2() {
            self.must_look_for_hang_up.store(true, Relaxed);
            self.nudge();
        }
    }

    pub(super) fn must_look_for_hang_up(&self) -> bool {
        self.must_look_for_hang_up.load(Relaxed) && self.must_look_for_hang_up.swap(false, Relaxed)
    }

    pub(super) fn response_parked(&self, is_parked: bool) {
        self.parked_responses.fetch_add(if is_parked { 1 } else { u32::MAX }, Release);
    }

    pub(super) fn chunk_queued(&self) {
        if self.unsent_chunks.load(Relaxed) == 0 {
            self.progress();
        }
        self.unsent_chunks.fetch_add(1, Release);
    }

    pub(super) fn chunk_sent(&self) {
        self.unsent_chunks.fetch_sub(1, Release);
    }

    pub(super) fn is_http2(&self) -> bool {
        self.is_http2.load(Relaxed)
    }

    pub(super) fn is_upgraded(&self) -> bool {
        self.is_upgraded.load(Relaxed)
    }

    pub(super) fn is_last_request(&self) -> bool {
        self.is_over_capacity || self.registry.is_draining() || self.has_unread_body.load(Relaxed)
    }

    /// Whether the client is likely still sending something that we will not read.
    pub(super) fn expects_more_input(&self) -> bool {
        self.has_unread_body.load(Relaxed) || self.has_new_bytes.load(Relaxed)
    }

    /// What the connection needs from its client, and since when. None while the app is at work.
    pub(super) fn wait(&self) -> Option<(Wait, Millis)> {
        let (requests, awaited) = (self.requests.load(Acquire), self.awaited_bodies.load(Acquire));
        let (unsent, progress_at) = (self.unsent_chunks.load(Acquire), self.progress_at.load(Relaxed));
        let parked = self.parked_responses.load(Acquire);
        if let Some(since) = self.blocked_since.get() {
            Some((Wait::Send, since))
        } else if self.is_upgraded() || requests > awaited + parked {
            None
        } else if unsent + parked > 0 {
            Some((Wait::Send, progress_at))
        } else if requests > 0 {
            Some((Wait::Body, progress_at))
        } else {
            Some(self.head_since.get().map_or((Wait::Idle, progress_at), |since| (Wait::Head, since)))
        }
    }

    pub(super) fn snapshot(&self) -> Snapshot {
        let is_spent = if self.came_while_draining || self.is_over_capacity {
            self.has_served.load(Relaxed)
        } else {
            self.registry.is_draining()
        };
        Snapshot { wait: self.wait(), is_http2: self.is_http2(), is_spent, sent_away_at: self.sent_away_at.get() }
    }

    pub(super) fn nudge(&self) {
        self.is_nudged.store(true, Release);
        self.wakers.iter().for_each(AtomicWaker::wake);
    }

    pub(super) fn ask_for_room(&self) {
        self.is_asked_for_room.store(true, Relaxed);
        self.nudge();
    }

    pub(super) fn listen(&self, side: Side, waker: &Waker) {
        self.wakers[side as usize].register(waker);
    }

    /// After a nudge: what is due now, if anything still is.
    pub(super) fn due(&self) -> Option<Action> {
        if !self.is_nudged.load(Relaxed) || !self.is_nudged.swap(false, Acquire) {
            return None;
        }
        let (now, snapshot) = (self.registry.now(), self.snapshot());
        let makes_room = self.is_asked_for_room.swap(false, Relaxed) && snapshot.eviction_rank(now).is_some();
        let action = match self.registry.policy().deadline(&snapshot) {
            _ if makes_room => Action::close(Reason::Room),
            Some((deadline, action)) if deadline <= now => action,
            _ => return None,
        };
        if !self.is_closed() {
            self.registry.count(action.reason);
        }
        if action.is_polite {
            self.sent_away_at.set(Some(now));
        } else {
            self.is_closed.store(true, Release);
            self.wakers.iter().for_each(AtomicWaker::wake);
        }
        Some(action)
    }

    pub(super) fn is_closed(&self) -> bool {
        self.is_closed.load(Acquire)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.registry.remove(self.key);
    }
}
