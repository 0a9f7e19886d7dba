//! Start hooks, background tasks and stop hooks.

use std::{fmt, time::Duration};

use layer_core::{
    BoxFuture, Phase,
    task::{self, Failure, TaskResult, TaskRun},
};
use tokio::{
    task::JoinSet,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{Exit, Handle, LifecycleOptions};

pub(crate) struct Job {
    pub(crate) name: String,
    pub(crate) work: BoxFuture<TaskResult>,
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.fmt(f)
    }
}

#[derive(Clone, Copy)]
enum Kind {
    Start,
    Background,
    Stop,
}

impl Job {
    /// Runs the job and reports the run. The error is the exit that its failure calls for.
    async fn run(self, kind: Kind, limit: Duration, handle: Handle) -> Result<(), Exit> {
        let (label, noun) = match kind {
            Kind::Start => ("start", "start hook"),
            Kind::Background => ("background", "background task"),
            Kind::Stop => ("stop", "stop hook"),
        };
        let started = Instant::now();
        // In a task of its own, so that even a job that blocks its thread cannot hold up the timeout or a signal.
        let mut task = JoinSet::new();
        task.spawn(task::run(|| self.work));
        let result = match timeout(limit, task.join_next()).await {
            Ok(Some(Ok(result))) => result,
            Ok(_) => Err(Failure::Failed("it was cancelled".into())),
            Err(_) => Err(Failure::TimedOut(limit)),
        };
        handle.0.on_run.each(|listener| listener(&TaskRun::new(label, &self.name, started.elapsed(), &result)));
        result.map_err(|failure| {
            tracing::error!(task = self.name, error = failure.to_string(), "a {noun} failed");
            Exit::failure(format!("the {noun} {:?} {failure}", self.name))
        })
    }
}

#[derive(Debug, Default)]
pub(crate) struct Hooks {
    pub(crate) start: Vec<Job>,
    pub(crate) background: Vec<Job>,
    pub(crate) stop: Vec<Job>,
    /// Tells the background tasks to end.
    pub(crate) end_tasks: CancellationToken,
    running: JoinSet<()>,
    running_names: std::collections::HashMap<tokio::task::Id, String>,
}

impl Hooks {
    /// Takes the service to its ready phase, unless a hook fails or a stop is requested.
    pub(crate) async fn start(&mut self, options: &LifecycleOptions, handle: &Handle) {
        let hooks = std::mem::take(&mut self.start);
        let start = async {
            if !options.startup_delay.is_zero() {
                sleep(options.startup_delay).await;
            }
            for hook in hooks {
                hook.run(Kind::Start, Duration::MAX, handle.clone()).await?;
            }
            Ok(())
        };
        match handle.0.stop_requested.run_until_cancelled(start).await {
            Some(Ok(())) if handle.set_phase(Phase::Ready) => {
                self.start_tasks(options.exit_on_unhandled_rejection, handle)
            }
            Some(Ok(())) | None => {}
            Some(Err(exit)) => {
                handle.set_phase(Phase::Failed);
                if options.exit_on_false_start {
                    handle.stop_with(exit);
                }
            }
        }
    }

    fn start_tasks(&mut self, must_not_fail: bool, handle: &Handle) {
        for job in self.background.drain(..) {
            let (name, handle) = (job.name.clone(), handle.clone());
            let task = self.running.spawn(async move {
                if let Err(exit) = job.run(Kind::Background, Duration::MAX, handle.clone()).await
                    && must_not_fail
                {
                    handle.stop_with(exit);
                }
            });
            self.running_names.insert(task.id(), name);
        }
    }

    /// Ends the background tasks, then runs every stop hook, last added first.
    pub(crate) async fn stop(mut self, limit: Duration, handle: &Handle) {
        /// What a hook gets after others have used up the time, so that one hang skips no clean-up.
        const LAST_CHANCE: Duration = Duration::from_secs(1);
        let started = Instant::now();
        self.end_tasks.cancel();
        let _ = timeout(limit, async {
            while let Some(ended) = self.running.join_next_with_id().await {
                self.running_names.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
            }
        })
        .await;
        self.running.abort_all();
        for name in self.running_names.values() {
            handle.stop_with(Exit::failure(format!("the background task {name:?} did not end within {limit:?}")));
        }

        for hook in self.stop.into_iter().rev() {
            let left = limit.saturating_sub(Duration::from_millis(started.elapsed().as_millis() as u64));
            if let Err(exit) = hook.run(Kind::Stop, left.max(LAST_CHANCE.min(limit)), handle.clone()).await {
                handle.stop_with(exit);
            }
        }
    }
}
