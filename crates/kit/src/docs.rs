//! The `api-docs` feature.

use std::{
    convert::Infallible,
    fmt,
    task::{Context, Poll},
};

use api_docs::{ApiDocsBuilder, ApiDocsLayer, ApiDocsOptions, Page};
use axum::{
    Router,
    response::{IntoResponse, Response},
    routing::{Route, future::RouteFuture},
};
use layer_core::{BuiltinRoute, SettingError};
use layered_config::Config;
use serde::Serialize;
use tower::{Layer, Service, layer::layer_fn};

use crate::{
    Body, Kit, Package, Request,
    parts::{Parts, join},
};

pub(crate) type DocsLayer = ApiDocsLayer<Guarded>;

type Step<T> = Box<dyn FnOnce(T) -> T + Send + Sync>;

/// What the program has said about its docs so far.
pub(crate) struct Docs {
    package: Package,
    builder: Option<ApiDocsBuilder>,
    layout: Option<Step<ApiDocsBuilder>>,
    guards: Vec<Step<DocsLayer>>,
}

impl Kit {
    /// Serves an OpenAPI document and its reference page, as `http.openapi` and `http.docs` say: by default, only in development.
    ///
    /// `document` is anything that serialises to OpenAPI 3.0 or 3.1, or its JSON text.
    pub fn openapi(mut self, document: impl Serialize) -> Self {
        self.docs.builder = Some(ApiDocsLayer::builder(document));
        self
    }

    /// Puts `guard` in front of the OpenAPI document, the page and its assets. It takes what axum's `Router::layer` takes.
    pub fn docs_guard<L>(mut self, guard: L) -> Self
    where
        L: Layer<Route> + Clone + Send + Sync + 'static,
        L::Service: Service<Request, Response: IntoResponse, Error: Into<Infallible>, Future: Send>,
        L::Service: Clone + Send + Sync + 'static,
    {
        let wrap = move |Guarded(inner)| Guarded(Router::new().fallback_service(inner).layer(guard.clone()));
        self.docs.guards.push(Box::new(|docs| docs.guard(layer_fn(wrap))));
        self
    }

    /// Wraps the reference page in your own HTML.
    pub fn docs_layout_with(mut self, wrap: impl Fn(&Page) -> String + Send + Sync + 'static) -> Self {
        self.docs.layout = Some(Box::new(|builder| builder.layout_with(wrap)));
        self
    }
}

impl Docs {
    pub(crate) fn new(package: Package) -> Self {
        Self { package, builder: None, layout: None, guards: Vec::new() }
    }

    /// Replaces the layer that serves nothing, if there is a document, and says which pages it serves.
    pub(crate) fn install(&mut self, parts: &mut Parts, config: &Config) -> Result<Option<String>, SettingError> {
        let Some(builder) = self.builder.take() else { return Ok(None) };
        let (http, layers) = (&parts.settings.http, &mut parts.layers);
        let mut builder = builder
            .options(ApiDocsOptions::default().openapi(http.openapi.clone()).docs(http.docs.clone()))
            .package(self.package.name, self.package.version)
            .mode(config.mode())
            .ops_routes(layers.routes.routes());
        if let Some(response) = layers.error.openapi_response() {
            builder = builder.default_response(response);
        }
        if let Some(add_layout) = self.layout.take() {
            builder = add_layout(builder);
        }
        let docs = builder.build().map_err(|error| error.under("http"))?;
        join(&[("http", layers.routes.routes()), ("http", docs.routes())])?;
        let is_asset = |path: &&str| path.ends_with(".css") || path.ends_with(".js");
        let pages: Vec<_> = docs.routes().iter().map(BuiltinRoute::path).filter(|path| !is_asset(path)).collect();
        let pages = Some(pages.join(" ")).filter(|pages| !pages.is_empty());
        layers.docs = self.guards.drain(..).fold(erase(docs), |docs, add_guard| add_guard(docs));
        Ok(pages)
    }
}

impl fmt::Debug for Docs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Docs").field("builder", &self.builder).finish_non_exhaustive()
    }
}

pub(crate) fn no_docs() -> DocsLayer {
    erase(ApiDocsLayer::default())
}

fn erase(docs: ApiDocsLayer) -> DocsLayer {
    docs.guard(layer_fn(|routes| Guarded(Router::new().fallback_service(routes))))
}

/// The docs behind any guards, as one type.
#[derive(Clone, Debug)]
pub(crate) struct Guarded(Router);

impl<B> Service<http::Request<B>> for Guarded {
    type Response = Response;
    type Error = Infallible;
    type Future = RouteFuture<Self::Error>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    /// The docs read no body.
    fn call(&mut self, request: http::Request<B>) -> Self::Future {
        self.0.call(request.map(|_| Body::empty()))
    }
}
