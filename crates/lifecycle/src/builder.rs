use std::fmt;

use layer_core::{BoxFuture, SettingError, task::TaskResult};
use tokio_util::sync::CancellationToken;
use tower_layer::Layer;

use crate::{
    ClientBody, Exit, Handle, LifecycleOptions, LimitsLayer, RequestBody, Servable,
    connection::{Spawn, spawner},
    handle::Owner,
    hooks::{Hooks, Job},
    tls::Tls,
};

/// A server, with what must happen when it starts and stops.
#[must_use = "nothing runs until `serve` is awaited"]
pub struct Lifecycle {
    pub(crate) options: LifecycleOptions,
    pub(crate) owner: Owner,
    pub(crate) hooks: Hooks,
    pub(crate) listener: Option<std::net::TcpListener>,
    pub(crate) admin: Option<Spawn>,
    pub(crate) tls: Option<Tls>,
    pub(crate) handles_signals: bool,
}

fn job(name: impl Into<String>, work: impl Future<Output = TaskResult> + Send + 'static) -> Job {
    Job { name: name.into(), work: Box::pin(work) }
}

impl Lifecycle {
    /// Checks `options`.
    pub fn new(options: LifecycleOptions) -> Result<Self, SettingError> {
        options.check()?;
        let (owner, tls) = (Owner(Handle::new(&options.server)), options.tls.load()?);
        Ok(Self { options, owner, hooks: Hooks::default(), listener: None, admin: None, tls, handles_signals: true })
    }

    /// A handle for reading the address and the phase, and for stopping from code.
    pub fn handle(&self) -> Handle {
        self.owner.0.clone()
    }

    /// Adds a start hook. They run one after another, in the order they were added.
    pub fn on_start(
        mut self,
        name: impl Into<String>,
        hook: impl Future<Output = TaskResult> + Send + 'static,
    ) -> Self {
        self.hooks.start.push(job(name, hook));
        self
    }

    /// Adds a stop hook. They run after the drain, in reverse order, even if the start failed.
    pub fn on_stop(mut self, name: impl Into<String>, hook: impl Future<Output = TaskResult> + Send + 'static) -> Self {
        self.hooks.stop.push(job(name, hook));
        self
    }

    /// Adds a background task. It starts after the start hooks, and is dropped after the drain.
    /// If it fails or panics, the service stops.
    pub fn task(self, name: impl Into<String>, task: impl Future<Output = TaskResult> + Send + 'static) -> Self {
        self.graceful_task(name, async |end| end.run_until_cancelled(task).await.unwrap_or(Ok(())))
    }

    /// Adds a [`task`](Self::task) that is not dropped: its token fires after the drain, and the stop waits for it to end.
    pub fn graceful_task<F>(
        mut self,
        name: impl Into<String>,
        task: impl FnOnce(CancellationToken) -> F + Send + 'static,
    ) -> Self
    where
        F: Future<Output = TaskResult> + Send + 'static,
    {
        let end = self.hooks.end_tasks.child_token();
        self.hooks.background.push(job(name, async move { task(end).await }));
        self
    }

    /// Serves on `listener`, in place of `host` and `port`.
    pub fn listener(mut self, listener: std::net::TcpListener) -> Self {
        self.listener = Some(listener);
        self
    }

    /// Sets what `admin_port` serves. With no such port, it is not used.
    pub fn admin(mut self, service: impl Servable<ClientBody>) -> Self {
        self.admin = Some(spawner(service, &self.options.server));
        self
    }

    /// Leaves SIGTERM and SIGINT alone, as a server within a test or a larger program should.
    pub fn without_signals(mut self) -> Self {
        self.handles_signals = false;
        self
    }

    /// Serves `app` behind the [limits](LimitsLayer) until it is told to stop.
    // Not `async`, since a future that is generic over the app would repeat a compiler error about it three times.
    pub fn serve<S: Servable<RequestBody>>(self, app: S) -> BoxFuture<Exit> {
        let limited = self.limits().for_app::<S::Body>().layer(app);
        self.serve_stack(limited)
    }

    /// The limits for [`serve_stack`](Self::serve_stack). They also refuse requests after a failed start.
    pub fn limits(&self) -> LimitsLayer {
        LimitsLayer::checked(self.options.server.clone(), self.handle().0.has_start_failed.clone())
    }

    /// Serves a stack that has the [`limits`](Self::limits) somewhere inside, so that probes can stand outside them.
    pub fn serve_stack(self, stack: impl Servable<ClientBody>) -> BoxFuture<Exit> {
        let spawn = spawner(stack, &self.options.server);
        Box::pin(self.run_with(Some(spawn)))
    }

    /// Runs the hooks and tasks with no app, as a worker does, until it is told to stop. It listens only on an admin port.
    pub async fn run(self) -> Exit {
        self.run_with(None).await
    }
}

impl fmt::Debug for Lifecycle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lifecycle").field("options", &self.options).field("hooks", &self.hooks).finish_non_exhaustive()
    }
}
