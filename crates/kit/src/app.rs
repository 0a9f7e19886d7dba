//! The one place where the app's type is erased.

use std::{
    any::Any,
    convert::Infallible,
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

use axum::{Router, routing::future::RouteFuture};
use bytes::Bytes;
use err_envelope::HttpError;
use http::Response;
use layer_core::{AlwaysReady, BoxError, BoxFuture};
use metrics_route::RouteLabelLayer;
use parking_lot::Mutex;
use pin_project_lite::pin_project;
use tower::{Service, service_fn, util::BoxCloneService};

use crate::{Body, Request};

/// What the preset can stand in front of: an axum `Router`, tonic's routes, or any other tower service of [`Request`]s.
///
/// Its errors, an [`HttpError`] or any other, become error responses.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an app that `kit` can serve",
    note = "it must be a `Clone + Send` tower service from `kit::Request` to `http::Response`; a `Router` needs `with_state` first, and no `into_make_service`"
)]
pub trait App:
    Service<Request, Response = Response<Self::Body>, Error: Into<HttpError> + Send + 'static, Future: Send + 'static>
    + Clone
    + Send
    + 'static
{
    /// The body of its responses.
    type Body: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static;
}

#[diagnostic::do_not_recommend]
impl<S, B> App for S
where
    S: Service<Request, Response = Response<B>, Error: Into<HttpError> + Send + 'static, Future: Send + 'static>,
    S: Clone + Send + 'static,
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Body = B;
}

type Reply = Result<Response<Body>, Infallible>;

/// Always ready, so that a saturated app never blocks a probe.
pub(crate) enum ErasedApp {
    /// A router is a box already.
    Router(Router),
    /// The lock is taken only to clone; it makes the preset `Sync` around an app that is not.
    Other(Mutex<BoxCloneService<Request, Response<Body>, Infallible>>),
    #[cfg(feature = "gateway")]
    Proxy(prefix_proxy::Proxy),
}

impl ErasedApp {
    pub(crate) fn new<S: App>(app: S) -> Self {
        if let Some(router) = (&app as &dyn Any).downcast_ref::<Router>() {
            return Self::of_router(router.clone());
        }
        let answer = |result: Result<Response<S::Body>, S::Error>| -> Reply {
            Ok(result.map_or_else(|error| error.into().into_http(), |response| response.map(Body::new)))
        };
        let mut app = AlwaysReady::new(app);
        let infallible = service_fn(move |request| {
            let response = app.call(request);
            async move { answer(response.await) }
        });
        Self::Other(Mutex::new(BoxCloneService::new(infallible)))
    }

    pub(crate) fn of_router(router: Router) -> Self {
        // `with_state` turns handlers into routes now, and not once per request.
        Self::Router(router.layer(RouteLabelLayer).with_state(()))
    }
}

impl Clone for ErasedApp {
    fn clone(&self) -> Self {
        match self {
            Self::Router(router) => Self::Router(router.clone()),
            Self::Other(service) => Self::Other(Mutex::new(service.lock().clone())),
            #[cfg(feature = "gateway")]
            Self::Proxy(proxy) => Self::Proxy(proxy.clone()),
        }
    }
}

impl fmt::Debug for ErasedApp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("App")
    }
}

/// An empty body needs no box.
#[inline]
pub(crate) fn erase_body(body: impl http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static) -> Body {
    if body.is_end_stream() { Body::empty() } else { Body::new(body) }
}

impl<B> Service<http::Request<B>> for ErasedApp
where
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = AppFuture;

    #[inline]
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    #[inline]
    fn call(&mut self, request: http::Request<B>) -> AppFuture {
        let request = request.map(erase_body);
        match self {
            Self::Router(router) => AppFuture::Router { future: router.call(request) },
            Self::Other(service) => AppFuture::Other { future: service.get_mut().call(request) },
            #[cfg(feature = "gateway")]
            Self::Proxy(proxy) => AppFuture::Proxy { future: proxy.call(request) },
        }
    }
}

pin_project! {
    #[project = AppFutureProjection]
    pub(crate) enum AppFuture {
        Router { #[pin] future: RouteFuture<Infallible> },
        Other { future: BoxFuture<Reply> },
        Proxy { future: crate::gateway::ProxyFuture },
    }
}

impl Future for AppFuture {
    type Output = Reply;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Reply> {
        match self.project() {
            AppFutureProjection::Router { future } => future.poll(cx),
            AppFutureProjection::Other { future } => future.as_mut().poll(cx),
            AppFutureProjection::Proxy { future } => {
                future.as_mut().poll(cx).map_ok(|response| response.map(Body::new))
            }
        }
    }
}
