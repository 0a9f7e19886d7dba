//! The order of a start and a stop.

use std::{
    future::pending,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use layer_core::{Phase, settings::socket_path};
use tokio::{
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{
    Exit, Handle, Lifecycle,
    accept::Acceptor,
    connection::{Connections, Spawn},
    listener::Listener,
    signals::Signals,
    tls::Tls,
};

/// A listener at work. Dropping it ends everything that it started.
struct Server {
    connections: Arc<Connections>,
    close: CancellationToken,
    accepting: JoinSet<()>,
    _sweeping: JoinSet<()>,
}

impl Server {
    fn start(listener: Listener, tls: Option<Tls>, connections: Arc<Connections>, spawn: Spawn) -> Self {
        let close = CancellationToken::new();
        Self {
            accepting: JoinSet::from_iter(
                [Acceptor::new(listener, tls, connections.clone(), spawn).run(close.clone())],
            ),
            _sweeping: JoinSet::from_iter([connections.clone().sweep()]),
            connections,
            close,
        }
    }

    /// Closes the listener, and waits for the last connection.
    async fn drain(&mut self) {
        self.close.cancel();
        self.connections.start_closing();
        self.accepting.join_next().await;
        self.connections.fewer_than(1).await;
    }

    /// Closes whatever is left, and returns how many connections that was.
    async fn cut(mut self) -> usize {
        /// Time for the cut requests to be dropped, and so logged and counted.
        const UNWIND: Duration = Duration::from_millis(200);
        self.accepting.shutdown().await;
        let open = self.connections.open();
        self.connections.cut();
        let _ = timeout(UNWIND, self.connections.fewer_than(1)).await;
        open
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.connections.cut();
    }
}

impl Lifecycle {
    pub(crate) async fn run_with(self, spawn: Option<Spawn>) -> Exit {
        let (handle, hurry) = (self.handle(), CancellationToken::new());
        let signals = self.handles_signals.then(Signals::install).transpose().unwrap_or_else(|error| {
            handle.stop_with(Exit::failure(format!("cannot handle signals: {error}")));
            None
        });
        tokio::select! {
            () = self.live(spawn, &hurry) => {}
            () = obey(signals, &handle, &hurry) => handle.stop_with(Exit::failure("stopped at once by a third signal")),
        }
        handle.exit()
    }

    async fn live(mut self, spawn: Option<Spawn>, hurry: &CancellationToken) {
        let handle = self.handle();
        let [main, admin] = self.listen(spawn).await.unwrap_or_else(|exit| {
            handle.stop_with(exit);
            handle.0.addrs.send_replace(Some([None, None]));
            [None, None]
        });

        self.hooks.start(&self.options, &handle).await;
        if handle.phase() == Phase::Ready {
            tracing::info!("ready");
        }
        handle.0.stop_requested.cancelled().await;

        if let Some(main) = main {
            admin.iter().for_each(|admin| admin.connections.start_draining());
            self.drain(main, hurry).await;
        }
        handle.0.listener_closed.cancel();
        self.hooks.stop(self.options.shutdown_timeout, &handle).await;
        if let Some(mut admin) = admin {
            const LAST_SCRAPE: Duration = Duration::from_secs(1);
            hurry.run_until_cancelled(timeout(LAST_SCRAPE, admin.drain())).await;
        }
    }

    /// The main server, unless this is a worker, and the admin server, if it has a port.
    async fn listen(&mut self, spawn: Option<Spawn>) -> Result<[Option<Server>; 2], Exit> {
        const MAX_ADMIN_CONNECTIONS: usize = 256;
        let (options, shared) = (&self.options, &self.owner.0.0);
        let main = match (spawn.is_some(), self.listener.take()) {
            (false, _) => None,
            (_, Some(listener)) => Some(Listener::adopt(listener)),
            (_, None) => Some(Listener::bind(options.host.as_deref(), options.port, "port").await),
        };
        let main = main.transpose().map_err(Exit::failure)?;
        let admin = match (options.admin_port, self.admin.take()) {
            (None, _) => None,
            (Some(_), None) => {
                return Err(Exit::bad_config(
                    "`adminPort` is set, but this program has no admin service; leave it out",
                ));
            }
            (Some(port), Some(spawn)) => {
                // A service that only this host can reach gets an admin port like it.
                let host = options.host.as_deref().map(|host| socket_path(host).map_or(host, |_| "127.0.0.1"));
                Some((Listener::bind(host, port, "adminPort").await.map_err(Exit::failure)?, spawn))
            }
        };

        let admin_listener = admin.as_ref().map(|(listener, _)| listener);
        if main.is_some() || admin.is_some() {
            let url = main.as_ref().map(|main| main.url(self.tls.is_some()));
            tracing::info!(url, adminUrl = admin_listener.map(|admin| admin.url(false)), "listening");
        }
        shared.addrs.send_replace(Some([main.as_ref(), admin_listener].map(|listener| listener?.addr())));
        let admin_capacity = (shared.connections.capacity() / 4).clamp(8, MAX_ADMIN_CONNECTIONS);
        let admin = admin.map(|(listener, spawn)| {
            Server::start(listener, None, Connections::new(&options.server, admin_capacity), spawn)
        });
        let start = |(listener, spawn)| Server::start(listener, self.tls.take(), shared.connections.clone(), spawn);
        Ok([main.zip(spawn).map(start), admin])
    }

    fn drain<'a>(&self, mut server: Server, hurry: &'a CancellationToken) -> impl Future<Output = ()> + use<'a> {
        let (handle, drain_timeout) = (self.handle(), self.options.drain_timeout);
        // After a failed start, no balancer sends anything here.
        let delay = if handle.0.has_start_failed.load(Relaxed) { Duration::ZERO } else { self.options.shutdown_delay };
        async move {
            tracing::info!(delayMs = delay.as_millis(), "draining");
            let graceful = async {
                sleep(delay).await;
                handle.0.listener_closed.cancel();
                timeout(drain_timeout, server.drain()).await
            };
            hurry.run_until_cancelled(graceful).await;
            match server.cut().await {
                0 => {}
                connections => tracing::warn!(connections, "cut the connections that were still open"),
            }
        }
    }
}

/// Returns at the third signal.
async fn obey(signals: Option<Signals>, handle: &Handle, hurry: &CancellationToken) {
    let Some(mut signals) = signals else { return pending().await };
    let signal = signals.next().await;
    handle.stop();
    tracing::info!(signal, "stopping; a second signal cuts open requests");
    signals.next().await;
    hurry.cancel();
    signals.next().await;
    #[cfg(unix)]
    crate::signals::default_action::apply_soon();
}
