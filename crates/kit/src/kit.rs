use std::sync::Arc;

use axum::Router;
use delay_gate::Gate;
use http::request::Parts as Head;
use layer_core::{BoxFuture, BuiltinRoute, RequestId, SettingError, task::TaskResult};
use layered_config::{Live, LiveConfig};
use lifecycle::{CancellationToken, Exit, Handle, Lifecycle, LimitsLayer};
use log_output::FlushGuard;
use metrics_route::Metrics;
use probes::{Check, Probes};
use req_scope::ScopeLayer;
use serde::de::DeserializeOwned;
use tokio::task::JoinSet;

use crate::{
    App, KitBuilder, Package, PresetLayer,
    app::ErasedApp,
    builder::Inspection,
    gateway::Gateway,
    parts::Parts,
    settings::refuse_leftovers,
    stack::{Layers, no_docs},
    wiring::{self, Phases},
};

/// The preset, with its config loaded, ready to [`serve`](Self::serve) an app.
///
/// Nothing here panics or exits. A mistake in the config or the set-up is kept, and comes back as
/// the [`Exit`] of `serve`, or of the first method that reads config.
#[derive(Debug)]
#[must_use = "nothing runs until `serve` is awaited"]
pub struct Kit {
    /// After a failure, the parts are defaults that never run.
    pub(crate) live: Result<LiveConfig, Exit>,
    pub(crate) parts: Parts,
    pub(crate) phases: Arc<Phases>,
    pub(crate) shutdown: CancellationToken,
    /// Whether a hook or task was added, which only `serve` would run.
    pub(crate) has_jobs: bool,
    /// What the command line wants in place of serving.
    pub(crate) inspection: Option<Inspection>,
    #[cfg(feature = "api-docs")]
    pub(crate) docs: crate::docs::Docs,
    #[cfg(feature = "events")]
    pub(crate) bus: std::sync::OnceLock<Result<event_dispatch::Bus, Exit>>,
    /// Last, so that it flushes whatever the other fields log as they drop.
    pub(crate) logs: Option<FlushGuard>,
}

impl Kit {
    /// Loads config from `./config` and the environment, and sets up logging.
    pub fn new(package: Package) -> Self {
        Self::builder(package).build()
    }

    /// Like [`new`](Self::new), with a say in what happens first: config sources, the command line, log filters.
    pub fn builder(package: Package) -> KitBuilder {
        KitBuilder::new(package)
    }

