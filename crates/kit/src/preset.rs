//! The preset under another server.

use std::{
    convert::Infallible,
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use http::Response;
use layer_core::{BoxError, Phase};
use lifecycle::{CancellationToken, Drain, DrainService, LifecycleOptions, LimitsLayer};
use log_output::FlushGuard;
use pin_project_lite::pin_project;
use tokio::time::{sleep, timeout};
use tower::{Layer, Service};

use crate::{
    App, Body, Kit, Request,
    app::{ErasedApp, erase_body},
    stack::{Layers, Stack},
    wiring::Phases,
};

/// The whole preset as one layer, from [`Kit::into_layer`].
///
/// ```no_run
/// use std::net::SocketAddr;
///
/// use axum::{Router, routing::get};
/// use tower::Layer;
///
/// # async fn run() -> Result<(), Box<dyn std::error::Error>> {
/// let preset = kit::Kit::new(kit::package!()).into_layer()?;
/// let app = Router::new().fallback_service(preset.layer(Router::new().route("/", get(|| async { "hi" }))));
///
/// let listener = tokio::net::TcpListener::bind("127.0.0.1:8080").await?;
/// axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>())
///     .with_graceful_shutdown(async move {
///         let _ = tokio::signal::ctrl_c().await;
///         preset.drain().await;
///     })
///     .await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct PresetLayer(Arc<Preset>);

#[derive(Debug)]
struct Preset {
    layers: Layers,
    limits: LimitsLayer,
    drain: Drain,
    phases: Arc<Phases>,
    shutdown: CancellationToken,
    options: LifecycleOptions,
    _logs: Option<FlushGuard>,
}

impl PresetLayer {
    pub(crate) fn new(kit: Kit) -> Self {
        kit.phases.enter(Phase::Ready);
        Self(Arc::new(Preset {
            phases: kit.phases,
            _logs: kit.logs,
            limits: kit.parts.lifecycle.limits(),
            layers: kit.parts.layers,
            drain: Drain::default(),
            shutdown: kit.shutdown,
            options: kit.parts.settings.lifecycle,
        }))
    }

    /// Turns `/ready` to `draining`, waits `shutdownDelay`, fires the shutdown token, and waits up to
    /// `drainTimeout` for open requests. Stop the server after that.
    pub async fn drain(&self) {
        let Preset { drain, phases, shutdown, options, .. } = &*self.0;
        phases.enter(Phase::Draining);
        drain.start();
        sleep(options.shutdown_delay).await;
        shutdown.cancel();
        let _ = timeout(options.drain_timeout, drain.finished()).await;
    }
}

impl<S: App> Layer<S> for PresetLayer {
    type Service = PresetService;

    fn layer(&self, app: S) -> PresetService {
        let limits = self.0.limits.for_app::<S::Body>();
        PresetService {
            stack: self.0.drain.layer().layer(self.0.layers.around(&limits, ErasedApp::new(app))),
            _preset: self.clone(),
        }
    }
}

/// An app behind the preset. It is always ready, and never fails.
#[derive(Clone)]
pub struct PresetService {
    stack: DrainService<Stack>,
    /// Keeps the logs batched while it serves.
    _preset: PresetLayer,
}

impl fmt::Debug for PresetService {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PresetService").finish_non_exhaustive()
    }
}

impl PresetService {
    /// Not generic, so that the stack is compiled once, in this crate.
    fn start(&mut self, request: Request) -> ResponseFuture {
        ResponseFuture { inner: self.stack.call(request) }
    }
}

impl<B> Service<http::Request<B>> for PresetService
where
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<B>) -> ResponseFuture {
        self.start(request.map(erase_body))
    }
}

pin_project! {
    /// The future of a [`PresetService`].
    pub struct ResponseFuture {
        #[pin]
        inner: <DrainService<Stack> as Service<Request>>::Future,
    }
}

impl fmt::Debug for ResponseFuture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}

impl Future for ResponseFuture {
    type Output = Result<Response<Body>, Infallible>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.project().inner.poll(cx).map_ok(|response| response.map(Body::new))
    }
}
