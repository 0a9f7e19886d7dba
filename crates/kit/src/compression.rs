//! tower-http's compression, behind a switch that costs a branch when it is off.

use std::{
    convert::Infallible,
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use http::{HeaderValue, Request, Response, StatusCode, header::VARY};
use http_body_util::Either;
use layer_core::{BoxError, BoxFuture};
use layered_config::Switch;
use pin_project_lite::pin_project;
use serde::{Deserialize, Serialize};
use tower::{Layer, Service};
use tower_http::{CompressionLevel, compression};

use crate::Body;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct CompressionOptions {
    disable: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Compression {
    is_on: bool,
}

impl Compression {
    pub(crate) fn new(Switch(options): Switch<CompressionOptions>) -> Self {
        Self { is_on: options.is_some_and(|options| !options.disable) }
    }
}

impl<S> Layer<S> for Compression {
    type Service = MaybeCompressed<S>;

    fn layer(&self, inner: S) -> MaybeCompressed<S> {
        // Higher levels are for files that are compressed once.
        const LEVEL: CompressionLevel = CompressionLevel::Precise(4);
        MaybeCompressed { inner: compression::Compression::new(inner).quality(LEVEL), is_on: self.is_on }
    }
}

#[derive(Clone)]
pub(crate) struct MaybeCompressed<S> {
    inner: compression::Compression<S>,
    is_on: bool,
}

impl<S, B, ResBody> Service<Request<B>> for MaybeCompressed<S>
where
    S: Service<Request<B>, Response = Response<ResBody>, Error = Infallible, Future: Send + 'static>,
    ResBody: http_body::Body<Data = Bytes, Error: Into<BoxError> + Send> + Send + 'static,
{
    type Response = Response<Either<ResBody, Body>>;
    type Error = Infallible;
    type Future = CompressionFuture<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        self.inner.poll_ready(cx)
    }

    #[inline]
    fn call(&mut self, request: Request<B>) -> Self::Future {
        if !self.is_on {
            return CompressionFuture::Off { future: self.inner.get_mut().call(request) };
        }
        let compressed = self.inner.call(request);
        let future = Box::pin(async {
            let Ok(mut response) = compressed.await;
            // tower-http marks only what it could compress, and a 304 must vary as its 200 does.
            if response.status() == StatusCode::NOT_MODIFIED {
                layer_core::headers::merge(response.headers_mut(), VARY, HeaderValue::from_static("accept-encoding"));
            }
            response.map(Body::new)
        });
        CompressionFuture::On { future }
    }
}

pin_project! {
    #[project = Projection]
    pub(crate) enum CompressionFuture<F> {
        Off { #[pin] future: F },
        On { future: BoxFuture<Response<Body>> },
    }
}

impl<F: Future<Output = Result<Response<B>, Infallible>>, B> Future for CompressionFuture<F> {
    type Output = Result<Response<Either<B, Body>>, Infallible>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        match self.project() {
            Projection::Off { future } => future.poll(cx).map_ok(|response| response.map(Either::Left)),
            Projection::On { future } => future.as_mut().poll(cx).map(|response| Ok(response.map(Either::Right))),
        }
    }
}
