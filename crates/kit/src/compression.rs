//! tower-http's compression, behind a switch that costs a branch when it is off.

use std::{
    convert::Infallible,
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use http::{
    HeaderValue, Request, Response,
    header::{CONTENT_ENCODING, ETAG, VARY},
};
use http_body_util::Either;
use layer_core::{BoxError, BoxFuture, headers};
use layered_config::Switch;
use pin_project_lite::pin_project;
use serde::{Deserialize, Serialize};
use tower::{Layer, Service};
use tower_http::{
    CompressionLevel,
    compression::{self, DefaultPredicate, Predicate},
};

use crate::Body;

const CODINGS: &[&str] = if cfg!(feature = "brotli") { &["gzip", "br"] } else { &["gzip"] };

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
        MaybeCompressed {
            inner: compression::Compression::new(inner).quality(LEVEL).compress_when(WorthCompressing),
            is_on: self.is_on,
        }
    }
}

#[derive(Clone)]
pub(crate) struct MaybeCompressed<S> {
    inner: compression::Compression<S, WorthCompressing>,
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
        // tower-http answers 406 to a client that rules out all it has, after the handler has done its work.
        let future: BoxFuture<_> = if CODINGS.iter().any(|coding| headers::names_encoding(request.headers(), coding)) {
            Box::pin(describe(self.inner.call(request)))
        } else {
            Box::pin(describe(self.inner.get_mut().call(request)))
        };
        CompressionFuture::On { future }
    }
}

/// Every response varies, so that a 304 and a HEAD agree with their GET. A tag cannot be strong for two encodings.
async fn describe<B>(response: impl Future<Output = Result<Response<B>, Infallible>>) -> Response<Body>
where
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    let Ok(mut response) = response.await;
    let headers = response.headers_mut();
    headers::merge(headers, VARY, HeaderValue::from_static("accept-encoding"));
    if headers.contains_key(CONTENT_ENCODING)
        && let Some(tag) = headers.get_mut(ETAG).filter(|tag| tag.as_bytes().starts_with(b"\""))
        && let Ok(weak) = HeaderValue::try_from([b"W/", tag.as_bytes()].concat())
    {
        *tag = weak;
    }
    response.map(Body::new)
}

#[derive(Clone, Copy)]
struct WorthCompressing;

impl Predicate for WorthCompressing {
    fn should_compress<B: http_body::Body>(&self, response: &Response<B>) -> bool {
        !response.body().is_end_stream() && DefaultPredicate::new().should_compress(response)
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
