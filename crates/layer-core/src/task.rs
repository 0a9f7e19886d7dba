//! Run a user's hook, task or check so that nothing it does can take its runner down.

use std::{error::Error, fmt, future::poll_fn, iter, pin::pin, sync::Arc, task::Poll, time::Duration};

use crate::{BoxError, panic};

/// What a hook, a task or a check returns. `?` works on any error, and `Err("text".into())` makes one.
pub type TaskResult = Result<(), BoxError>;

/// Why a task did not succeed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Failure {
    /// It returned this error, shown with its causes.
    Failed(String),
    /// It panicked, with this message.
    Panicked(String),
    /// It was cancelled after this long.
    TimedOut(Duration),
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Failed(error) => write!(f, "failed: {error}"),
            Self::Panicked(panic) => f.write_str(panic),
            Self::TimedOut(limit) => write!(f, "timed out after {limit:?}"),
        }
    }
}

impl Error for Failure {}

/// Starts a task and waits for it, catching a panic in either step.
pub async fn run<F: Future<Output = TaskResult>>(start: impl FnOnce() -> F) -> Result<(), Failure> {
    let mut task = pin!(async { start().await });
    poll_fn(|cx| match panic::catch(|| task.as_mut().poll(cx)) {
        Ok(polled) => polled.map_err(|error| Failure::Failed(cause_chain(&*error))),
        Err(panic) => Poll::Ready(Err(Failure::Panicked(panic.to_string()))),
    })
    .await
}

/// An error and its causes on one line, outermost first.
pub fn cause_chain(error: &(dyn Error + 'static)) -> String {
    const MAX_CAUSES: usize = 32;
    let mut chain = error.to_string();
    for cause in iter::successors(error.source(), |cause| (*cause).source()).take(MAX_CAUSES) {
        let cause = cause.to_string();
        // Many errors print their cause themselves.
        if !chain.ends_with(&cause) {
            chain = format!("{chain}: {cause}");
        }
    }
    chain
}

/// One finished run of a task.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct TaskRun<'a> {
    /// `start`, `stop`, `background`, `gate` or `check`.
    pub kind: &'static str,
    /// The name that the task was given.
    pub name: &'a str,
    /// How long it ran.
    pub duration: Duration,
    /// Why it did not succeed, if it did not.
    pub failure: Option<&'a Failure>,
}

impl<'a> TaskRun<'a> {
    /// A run that ended with `result`.
    pub fn new(kind: &'static str, name: &'a str, duration: Duration, result: &'a Result<(), Failure>) -> Self {
        Self { kind, name, duration, failure: result.as_ref().err() }
    }
}

/// Functions to tell about something, such as a [`TaskRun`].
pub struct Listeners<F: ?Sized>(std::sync::RwLock<Vec<Arc<F>>>);

/// The [`Listeners`] that hear of each [`TaskRun`].
pub type RunListeners = Listeners<dyn Fn(&TaskRun<'_>) + Send + Sync>;

impl<F: ?Sized> Listeners<F> {
    /// Adds a listener.
    pub fn add(&self, listener: Arc<F>) {
        self.0.write().unwrap_or_else(std::sync::PoisonError::into_inner).push(listener);
    }

    /// Drops every listener, and with them whatever they hold.
    pub fn clear(&self) {
        let listeners = std::mem::take(&mut *self.0.write().unwrap_or_else(std::sync::PoisonError::into_inner));
        drop(listeners);
    }

    /// Calls `tell` with each listener, in the order they were added.
    pub fn each(&self, tell: impl Fn(&F)) {
        let listeners = self.0.read().unwrap_or_else(std::sync::PoisonError::into_inner).clone();
        listeners.iter().for_each(|listener| tell(listener));
    }
}

impl<F: ?Sized> Default for Listeners<F> {
    fn default() -> Self {
        Self(std::sync::RwLock::default())
    }
}

impl<F: ?Sized> fmt::Debug for Listeners<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Listeners").finish_non_exhaustive()
    }
}
