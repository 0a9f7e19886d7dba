use std::{
    cell::{Cell, RefCell},
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use layer_core::{
    ConnectionCounts, Phase,
    task::{Listeners, RunListeners, TaskRun},
};
use parking_lot::ReentrantMutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::{Exit, ServerOptions, connection::Connections};

/// Watches and stops a [`Lifecycle`](crate::Lifecycle) from elsewhere.
#[derive(Clone, Debug)]
pub struct Handle(pub(crate) Arc<Shared>);

#[derive(Debug)]
pub(crate) struct Shared {
    /// Held while listeners hear of a change, so that they hear in order; they may call back in.
    status: ReentrantMutex<Status>,
    pub(crate) has_start_failed: Arc<AtomicBool>,
    pub(crate) stop_requested: CancellationToken,
    pub(crate) listener_closed: CancellationToken,
    /// The main and the admin address; None until it is known whether there are any.
    pub(crate) addrs: watch::Sender<Option<[Option<SocketAddr>; 2]>>,
    pub(crate) connections: Arc<Connections>,
    pub(crate) on_run: RunListeners,
    on_phase: Listeners<dyn Fn(Phase) + Send + Sync>,
}

#[derive(Debug)]
struct Status {
    phase: Cell<Phase>,
    exit: RefCell<Exit>,
}

/// The other half of the descriptors is left for the app's own files and connections.
fn default_capacity() -> usize {
    const MOST: u64 = 20_000;
    #[cfg(unix)]
    let descriptors = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
    #[cfg(not(unix))]
    let descriptors = None::<u64>;
    descriptors.map_or(MOST, |limit| (limit / 2).min(MOST)) as usize
}

impl Handle {
    pub(crate) fn new(options: &ServerOptions) -> Self {
        Self(Arc::new(Shared {
            status: ReentrantMutex::new(Status { phase: Phase::Starting.into(), exit: Exit::CLEAN.into() }),
            has_start_failed: Arc::default(),
            stop_requested: CancellationToken::new(),
            listener_closed: CancellationToken::new(),
            addrs: watch::Sender::new(None),
            connections: Connections::new(options, options.max_connections.unwrap_or_else(default_capacity)),
            on_run: Listeners::default(),
            on_phase: Listeners::default(),
        }))
    }

    /// Starts a graceful stop, as SIGTERM does.
    pub fn stop(&self) {
        self.stop_with(Exit::CLEAN);
    }

    /// Starts a graceful stop that ends with `exit`. If one is under way, `exit` is added to its outcome.
    pub fn stop_with(&self, exit: Exit) {
        self.0.status.lock().exit.borrow_mut().merge(exit);
        self.set_phase(Phase::Draining);
        self.0.connections.start_draining();
        self.0.stop_requested.cancel();
    }

    /// Where the service is in its life.
    pub fn phase(&self) -> Phase {
        self.0.status.lock().phase.get()
    }

    /// Waits for the listener and gives its address. None for a Unix socket, or if it could not listen.
    pub async fn addr(&self) -> Option<SocketAddr> {
        self.addrs().await[0]
    }

    /// Like [`addr`](Self::addr), for the admin listener.
    pub async fn admin_addr(&self) -> Option<SocketAddr> {
        self.addrs().await[1]
    }

    /// A token that fires when the listener closes. Give it to streams and sockets, so that they can end politely.
    pub fn shutdown_token(&self) -> CancellationToken {
        self.0.listener_closed.child_token()
    }

    /// Counts the main listener's connections.
    pub fn connections(&self) -> ConnectionCounts {
        self.0.connections.counts()
    }

    /// Calls `listener` whenever the phase changes.
    pub fn on_phase(&self, listener: impl Fn(Phase) + Send + Sync + 'static) {
        self.0.on_phase.add(Arc::new(listener));
    }

    /// Calls `listener` after each hook and background task.
    pub fn on_run(&self, listener: impl Fn(&TaskRun<'_>) + Send + Sync + 'static) {
        self.0.on_run.add(Arc::new(listener));
    }

    async fn addrs(&self) -> [Option<SocketAddr>; 2] {
        self.0.addrs.subscribe().wait_for(Option::is_some).await.ok().and_then(|addrs| *addrs).unwrap_or_default()
    }

    /// False if the service is draining, which is final.
    pub(crate) fn set_phase(&self, phase: Phase) -> bool {
        let status = self.0.status.lock();
        if status.phase.get() == Phase::Draining {
            return false;
        }
        status.phase.set(phase);
        self.0.has_start_failed.fetch_or(phase == Phase::Failed, Relaxed);
        self.0.on_phase.each(|listener| listener(status.phase.get()));
        true
    }

    pub(crate) fn exit(&self) -> Exit {
        self.0.status.lock().exit.borrow().clone()
    }
}

/// The lifecycle's own handle. When it drops, the others learn that nothing more will happen.
#[derive(Debug)]
pub(crate) struct Owner(pub(crate) Handle);

impl Drop for Owner {
    fn drop(&mut self) {
        let shared = &self.0.0;
        shared.addrs.send_modify(|addrs| _ = addrs.get_or_insert_default());
        // Listeners often hold a handle, or something that does.
        shared.on_phase.clear();
        shared.on_run.clear();
    }
}
