//! Load shedding, the body's limit and timeout, and the request's timeout.

mod body;
mod future;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    task::{Context, Poll},
    time::Duration,
};

pub use body::LimitedBody;
pub use future::ResponseFuture;
use http::{Request, Response, StatusCode};
use http_body::Body;
use layer_core::{
    Refusal, ReplyBody, ReplyFuture, SettingError, grpc,
    observe::{ObservedBody, ObservedFuture, Observer, Outcome, Watch},
    release,
};
use tower_layer::Layer;
use tower_service::Service;

use crate::{
    ServerOptions,
    connection::{MayBeSilent, OverCapacity},
};

const fn refusal(status: StatusCode, code: &'static str, message: &'static str) -> Refusal {
    Refusal::new("limits", status, code, message)
}

const START_FAILED: Refusal = refusal(StatusCode::SERVICE_UNAVAILABLE, "start_failed", "The service failed to start");
const OVERLOADED: Refusal = refusal(StatusCode::SERVICE_UNAVAILABLE, "overloaded", "The service is too busy")
    .retry_after(Duration::from_secs(1));
const TOO_LARGE: Refusal =
    refusal(StatusCode::PAYLOAD_TOO_LARGE, "body_too_large", "The request body is over the size limit");
const STALLED: Refusal = refusal(StatusCode::REQUEST_TIMEOUT, "body_timeout", "The request body stopped arriving");
const TOO_SLOW: Refusal =
    refusal(StatusCode::GATEWAY_TIMEOUT, "request_timeout", "The service took too long to answer");

/// Applies the limits of [`ServerOptions`] that concern single requests.
///
/// Whatever a handler makes of a body that was cut off, the client gets 413 or 408.
#[derive(Clone, Debug)]
pub struct LimitsLayer(Arc<Limits>);

#[derive(Clone, Debug)]
struct Limits {
    options: ServerOptions,
    in_flight: Arc<AtomicUsize>,
    has_start_failed: Arc<AtomicBool>,
}

impl Default for LimitsLayer {
    fn default() -> Self {
        Self::new(ServerOptions::default()).expect("the default options are valid")
    }
}

impl LimitsLayer {
    /// Checks `options` and makes the layer.
    pub fn new(options: ServerOptions) -> Result<Self, SettingError> {
        options.check().map(|()| Self::checked(options, Arc::default()))
    }

    pub(crate) fn checked(options: ServerOptions, has_start_failed: Arc<AtomicBool>) -> Self {
        Self(Arc::new(Limits { options, in_flight: Arc::default(), has_start_failed }))
    }

    /// These limits for an app whose response body is `ResBody`. If that is tonic's, and no
    /// `streaming_paths` are set, every path is one.
    #[must_use]
    pub fn for_app<ResBody>(&self) -> Self {
        let mut limits = self.clone();
        // By name, so that no user needs a feature, or our version of tonic, for their streams to outlive `bodyTimeout`.
        if self.0.options.streaming_paths.is_empty() && std::any::type_name::<ResBody>().starts_with("tonic::") {
            Arc::make_mut(&mut limits.0).options.streaming_paths.push("/".into());
        }
        limits
    }

    /// These limits with another `max_body_bytes`, for some routes. Both count toward one `max_in_flight`.
    #[must_use]
    pub fn with_max_body_bytes(&self, bytes: u64) -> Self {
        let mut limits = self.clone();
        Arc::make_mut(&mut limits.0).options.max_body_bytes = bytes;
        limits
    }

    /// How many requests count toward `max_in_flight` now. Without that limit, none are counted.
    pub fn in_flight(&self) -> usize {
        self.0.in_flight.load(Relaxed)
    }

    #[inline]
    fn admit<B: Body>(&self, request: &Request<B>, is_limited: bool) -> Result<Watch<Slot>, &'static Refusal> {
        let Limits { options, in_flight, has_start_failed } = &*self.0;
        if has_start_failed.load(Relaxed) {
            return Err(&START_FAILED);
        }
        if request.extensions().get::<OverCapacity>().is_some() {
            return Err(&OVERLOADED);
        }
        if is_limited && request.body().size_hint().lower() > options.max_body_bytes {
            return Err(&TOO_LARGE);
        }
        let Some(max) = options.max_in_flight else { return Ok(Watch::off()) };
        in_flight.try_update(Relaxed, Relaxed, |open| (open < max).then_some(open + 1)).map_err(|_| &OVERLOADED)?;
        Ok(Watch::new(Slot(self.0.clone()), request))
    }
}

impl<S> Layer<S> for LimitsLayer {
    type Service = LimitsService<S>;

    fn layer(&self, inner: S) -> LimitsService<S> {
        LimitsService { inner, limits: self.clone() }
    }
}

/// One of the `max_in_flight` places, held until the response's body ends.
#[derive(Debug)]
pub struct Slot(Arc<Limits>);

impl Observer for Slot {
    fn on_end(self, _: &Outcome) {
        self.0.in_flight.fetch_sub(1, Relaxed);
    }
}

/// The service of a [`LimitsLayer`].
#[derive(Clone, Debug)]
pub struct LimitsService<S> {
    inner: S,
    limits: LimitsLayer,
}

impl<S, B, ResBody> Service<Request<B>> for LimitsService<S>
where
    S: Service<Request<LimitedBody<B>>, Response = Response<ResBody>> + Clone,
    B: Body,
    ResBody: Body,
{
    type Response = Response<ReplyBody<ObservedBody<ResBody, Slot>>>;
    type Error = S::Error;
    type Future = ResponseFuture<ObservedFuture<S::Future, Slot>>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    #[inline]
    fn call(&mut self, request: Request<B>) -> Self::Future {
        let options = &self.limits.0.options;
        let is_limited = !request.body().is_end_stream()
            && !layer_core::prefixes::cover(&options.streaming_paths, request.uri().path());
        let watch = match self.limits.admit(&request, is_limited) {
            Ok(watch) => watch,
            Err(refusal) => {
                release(&mut self.inner);
                return ResponseFuture::new(ReplyFuture::now(refusal.reply(grpc::is_grpc(request.headers()))), None);
            }
        };
        #[cfg(feature = "axum")]
        let request = for_axum(request, options);
        if !is_limited && let Some(MayBeSilent(flag)) = request.extensions().get() {
            flag.store(true, Relaxed);
        }
        let breach = is_limited.then(Arc::default);
        let guard = (is_limited || options.request_timeout.is_some())
            .then(|| future::Guard::new(breach.clone(), options.request_timeout, grpc::is_grpc(request.headers())));
        let request = request.map(|body| LimitedBody::new(body, breach, options));
        ResponseFuture::new(ReplyFuture::inner(watch.follow(self.inner.call(request))), guard)
    }
}

#[cfg(feature = "axum")]
#[inline]
fn for_axum<B: Body>(mut request: Request<B>, options: &ServerOptions) -> Request<B> {
    use axum::extract::{ConnectInfo, DefaultBodyLimit};

    // Also on streaming paths: extractors that buffer must stay bounded.
    if !request.body().is_end_stream() {
        DefaultBodyLimit::max(options.max_body_bytes.try_into().unwrap_or(usize::MAX)).apply(&mut request);
    }
    if let Some(addr) = layer_core::Peer::of(request.extensions()).and_then(|peer| peer.addr()) {
        request.extensions_mut().get_or_insert(ConnectInfo(addr));
    }
    request
}
