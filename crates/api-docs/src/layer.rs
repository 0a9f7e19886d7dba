use std::{
    convert::Infallible,
    future::{Ready, ready},
    task::{Context, Poll},
};

use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body::Body;
use http_body_util::{BodyExt, Full};
use layer_core::{
    Answer, BoxError, BoxFuture, BuiltinLayer, BuiltinRoute, ReadyThenCall, ReplyBody, ReplyFuture, release,
};
use tower_layer::Layer;
use tower_service::Service;

/// Serves the document, the page and its assets. The default one serves nothing.
#[derive(Clone, Debug)]
pub struct ApiDocsLayer<G = ApiDocsRoutes> {
    routes: BuiltinLayer,
    guarded: G,
}

impl ApiDocsLayer {
    pub(crate) fn serving(routes: BuiltinLayer) -> Self {
        Self { guarded: ApiDocsRoutes(routes.clone()), routes }
    }
}

impl Default for ApiDocsLayer {
    fn default() -> Self {
        Self::serving(BuiltinLayer::default())
    }
}

impl<G> ApiDocsLayer<G> {
    /// Puts `guard` in front of the document, the page and its assets, and of nothing else. A later guard runs first.
    ///
    /// ```
    /// use axum::{extract::Request, http::StatusCode, middleware::{Next, from_fn}, response::Response};
    ///
    /// async fn staff_only(request: Request, next: Next) -> Result<Response, StatusCode> {
    ///     let is_staff = request.headers().contains_key("x-staff");
    ///     if is_staff { Ok(next.run(request).await) } else { Err(StatusCode::FORBIDDEN) }
    /// }
    /// # let docs = api_docs::ApiDocsLayer::default();
    /// let app = axum::Router::<()>::new().layer(docs.guard(from_fn(staff_only)));
    /// ```
    pub fn guard<L: Layer<G>>(self, guard: L) -> ApiDocsLayer<L::Service> {
        ApiDocsLayer { routes: self.routes, guarded: guard.layer(self.guarded) }
    }

    /// The routes that the layer serves, without its guards: none in a mode that `expose` leaves out.
    pub fn routes(&self) -> &[BuiltinRoute] {
        self.routes.routes()
    }
}

impl<S, G: Clone> Layer<S> for ApiDocsLayer<G> {
    type Service = ApiDocsService<S, G>;

    fn layer(&self, inner: S) -> ApiDocsService<S, G> {
        ApiDocsService { inner, docs: self.clone() }
    }
}

/// The service of an [`ApiDocsLayer`].
#[derive(Clone, Debug)]
pub struct ApiDocsService<S, G = ApiDocsRoutes> {
    inner: S,
    docs: ApiDocsLayer<G>,
}

impl<S, G, B, ResBody, GuardBody> Service<Request<B>> for ApiDocsService<S, G>
where
    S: Service<Request<B>, Response = Response<ResBody>> + Clone,
    G: Service<Request<B>, Response = Response<GuardBody>, Error: Into<BoxError> + Send, Future: Send>,
    G: Clone + Send + 'static,
    B: Send + 'static,
    GuardBody: Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<ReplyBody<ResBody>>;
    type Error = S::Error;
    type Future = ReplyFuture<S::Future>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    #[inline]
    fn call(&mut self, request: Request<B>) -> Self::Future {
        if !self.docs.routes.claims(request.uri().path()) {
            return ReplyFuture::inner(self.inner.call(request));
        }
        release(&mut self.inner);
        Answer::Later(read_whole(ReadyThenCall::new(self.docs.guarded.clone(), request))).into()
    }
}

/// A body of one chunk, as ours are, is not copied.
fn read_whole<B, E>(
    response: impl Future<Output = Result<Response<B>, E>> + Send + 'static,
) -> BoxFuture<Response<Bytes>>
where
    B: Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    E: Into<BoxError> + Send,
{
    let read = async {
        let (head, body) = response.await.map_err(Into::into)?.into_parts();
        Ok(Response::from_parts(head, body.collect().await.map_err(Into::into)?.to_bytes()))
    };
    Box::pin(async {
        read.await.unwrap_or_else(|error: BoxError| {
            tracing::error!(error = &*error, "a guard of the API docs failed");
            bare(StatusCode::INTERNAL_SERVER_ERROR)
        })
    })
}

/// With no body, so that it looks like any other error of the service.
pub(crate) fn bare(status: StatusCode) -> Response<Bytes> {
    let mut response = Response::default();
    *response.status_mut() = status;
    response
}

/// The service that a [guard](ApiDocsLayer::guard) wraps.
#[derive(Clone, Debug)]
pub struct ApiDocsRoutes(BuiltinLayer);

impl<B> Service<Request<B>> for ApiDocsRoutes {
    type Response = Response<Full<Bytes>>;
    type Error = Infallible;
    type Future = Ready<Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let response = match self.0.answer(&request) {
            Some(Answer::Now(response)) => response,
            // A guard has changed the path.
            _ => bare(StatusCode::NOT_FOUND),
        };
        ready(Ok(response.map(Full::new)))
    }
}
