#![doc = include_str!("../README.md")]

mod trust;

use std::{
    sync::Arc,
    task::{Context, Poll},
};

use http::Request;
use layer_core::RequestContext;
pub use layer_core::{ClientAddr, Peer, SettingError};
use tower_layer::Layer;
use tower_service::Service;

use crate::trust::Trust;

layer_core::options! {
    /// Settings of [`ClientAddrLayer`].
    pub struct ClientAddrOptions {
        /// The addresses or networks of your proxies, and `unix` for peers on a Unix socket. With none, the layer is off.
        pub trusted_proxies: Vec<String> = Vec::new(),
        /// The header that those proxies set.
        pub client_ip_header: Option<String> = None,
    }
}

/// Finds the client's address.
#[derive(Clone, Debug, Default)]
pub struct ClientAddrLayer(Option<Arc<Trust>>);

impl ClientAddrLayer {
    /// Checks `options` and makes the layer.
    pub fn new(options: ClientAddrOptions) -> Result<Self, SettingError> {
        Ok(Self(Trust::new(&options)?.map(Arc::new)))
    }
}

impl<S> Layer<S> for ClientAddrLayer {
    type Service = ClientAddrService<S>;

    fn layer(&self, inner: S) -> ClientAddrService<S> {
        ClientAddrService { inner, trust: self.0.clone() }
    }
}

/// The service of a [`ClientAddrLayer`].
#[derive(Clone, Debug)]
pub struct ClientAddrService<S> {
    inner: S,
    trust: Option<Arc<Trust>>,
}

impl<S: Service<Request<B>>, B> Service<Request<B>> for ClientAddrService<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = S::Future;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    #[inline]
    fn call(&mut self, mut request: Request<B>) -> S::Future {
        if let Some(trust) = &self.trust
            && let Some(client) = trust.client(request.headers(), request.extensions())
        {
            RequestContext::attach(request.extensions_mut()).set_client_addr(client);
        }
        self.inner.call(request)
    }
}
