use std::sync::{Arc, Weak};

use super::{Connections, activity::Connection, policy::Millis};

/// The connections that could make room, best last. One scan serves many evictions.
#[derive(Default)]
pub(crate) struct EvictionQueue {
    candidates: Vec<((u8, Millis), Weak<Connection>)>,
    next_scan: Millis,
}

impl EvictionQueue {
    /// Asks the best candidate to close. False if there is none.
    pub(crate) fn evict_one(&mut self, connections: &Connections) -> bool {
        const SCAN_INTERVAL: Millis = 20;
        let now = connections.now();
        loop {
            while let Some((rank, connection)) = self.candidates.pop() {
                if let Some(connection) =
                    connection.upgrade().filter(|open| open.snapshot().eviction_rank(now) == Some(rank))
                {
                    connection.ask_for_room();
                    return true;
                }
            }
            if now < self.next_scan {
                return false;
            }
            self.next_scan = now + SCAN_INTERVAL;
            let ranked = |connection: &Arc<Connection>| {
                Some((connection.snapshot().eviction_rank(now)?, Arc::downgrade(connection)))
            };
            self.candidates = connections.list().iter().filter_map(ranked).collect();
            self.candidates.sort_unstable_by_key(|(rank, _)| std::cmp::Reverse(*rank));
        }
    }
}
