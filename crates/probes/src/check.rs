use std::{fmt, time::Duration};

use layer_core::{BoxFuture, task::TaskResult};

use crate::History;

/// A test of something that the service needs.
///
/// ```
/// use std::time::Duration;
///
/// let check = probes::Check::new(|| async {
///     std::fs::metadata("uploads")?;
///     Ok(())
/// });
/// let lenient = check.timeout(Duration::from_secs(1)).failures_in_a_row(3);
/// ```
pub struct Check {
    pub(crate) run: Box<dyn Fn() -> BoxFuture<TaskResult> + Send + Sync>,
    pub(crate) verdict: Box<dyn Fn(&History) -> bool + Send + Sync>,
    pub(crate) timeout: Duration,
    pub(crate) time_to_live: Duration,
    pub(crate) is_critical: bool,
}

impl Check {
    /// A critical check, as healthy as its latest result.
    pub fn new<F>(run: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = TaskResult> + Send + 'static,
    {
        Self {
            run: Box::new(move || Box::pin(run())),
            verdict: Box::new(|history| history.healthy),
            timeout: Duration::from_secs(5),
            time_to_live: Duration::from_secs(1),
            is_critical: true,
        }
    }

    /// Sets how long a run may take before it is cancelled and counts as a failure.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Sets how long a result is reused.
    #[must_use]
    pub fn time_to_live(mut self, time_to_live: Duration) -> Self {
        self.time_to_live = time_to_live;
        self
    }

    /// A failure then degrades the service and leaves it ready.
    #[must_use]
    pub fn optional(mut self) -> Self {
        self.is_critical = false;
        self
    }

    /// Once it has passed, the check stays healthy until it fails `count` times in a row.
    #[must_use]
    pub fn failures_in_a_row(self, count: u64) -> Self {
        self.judge_with(move |history| history.healthy || (history.successes > 0 && history.count < count))
    }

    /// After each run, `is_healthy` decides from the history.
    #[must_use]
    pub fn judge_with(mut self, is_healthy: impl Fn(&History) -> bool + Send + Sync + 'static) -> Self {
        self.verdict = Box::new(is_healthy);
        self
    }
}

impl fmt::Debug for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Check").field("is_critical", &self.is_critical).finish_non_exhaustive()
    }
}
