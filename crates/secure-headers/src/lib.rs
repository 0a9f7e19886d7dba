#![doc = include_str!("../README.md")]

mod options;

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use http::{HeaderMap, Request, Response, header::Entry};
pub use layer_core::SettingError;
use layer_core::{Lease, Shared};
pub use options::{Header, SecureHeadersOptions};
use pin_project_lite::pin_project;
use tower_layer::Layer;
use tower_service::Service;

/// Copying a map is cheaper than filling one, so the smaller goes into the larger.
fn add_missing(wanted: &HeaderMap, headers: &mut HeaderMap) {
    if headers.len() < wanted.len() {
        let own = std::mem::replace(headers, wanted.clone());
        return headers.extend(own);
    }
    for (name, value) in wanted {
        if let Ok(Entry::Vacant(entry)) = headers.try_entry(name) {
            let _ = entry.try_insert(value.clone());
        }
    }
}

/// Sets security headers.
#[derive(Clone, Debug)]
pub struct SecureHeadersLayer(Option<Shared<HeaderMap>>);

impl SecureHeadersLayer {
    /// Checks `options` and makes the layer.
    pub fn new(options: SecureHeadersOptions) -> Result<Self, SettingError> {
        let headers = options.headers()?;
        Ok(Self((!options.disable).then(|| Shared::new(headers))))
    }
}

impl Default for SecureHeadersLayer {
    fn default() -> Self {
        Self::new(SecureHeadersOptions::default()).expect("the default options are valid")
    }
}

impl<S> Layer<S> for SecureHeadersLayer {
    type Service = SecureHeadersService<S>;

    fn layer(&self, inner: S) -> SecureHeadersService<S> {
        SecureHeadersService { inner, headers: self.0.clone() }
    }
}

/// The service of a [`SecureHeadersLayer`].
#[derive(Clone, Debug)]
pub struct SecureHeadersService<S> {
    inner: S,
    headers: Option<Shared<HeaderMap>>,
}

impl<S, B, ResBody> Service<Request<B>> for SecureHeadersService<S>
where
    S: Service<Request<B>, Response = Response<ResBody>>,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = ResponseFuture<S::Future>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    #[inline]
    fn call(&mut self, request: Request<B>) -> Self::Future {
        ResponseFuture { inner: self.inner.call(request), headers: self.headers.as_ref().map(Shared::lease) }
    }
}

pin_project! {
    /// The future of a [`SecureHeadersService`].
    #[derive(Debug)]
    pub struct ResponseFuture<F> {
        #[pin]
        inner: F,
        headers: Option<Lease<HeaderMap>>,
    }
}

impl<F: Future<Output = Result<Response<B>, E>>, B, E> Future for ResponseFuture<F> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let mut result = ready!(this.inner.poll(cx));
        if let (Ok(response), Some(headers)) = (&mut result, this.headers) {
            add_missing(headers, response.headers_mut());
        }
        Poll::Ready(result)
    }
}
