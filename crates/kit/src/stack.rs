//! The order of the layers. `docs/architecture.md` gives the reason for each place.

use cors_glob::{CorsLayer, CorsService};
use delay_gate::{GateLayer, GateService};
use err_envelope::{ErrorLayer, ErrorService};
use layer_core::{BuiltinLayer, BuiltinService};
use lifecycle::{LimitsLayer, LimitsService};
use metrics_route::{RecordLayer, RecordService};
use resp_time::{ResponseTimeLayer, ResponseTimeService};
use rid::{RequestIdLayer, RequestIdService};
use tower::ServiceBuilder;

use crate::app::ErasedApp;

#[derive(Clone, Debug)]
pub(crate) struct Layers {
    pub(crate) request_id: RequestIdLayer,
    pub(crate) response_time: ResponseTimeLayer,
    pub(crate) record: RecordLayer,
    pub(crate) cors: CorsLayer,
    pub(crate) error: ErrorLayer,
    pub(crate) routes: BuiltinLayer,
    pub(crate) gate: GateLayer,
}

/// One type whatever the app, so it is compiled here and not in each user's crate.
pub(crate) type Stack = RequestIdService<ResponseTimeService<RecordService<CorsService<Answering>>>>;
type Answering = ErrorService<BuiltinService<GateService<LimitsService<ErasedApp>>>>;

impl Layers {
    pub(crate) fn around(&self, limits: &LimitsLayer, app: ErasedApp) -> Stack {
        ServiceBuilder::new()
            .layer(&self.request_id)
            .layer(&self.response_time)
            .layer(&self.record)
            .layer(&self.cors)
            .layer(&self.error)
            .layer(&self.routes)
            .layer(&self.gate)
            .layer(limits)
            .service(app)
    }
}
