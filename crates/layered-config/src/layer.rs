use std::task::{Context, Poll};

use http::Request;
use tower_layer::Layer;
use tower_service::Service;

use crate::LiveConfig;

/// Puts the current [`Config`](crate::Config) into each request's extensions, so that one request sees one config.
#[derive(Clone, Debug)]
pub struct ConfigLayer(pub(crate) LiveConfig);

impl<S> Layer<S> for ConfigLayer {
    type Service = ConfigService<S>;

    fn layer(&self, inner: S) -> ConfigService<S> {
        ConfigService { inner, live: self.0.clone() }
    }
}

/// The service of a [`ConfigLayer`].
#[derive(Clone, Debug)]
pub struct ConfigService<S> {
    inner: S,
    live: LiveConfig,
}

impl<S: Service<Request<B>>, B> Service<Request<B>> for ConfigService<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = S::Future;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    #[inline]
    fn call(&mut self, mut request: Request<B>) -> S::Future {
        request.extensions_mut().insert(self.live.current());
        self.inner.call(request)
    }
}
