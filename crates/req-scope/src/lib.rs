#![doc = include_str!("../README.md")]

use std::{
    fmt,
    sync::Arc,
    task::{Context, Poll},
};

use http::{Request, request::Parts};
pub use layer_core::{RequestId, SettingError};
use tower_layer::Layer;
use tower_service::Service;

layer_core::options! {
    /// Settings of [`ScopeLayer`].
    pub struct ScopeOptions {
        /// Turns the layer off: no value is added.
        pub disable: bool = false,
    }
}

type Provider = Arc<dyn Fn(&mut Parts) + Send + Sync>;

/// Adds values to each request's extensions.
#[derive(Clone, Default)]
pub struct ScopeLayer {
    providers: Arc<Vec<Provider>>,
    is_disabled: bool,
}

impl ScopeLayer {
    /// Makes a layer with no values. Today every combination of options is valid.
    pub fn new(options: ScopeOptions) -> Result<Self, SettingError> {
        Ok(Self { providers: Arc::default(), is_disabled: options.disable })
    }

    /// Gives each request a clone of `value`.
    #[must_use]
    pub fn shared<T: Clone + Send + Sync + 'static>(self, value: T) -> Self {
        self.per_request(move |_, _| value.clone())
    }

    /// Gives each request what `build` makes of its head and, behind a request id layer, its id.
    #[must_use]
    pub fn per_request<T>(mut self, build: impl Fn(&Parts, Option<&RequestId>) -> T + Send + Sync + 'static) -> Self
    where
        T: Clone + Send + Sync + 'static,
    {
        if !self.is_disabled {
            Arc::make_mut(&mut self.providers).push(Arc::new(move |head| {
                let value = build(head, head.extensions.get());
                head.extensions.insert(value);
            }));
        }
        self
    }
}

impl fmt::Debug for ScopeLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScopeLayer").field("values", &self.providers.len()).finish()
    }
}

impl<S> Layer<S> for ScopeLayer {
    type Service = ScopeService<S>;

    fn layer(&self, inner: S) -> ScopeService<S> {
        ScopeService { inner, scope: self.clone() }
    }
}

/// The service of a [`ScopeLayer`].
#[derive(Clone, Debug)]
pub struct ScopeService<S> {
    inner: S,
    scope: ScopeLayer,
}

impl<S: Service<Request<B>>, B> Service<Request<B>> for ScopeService<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = S::Future;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    #[inline]
    fn call(&mut self, request: Request<B>) -> S::Future {
        let (mut head, body) = request.into_parts();
        self.scope.providers.iter().for_each(|provide| provide(&mut head));
        self.inner.call(Request::from_parts(head, body))
    }
}
