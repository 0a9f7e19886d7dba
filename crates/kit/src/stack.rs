//! The order of the layers. `docs/architecture.md` gives the reason for each place.

use client_addr::{ClientAddrLayer, ClientAddrService};
use cond_get::{ConditionalLayer, ConditionalService};
use cors_glob::{CorsLayer, CorsService};
use delay_gate::{GateLayer, GateService};
use err_envelope::{ErrorLayer, ErrorService};
use layer_core::{BuiltinLayer, BuiltinService};
use lifecycle::{LimitsLayer, LimitsService};
use metrics_route::{RecordLayer, RecordService};
use req_log::{RequestLogLayer, RequestLogService};
use req_scope::{ScopeLayer, ScopeService};
use resp_time::{ResponseTimeLayer, ResponseTimeService};
use rid::{RequestIdLayer, RequestIdService};
use secure_headers::{SecureHeadersLayer, SecureHeadersService};
#[cfg(not(feature = "compression"))]
use tower::layer::util::Identity as Compression;
#[cfg(not(feature = "api-docs"))]
use tower::layer::util::Identity as DocsLayer;
use tower::{Layer, ServiceBuilder};

#[cfg(feature = "compression")]
use crate::compression::Compression;
#[cfg(feature = "api-docs")]
pub(crate) use crate::docs::{DocsLayer, no_docs};
use crate::{
    app::ErasedApp,
    gateway::{AccessLogLayer, CacheLayer, Gateway, Routing},
};

#[cfg(not(feature = "api-docs"))]
pub(crate) fn no_docs() -> DocsLayer {
    DocsLayer::new()
}

#[derive(Clone, Debug)]
pub(crate) struct Layers {
    pub(crate) client_addr: ClientAddrLayer,
    pub(crate) request_id: RequestIdLayer,
    pub(crate) response_time: ResponseTimeLayer,
    pub(crate) log: RequestLogLayer,
    pub(crate) record: RecordLayer,
    pub(crate) secure_headers: SecureHeadersLayer,
    pub(crate) cors: CorsLayer,
    pub(crate) compression: Compression,
    pub(crate) error: ErrorLayer,
    pub(crate) conditional: ConditionalLayer,
    pub(crate) routes: BuiltinLayer,
    pub(crate) gateway: Gateway,
    pub(crate) docs: DocsLayer,
    pub(crate) gate: GateLayer,
    pub(crate) scope: ScopeLayer,
}

/// One type whatever the app, so it is compiled here and not in each user's crate.
pub(crate) type Stack = ClientAddrService<RequestIdService<ResponseTimeService<Logging>>>;
type Logging = RequestLogService<<AccessLogLayer as Layer<RecordService<Dressing>>>::Service>;
type Dressing = SecureHeadersService<CorsService<<Compression as Layer<Answering>>::Service>>;
type Answering = ErrorService<ConditionalService<BuiltinService<Routing<<DocsLayer as Layer<Admitting>>::Service>>>>;
type Admitting = GateService<LimitsService<<CacheLayer as Layer<ScopeService<ErasedApp>>>::Service>>;

impl Layers {
    pub(crate) fn around(&self, limits: &LimitsLayer, app: ErasedApp) -> Stack {
        let routing = self
            .gateway
            .around(limits, app, |limits, cache, app| (&self.docs, &self.gate, limits, cache, &self.scope).layer(app));
        ServiceBuilder::new()
            .layer(&self.client_addr)
            .layer(&self.request_id)
            .layer(&self.response_time)
            .layer(&self.log)
            .layer(self.gateway.access_log())
            .layer(&self.record)
            .layer(&self.secure_headers)
            .layer(&self.cors)
            .layer(&self.compression)
            .layer(&self.error)
            .layer(&self.conditional)
            .layer(&self.routes)
            .service(routing)
    }
}
