/// A server's connections, counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConnectionCounts {
    /// Open now, upgraded ones included.
    pub open: u64,
    /// Open now and upgraded, such as WebSockets.
    pub upgraded: u64,
    /// Accepted past the cap so far, and served nothing but probes.
    pub refused: u64,
    /// Closed so far to make room at the cap.
    pub evicted: u64,
    /// Closed so far because the client was silent or slow.
    pub timed_out: u64,
}
