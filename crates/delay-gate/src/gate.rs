//! The task queue, and the state that follows from it.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
};

use layer_core::{
    BoxFuture, SettingError,
    task::{self, Failure, Listeners, RunListeners, TaskResult, TaskRun},
};
use parking_lot::{Mutex, ReentrantMutex};
use tokio::{
    runtime::Handle,
    sync::watch,
    task::AbortHandle,
    time::{Instant, timeout},
};

use crate::{GateLayer, GateOptions};

const MAX_TASKS: usize = 10_000;

/// What a gate does with requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum GateState {
    /// Lets them through.
    Open,
    /// Holds them.
    Shut,
    /// Refuses them, until the failed tasks are retried.
    Failed,
    /// Refuses them for good.
    Closed,
}

/// A queue of tasks that requests wait for. Clones share one state.
#[derive(Clone, Debug)]
pub struct Gate(pub(crate) Arc<Shared>);

#[derive(Debug)]
pub(crate) struct Shared {
    pub(crate) options: GateOptions,
    /// Mirrors `state`, so that an open gate takes no lock.
    pub(crate) is_open: AtomicBool,
    pub(crate) state: watch::Sender<GateState>,
    pub(crate) waiting: AtomicUsize,
    queue: Mutex<Queue>,
    /// Keeps listeners hearing of changes in order, while they may call the gate.
    announcing: ReentrantMutex<()>,
    on_change: Listeners<dyn Fn(GateState) + Send + Sync>,
    on_run: RunListeners,
}

/// Tasks are keyed by the order in which they were added, which a retry keeps.
#[derive(Debug, Default)]
struct Queue {
    added: u64,
    queued: BTreeMap<u64, Task>,
    running: HashMap<u64, AbortHandle>,
    failed: BTreeMap<u64, Task>,
    holds: usize,
    is_closed: bool,
}

impl Queue {
    fn state(&self) -> GateState {
        match self {
            Self { is_closed: true, .. } => GateState::Closed,
            _ if !self.failed.is_empty() => GateState::Failed,
            _ if self.holds + self.queued.len() + self.running.len() > 0 => GateState::Shut,
            _ => GateState::Open,
        }
    }
}

struct Task {
    name: String,
    start: Box<dyn FnMut() -> BoxFuture<TaskResult> + Send>,
    runtime: Handle,
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.fmt(f)
    }
}

impl Gate {
    /// Checks `options` and makes an open gate.
    pub fn new(options: GateOptions) -> Result<Self, SettingError> {
        if options.concurrency == 0 {
            return Err(SettingError::new("concurrency", "with 0 no task would ever run; use 1 or more"));
        }
        if options.task_timeout.is_zero() {
            return Err(SettingError::new("taskTimeout", "with 0 every task would time out; give it some time"));
        }
        layer_core::prefixes::check("openPaths", &options.open_paths)?;
        Ok(Self(Arc::new(Shared {
            options,
            is_open: AtomicBool::new(true),
            state: watch::Sender::new(GateState::Open),
            waiting: AtomicUsize::new(0),
            queue: Mutex::default(),
            announcing: ReentrantMutex::default(),
            on_change: Listeners::default(),
            on_run: Listeners::default(),
        })))
    }

    /// The layer that holds requests while this gate is shut.
    pub fn layer(&self) -> GateLayer {
        GateLayer::new(self.clone())
    }

    /// Shuts the gate and queues a task on the current runtime. `start` is called again if the task is retried.
    pub fn add<F>(
        &self,
        name: impl Into<String>,
        mut start: impl FnMut() -> F + Send + 'static,
    ) -> Result<(), SettingError>
    where
        F: Future<Output = TaskResult> + Send + 'static,
    {
        let name = name.into();
        let refuse = |why: &str| SettingError::new("task", format!("{name:?} cannot be added: {why}"));
        let runtime = Handle::try_current().map_err(|_| refuse("call this inside a tokio runtime"))?;
        self.update(|queue| {
            if queue.queued.len() + queue.running.len() + queue.failed.len() >= MAX_TASKS {
                return Err(refuse(&format!("{MAX_TASKS} tasks are unfinished, which is the limit")));
            }
            queue.added += 1;
            queue
                .queued
                .insert(queue.added, Task { name: name.clone(), start: Box::new(move || Box::pin(start())), runtime });
            Ok(())
        })
    }

    /// Queues the failed tasks again, in their old places.
    pub fn retry(&self) {
        self.update(|queue| queue.queued.append(&mut queue.failed));
    }

    /// Keeps the gate shut, and queued tasks from starting, until the guard is dropped. It has no timeout.
    pub fn hold(&self) -> Hold {
        self.update(|queue| queue.holds += 1);
        Hold(self.clone())
    }

    /// Cancels the tasks and refuses every request from now on, those that wait included.
    pub fn close(&self) {
        let running = self.update(|queue| {
            queue.is_closed = true;
            std::mem::take(&mut queue.running)
        });
        running.values().for_each(AbortHandle::abort);
    }

    /// What the gate does with requests now.
    pub fn state(&self) -> GateState {
        *self.0.state.borrow()
    }

    /// How many requests wait now.
    pub fn waiting(&self) -> usize {
        self.0.waiting.load(Ordering::Relaxed)
    }

    /// Calls `listener` whenever the state changes.
    pub fn on_change(&self, listener: impl Fn(GateState) + Send + Sync + 'static) {
        self.0.on_change.add(Arc::new(listener));
    }

    /// Calls `listener` after each run of a task.
    pub fn on_run(&self, listener: impl Fn(&TaskRun<'_>) + Send + Sync + 'static) {
        self.0.on_run.add(Arc::new(listener));
    }

    /// Applies `change`, starts whatever may run now, and announces the new state.
    fn update<T>(&self, change: impl FnOnce(&mut Queue) -> T) -> T {
        let _in_order = self.0.announcing.lock();
        let mut queue = self.0.queue.lock();
        let result = change(&mut queue);
        while queue.state() == GateState::Shut
            && queue.holds == 0
            && queue.running.len() < self.0.options.concurrency
            && let Some((place, task)) = queue.queued.pop_first()
        {
            let running = task.runtime.clone().spawn(self.clone().run(place, task));
            queue.running.insert(place, running.abort_handle());
        }
        let state = queue.state();
        drop(queue);

        if state != self.state() {
            self.0.is_open.store(state == GateState::Open, Ordering::Release);
            self.0.state.send_replace(state);
            self.0.on_change.each(|listener| listener(self.state()));
        }
        result
    }

    async fn run(self, place: u64, mut task: Task) {
        let (started, limit) = (Instant::now(), self.0.options.task_timeout);
        let result = timeout(limit, task::run(&mut task.start)).await.unwrap_or(Err(Failure::TimedOut(limit)));
        if let Err(failure) = &result {
            tracing::error!(task = task.name, error = failure.to_string(), "a gate task failed; the gate stays shut");
        }
        self.0.on_run.each(|listener| listener(&TaskRun::new("gate", &task.name, started.elapsed(), &result)));
        let failed = result.is_err().then_some((place, task));
        self.update(|queue| {
            queue.running.remove(&place);
            queue.failed.extend(failed);
        });
    }
}

impl Default for Gate {
    fn default() -> Self {
        Self::new(GateOptions::default()).expect("the default options are valid")
    }
}

/// Keeps a [`Gate`] shut while it lives.
#[derive(Debug)]
#[must_use = "the gate opens again when this is dropped"]
pub struct Hold(Gate);

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.update(|queue| queue.holds -= 1);
    }
}
