//! The accept loop, and who gets in at the cap.

use std::{io, sync::Arc, time::Duration};

use layer_core::Peer;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::{either::Either, sync::CancellationToken};

use crate::{
    connection::{Connections, EvictionQueue, Spawn},
    listener::{BACKLOG, Listener, PlainSocket},
    tls::Tls,
};

/// How often a full server looks for room again.
const RETRY: Duration = Duration::from_millis(25);

pub(crate) struct Acceptor {
    listener: Listener,
    tls: Option<Tls>,
    connections: Arc<Connections>,
    spawn: Spawn,
    evictions: EvictionQueue,
    full_since: Option<Instant>,
    last_complaint: Option<Instant>,
}

impl Acceptor {
    pub(crate) fn new(listener: Listener, tls: Option<Tls>, connections: Arc<Connections>, spawn: Spawn) -> Self {
        Self {
            listener,
            tls,
            connections,
            spawn,
            evictions: EvictionQueue::default(),
            full_since: None,
            last_complaint: None,
        }
    }

    /// Accepts until `close` fires, then takes what is queued, and closes the listener.
    pub(crate) async fn run(mut self, close: CancellationToken) {
        /// Time for handshakes that are under way to reach the queue.
        const HANDSHAKE: Duration = Duration::from_millis(20);
        while let Some(accepted) = close.run_until_cancelled(self.listener.accept()).await {
            self.take(accepted).await;
        }
        self.listener.seal();
        sleep(HANDSHAKE).await;
        // Bounded, since a listener that could not be sealed may keep filling.
        for _ in 0..2 * BACKLOG {
            match self.listener.accept_now() {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                accepted => self.take(accepted).await,
            }
        }
    }

    async fn take(&mut self, accepted: io::Result<(PlainSocket, Peer)>) {
        use io::ErrorKind::{ConnectionAborted, ConnectionReset, Interrupted};
        match accepted {
            Ok((socket, peer)) => {
                let is_over_capacity = !self.find_room().await;
                let socket = match &self.tls {
                    Some(tls) => tls.wrap(socket),
                    None => Either::Left(socket),
                };
                (self.spawn)(socket, self.connections.register(peer, is_over_capacity));
            }
            Err(error) if matches!(error.kind(), ConnectionAborted | ConnectionReset | Interrupted) => {}
            Err(error) => self.back_off(&error).await,
        }
    }

    /// False if every connection has stayed active, and this one may only be a guest for one request.
    async fn find_room(&mut self) -> bool {
        const PATIENCE: Duration = Duration::from_millis(250);
        const MAX_GUESTS: usize = 64;
        let capacity = self.connections.capacity();
        loop {
            let open = self.connections.open();
            if open < capacity {
                self.full_since = None;
                return true;
            }
            let is_stuck = !self.evictions.evict_one(&self.connections)
                && self.full_since.get_or_insert_with(Instant::now).elapsed() >= PATIENCE;
            if is_stuck && open - capacity < (capacity / 4).clamp(2, MAX_GUESTS) {
                return false;
            }
            let _ = timeout(RETRY, self.connections.fewer_than(open)).await;
        }
    }

    /// Most likely the process is out of descriptors.
    async fn back_off(&mut self, error: &io::Error) {
        const QUIET: Duration = Duration::from_secs(10);
        if self.last_complaint.is_none_or(|last| last.elapsed() >= QUIET) {
            self.last_complaint = Some(Instant::now());
            tracing::error!(%error, "cannot accept connections; retrying");
        }
        let open = self.connections.open();
        self.evictions.evict_one(&self.connections);
        let _ = timeout(RETRY, self.connections.fewer_than(open)).await;
    }
}