    /// Reads a section of the config, such as `db`, into your type.
    pub fn section<T: DeserializeOwned + 'static>(&self, key: &str) -> Result<T, Exit> {
        self.config()?.current().get(key).map_err(Exit::bad_config)
    }

    /// Reads a section, and follows it as its files change.
    pub fn subscribe<T: DeserializeOwned + Send + Sync + 'static>(&self, key: &str) -> Result<Live<T>, Exit> {
        self.config()?.subscribe(key).map_err(Exit::bad_config)
    }

    /// The whole config, its mode, and the layer that hands it to handlers.
    pub fn config(&self) -> Result<&LiveConfig, Exit> {
        self.live.as_ref().map_err(Exit::clone)
    }

    /// The registry, for your own counters, gauges and histograms.
    pub fn metrics(&self) -> &Metrics {
        &self.parts.metrics
    }

    /// The health monitor, to watch readiness or to mount a probe elsewhere.
    pub fn probes(&self) -> &Probes {
        &self.parts.probes
    }

    /// The gate, for tasks that app requests must wait for, now or later. Its first tasks start after the start hooks.
    pub fn gate(&self) -> &Gate {
        &self.parts.gate
    }

    /// The connection that `redis.url` names, if it is set.
    #[cfg(feature = "redis")]
    pub fn redis(&self) -> Result<Option<&crate::Redis>, Exit> {
        self.config().map(|_| self.parts.redis.as_ref())
    }

    /// A handle for reading the address and the phase, and for stopping from code.
    pub fn handle(&self) -> Handle {
        self.parts.lifecycle.handle()
    }

    /// A token that fires when the listener closes. Give it to streams and sockets, so that they can end politely.
    pub fn shutdown_token(&self) -> CancellationToken {
        self.shutdown.child_token()
    }

    /// Adds a health check.
    pub fn check(mut self, name: impl Into<String>, check: Check) -> Self {
        if let Err(error) = self.parts.probes.add(name, check) {
            self.live = self.live.and(Err(error.into()));
        }
        self
    }

    /// Adds a start hook. App requests wait, and `/ready` says `starting`, until all have run, in order.
    pub fn on_start(self, name: impl Into<String>, hook: impl Future<Output = TaskResult> + Send + 'static) -> Self {
        self.with_job(|lifecycle| lifecycle.on_start(name, hook))
    }

    /// Adds a stop hook. They run after the drain, in reverse order, even if the start failed.
    pub fn on_stop(self, name: impl Into<String>, hook: impl Future<Output = TaskResult> + Send + 'static) -> Self {
        self.with_job(|lifecycle| lifecycle.on_stop(name, hook))
    }

    /// Adds a background task. It starts after the start hooks and is dropped after the drain. If it fails, the service stops.
    pub fn task(self, name: impl Into<String>, task: impl Future<Output = TaskResult> + Send + 'static) -> Self {
        self.with_job(|lifecycle| lifecycle.task(name, task))
    }

    /// Adds a [`task`](Self::task) that is not dropped: its token fires after the drain, and the stop waits for it to end.
    pub fn graceful_task<F>(
        self,
        name: impl Into<String>,
        task: impl FnOnce(CancellationToken) -> F + Send + 'static,
    ) -> Self
    where
        F: Future<Output = TaskResult> + Send + 'static,
    {
        self.with_job(|lifecycle| lifecycle.graceful_task(name, task))
    }

    /// Gives each app request a clone of `value` in its extensions.
    pub fn shared<T: Clone + Send + Sync + 'static>(mut self, value: T) -> Self {
        self.parts.layers.scope = self.parts.layers.scope.shared(value);
        self
    }

    /// Gives each app request what `build` makes of its head and its id, in its extensions.
    pub fn per_request<T: Clone + Send + Sync + 'static>(
        mut self,
        build: impl Fn(&Head, Option<&RequestId>) -> T + Send + Sync + 'static,
    ) -> Self {
        self.parts.layers.scope = self.parts.layers.scope.per_request(build);
        self
    }

    /// Makes new request ids with `generate`.
    pub fn request_ids_with(mut self, generate: impl Fn() -> String + Send + Sync + 'static) -> Self {
        self.parts.layers.request_id = self.parts.layers.request_id.generate_with(generate);
        self
    }

    /// Replaces the gate's 503 for a request that reaches one of its limits.
    pub fn gate_refusals_with<B: Into<bytes::Bytes>>(
        mut self,
        reply: impl Fn(delay_gate::Limit) -> http::Response<B> + Send + Sync + 'static,
    ) -> Self {
        self.parts.layers.gate = self.parts.layers.gate.refuse_with(reply);
        self
    }

    /// Serves on `listener`, in place of `host` and `port`.
    pub fn listener(self, listener: std::net::TcpListener) -> Self {
        self.with_job(|lifecycle| lifecycle.listener(listener))
    }

    /// Leaves SIGTERM and SIGINT alone, as a service within a test or a larger program should.
    pub fn without_signals(mut self) -> Self {
        self.parts.lifecycle = self.parts.lifecycle.without_signals();
        self
    }

    fn with_job(mut self, add: impl FnOnce(Lifecycle) -> Lifecycle) -> Self {
        self.parts.lifecycle = add(self.parts.lifecycle);
        self.has_jobs = true;
        self
    }

    /// Serves `app` behind the preset until it is told to stop.
    // Not `async`, for the same reason as `Lifecycle::serve`.
    pub fn serve<S: App>(self, app: S) -> BoxFuture<Exit> {
        let limits = self.parts.lifecycle.limits().for_app::<S::Body>();
        let running = self.run_erased(Some((limits, ErasedApp::new(app))));
        Box::pin(async { running.await.into() })
    }

    /// Runs the hooks and tasks with no app, as a worker does, until it is told to stop. It listens only on an admin port.
    pub async fn run(self) -> Exit {
        self.run_erased(None).await.into()
    }

    /// Boxed, so that the server is compiled once, in this crate.
    fn run_erased(mut self, app: Option<(LimitsLayer, ErasedApp)>) -> BoxFuture<Result<Exit, Exit>> {
        Box::pin(async move {
            let live = self.finish_config(app.is_some())?;
            wiring::connect_server(&self.parts, &live);
            let Parts { mut lifecycle, layers, admin_routes, settings, gate, .. } = self.parts;
            if let Some(routes) = admin_routes {
                // With no app behind it, the admin port has nothing to hold, shed or provide.
                let admin = Layers {
                    routes,
                    gateway: Gateway::off(),
                    docs: no_docs(),
                    gate: Gate::default().layer(),
                    scope: ScopeLayer::default(),
                    ..layers.clone()
                };
                let limits = LimitsLayer::new(settings.lifecycle.server)?;
                lifecycle = lifecycle.admin(admin.around(&limits, ErasedApp::of_router(Router::new())));
            }
            let mut chores = JoinSet::from_iter([live.watch()]);
            chores.spawn(wiring::close_gate_before_the_cut(
                gate.clone(),
                self.shutdown,
                settings.lifecycle.drain_timeout,
            ));
            // Added last, so it runs first: no gate task outlives what the other hooks close.
            let lifecycle = lifecycle.on_stop("close the gate", async move {
                gate.close();
                Ok(())
            });
            let exit = match app {
                Some((limits, app)) => lifecycle.serve_stack(layers.around(&limits, app)).await,
                None => lifecycle.run().await,
            };
            #[cfg(feature = "events")]
            drop(self.bus);
            drop((chores, self.logs));
            Ok(exit)
        })
    }

    /// The preset as a plain layer, for another server. Call it inside a tokio runtime.
    ///
    /// That server listens and handles signals, so hooks, tasks, `adminPort` and `shutdownOnChange` are errors here, and a
    /// failed gate task stops nothing. The logs are flushed when the layer and its services have been dropped.
    pub fn into_layer(mut self) -> Result<PresetLayer, Exit> {
        let live = self.finish_config(true)?;
        let unfit = [
            ("adminPort", self.parts.admin_routes.is_some()),
            ("shutdownOnChange", self.parts.settings.change.shutdown_on_change),
        ];
        if let Some((key, _)) = unfit.into_iter().find(|(_, is_set)| *is_set) {
            let error = SettingError::new(key, "this program runs under a server that cannot honour it; leave it out");
            return Err(Exit::bad_config(live.current().explain(&error)));
        }
        if self.has_jobs {
            return Err(Exit::bad_config(
                "hooks, tasks and a listener need `Kit::serve`; `into_layer` would never use them",
            ));
        }
        let runtime = tokio::runtime::Handle::try_current().map_err(Exit::bad_config)?;
        runtime.spawn(self.shutdown_token().run_until_cancelled_owned(live.watch()));
        Ok(PresetLayer::new(self))
    }

    /// The app has read what it wants, so whatever is left over can be judged.
    fn finish_config(&mut self, serves: bool) -> Result<LiveConfig, Exit> {
        let live = self.config()?.clone();
        let config = live.current();
        refuse_leftovers(&config).map_err(Exit::bad_config)?;
        #[cfg(not(feature = "api-docs"))]
        let docs = None::<String>;
        #[cfg(feature = "api-docs")]
        let docs = self.docs.install(&mut self.parts, &config).map_err(|error| match error.setting() {
            // The fault is in what the program gave, so no config source is to blame.
            "http.openapi" => Exit::bad_config(format!("`Kit::openapi`: {}", error.problem())),
            _ => Exit::bad_config(config.explain(&error)),
        })?;
        let mut warnings = config.warnings();
        warnings.extend(self.parts.settings.idle_setting().map(|idle| config.explain(&idle)));
        if let Some(inspection) = self.inspection {
            return Err(inspection.report(&config, &warnings));
        }
        warnings.iter().for_each(|warning| tracing::warn!("config: {warning}"));
        wiring::connect_config(&self.parts, &live);
        let list = |routes: &[BuiltinRoute]| routes.iter().map(BuiltinRoute::path).collect::<Vec<_>>().join(" ");
        let paths = serves.then(|| list(self.parts.layers.routes.routes()));
        let admin_paths = self.parts.admin_routes.as_ref().map(|admin| list(admin.routes()));
        tracing::info!(mode = %config.mode(), paths, adminPaths = admin_paths, "starting");
        docs.inspect(|paths| tracing::info!(paths, "serving the API docs"));
        Ok(live)
    }
}
