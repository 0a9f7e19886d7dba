use std::task::{Context, Poll};

use http::Request;
use layer_core::{RequestContext, Route};
use tower_layer::Layer;
use tower_service::Service;

/// Tells the layers outside an axum `Router` which of its routes took a request, before the handler runs.
///
/// ```
/// # use axum::{Router, routing::get};
/// # use tower::Layer;
/// let router = Router::<()>::new().route("/users/{id}", get(|| async {})).layer(metrics_route::RouteLabelLayer);
/// let app = metrics_route::Metrics::default().layer().layer(router);
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct RouteLabelLayer;

impl<S> Layer<S> for RouteLabelLayer {
    type Service = RouteLabelService<S>;

    fn layer(&self, inner: S) -> RouteLabelService<S> {
        RouteLabelService(inner)
    }
}

/// The service of a [`RouteLabelLayer`].
#[derive(Clone, Debug)]
pub struct RouteLabelService<S>(S);

impl<S: Service<Request<B>>, B> Service<Request<B>> for RouteLabelService<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = S::Future;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.0.poll_ready(cx)
    }

    #[inline]
    fn call(&mut self, request: Request<B>) -> S::Future {
        if let Some(route) = Route::matched(request.extensions())
            && let Some(context) = RequestContext::of(request.extensions())
        {
            context.set_route(route);
        }
        self.0.call(request)
    }
}
