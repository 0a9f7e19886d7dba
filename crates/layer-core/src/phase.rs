/// Where a service is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Phase {
    /// Listening, with start hooks still to finish.
    Starting,
    /// Started.
    Ready,
    /// A start hook failed and the process stays up.
    Failed,
    /// On its way down. No phase follows this one.
    Draining,
}
