//! Stands in for `gateway/` without its feature.

use lifecycle::LimitsLayer;
pub(crate) use tower::layer::util::{Identity as AccessLogLayer, Identity as CacheLayer};

use crate::app::ErasedApp;

pub(crate) type ProxyFuture = layer_core::BoxFuture<Result<http::Response<crate::Body>, std::convert::Infallible>>;
pub(crate) type Routing<S> = S;

#[derive(Clone, Debug)]
pub(crate) struct Gateway;

impl Gateway {
    pub(crate) fn off() -> Self {
        Self
    }

    pub(crate) fn access_log(&self) -> AccessLogLayer {
        AccessLogLayer::new()
    }

    pub(crate) fn credential_headers(&self) -> Vec<http::HeaderName> {
        Vec::new()
    }

    pub(crate) fn around<S>(
        &self,
        limits: &LimitsLayer,
        app: ErasedApp,
        below: impl Fn(&LimitsLayer, &CacheLayer, ErasedApp) -> S,
    ) -> Routing<S> {
        below(limits, &CacheLayer::new(), app)
    }
}
