use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use http::{Extensions, HeaderMap, HeaderName, HeaderValue, Request, Response, header::Entry};
use layer_core::RequestId;
use pin_project_lite::pin_project;
use tower_service::Service;

use crate::generate::Source;

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) req_header: HeaderName,
    pub(crate) res_header: HeaderName,
    pub(crate) trust_incoming: bool,
    pub(crate) source: Source,
}

impl Settings {
    /// Chooses the id, and makes the request header agree with it.
    fn choose(&self, headers: &mut HeaderMap, extensions: &Extensions) -> RequestId {
        let known = extensions.get::<RequestId>().cloned();
        let known_or_new = || known.clone().unwrap_or_else(|| self.source.generate());
        match headers.try_entry(&self.req_header) {
            Ok(Entry::Occupied(mut entry)) => {
                let is_usable = self.trust_incoming && known.is_none() && entry.iter().nth(1).is_none();
                if is_usable && let Some(id) = RequestId::new(entry.get().clone()) {
                    return id;
                }
                let id = known_or_new();
                entry.insert(id.header_value().clone());
                id
            }
            Ok(Entry::Vacant(entry)) => {
                let id = known_or_new();
                let _ = entry.try_insert(id.header_value().clone());
                id
            }
            Err(_map_is_full) => known_or_new(),
        }
    }
}

/// The service of a [`RequestIdLayer`](crate::RequestIdLayer).
#[derive(Clone, Debug)]
pub struct RequestIdService<S> {
    pub(crate) inner: S,
    pub(crate) settings: Option<Arc<Settings>>,
}

impl<S, B, ResBody> Service<Request<B>> for RequestIdService<S>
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
        let (mut head, body) = request.into_parts();
        let header = self.settings.as_deref().map(|settings| {
            let id = settings.choose(&mut head.headers, &head.extensions);
            let value = id.header_value().clone();
            layer_core::make_room(&mut head.extensions);
            head.extensions.insert(id);
            (settings.res_header.clone(), value)
        });
        ResponseFuture { inner: self.inner.call(Request::from_parts(head, body)), header }
    }
}

pin_project! {
    /// The future of a [`RequestIdService`].
    #[derive(Debug)]
    pub struct ResponseFuture<F> {
        #[pin]
        inner: F,
        header: Option<(HeaderName, HeaderValue)>,
    }
}

impl<F, B, E> Future for ResponseFuture<F>
where
    F: Future<Output = Result<Response<B>, E>>,
{
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let mut result = ready!(this.inner.poll(cx));
        if let (Ok(response), Some((name, value))) = (&mut result, this.header.take()) {
            let _ = response.headers_mut().try_insert(name, value);
        }
        Poll::Ready(result)
    }
}
