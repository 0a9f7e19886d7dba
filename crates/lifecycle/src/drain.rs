use std::{
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::*},
    task::{Context, Poll},
};

use http::{Extensions, HeaderMap, HeaderValue, Request, Response, StatusCode, Version, header::CONNECTION};
use http_body::Body;
use layer_core::observe::{ObservedBody, ObservedFuture, Observer, Outcome, Watch};
use layer_core::{Lease, Shared};
use tokio::sync::Notify;
use tower_layer::Layer;
use tower_service::Service;

pub(crate) fn ask_to_close(headers: &mut HeaderMap) {
    let _ = headers.try_insert(CONNECTION, HeaderValue::from_static("close"));
}

/// Draining for a server other than [`Lifecycle`](crate::Lifecycle), which does all this by itself.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() {
/// let drain = lifecycle::Drain::default();
/// let app = axum::Router::<()>::new().layer(drain.layer());
/// // Serve `app`. When the signal comes:
/// drain.start();
/// drain.finished().await;
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Drain(Shared<State>);

impl Default for Drain {
    fn default() -> Self {
        Self(Shared::new(State::default()))
    }
}

#[derive(Debug, Default)]
struct State {
    has_started: AtomicBool,
    in_flight: AtomicUsize,
    changed: Notify,
}

impl Drain {
    /// The layer that counts requests and, once draining, asks HTTP/1 clients to close their connections.
    pub fn layer(&self) -> DrainLayer {
        DrainLayer(self.clone())
    }

    /// Starts draining.
    pub fn start(&self) {
        self.0.has_started.store(true, SeqCst);
        self.0.changed.notify_waiters();
    }

    /// Waits until draining has started.
    pub async fn started(&self) {
        self.until(|_| true).await;
    }

    /// Waits until draining has started and no request is open.
    pub async fn finished(&self) {
        self.until(|in_flight| in_flight == 0).await;
    }

    /// How many requests are open, streams included.
    pub fn in_flight(&self) -> usize {
        self.0.in_flight.load(SeqCst)
    }

    async fn until(&self, is_met: fn(usize) -> bool) {
        loop {
            let changed = self.0.changed.notified();
            if self.0.has_started.load(SeqCst) && is_met(self.in_flight()) {
                return;
            }
            changed.await;
        }
    }
}

/// The layer of a [`Drain`].
#[derive(Clone, Debug)]
pub struct DrainLayer(Drain);

impl<S> Layer<S> for DrainLayer {
    type Service = DrainService<S>;

    fn layer(&self, inner: S) -> DrainService<S> {
        DrainService { inner, drain: self.0.clone() }
    }
}

/// The service of a [`DrainLayer`].
#[derive(Clone, Debug)]
pub struct DrainService<S> {
    inner: S,
    drain: Drain,
}

impl<S, B, ResBody> Service<Request<B>> for DrainService<S>
where
    S: Service<Request<B>, Response = Response<ResBody>>,
    ResBody: Body,
{
    type Response = Response<ObservedBody<ResBody, Counted>>;
    type Error = S::Error;
    type Future = ObservedFuture<S::Future, Counted>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    #[inline]
    fn call(&mut self, request: Request<B>) -> Self::Future {
        self.drain.0.in_flight.fetch_add(1, SeqCst);
        let counted = Counted { state: self.drain.0.lease(), is_http1: request.version() < Version::HTTP_2 };
        Watch::new(counted, &request).follow(self.inner.call(request))
    }
}

/// A request that a [`Drain`] waits for.
#[derive(Debug)]
pub struct Counted {
    state: Lease<State>,
    is_http1: bool,
}

impl Observer for Counted {
    #[inline]
    fn on_head(&mut self, status: StatusCode, headers: &mut HeaderMap, _: &Extensions) {
        if self.is_http1 && status != StatusCode::SWITCHING_PROTOCOLS && self.state.has_started.load(Relaxed) {
            ask_to_close(headers);
        }
    }

    #[inline]
    fn on_end(self, _: &Outcome) {
        if self.state.in_flight.fetch_sub(1, SeqCst) == 1 && self.state.has_started.load(SeqCst) {
            self.state.changed.notify_waiters();
        }
    }
}
