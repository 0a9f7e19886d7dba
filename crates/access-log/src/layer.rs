use std::{
    sync::Arc,
    task::{Context, Poll},
};

use http::{Request, Response};
use http_body::Body;
use layer_core::{
    Lease, RequestId, Summary,
    observe::{ObservedBody, ObservedFuture, Observer, Outcome, Watch},
};
use tower_layer::Layer;
use tower_service::Service;

use crate::{AccessLog, record::Record, shipper::Shipper};

/// The layer of an [`AccessLog`].
#[derive(Clone, Debug)]
pub struct AccessLogLayer(pub(crate) AccessLog);

impl<S> Layer<S> for AccessLogLayer {
    type Service = AccessLogService<S>;

    fn layer(&self, inner: S) -> AccessLogService<S> {
        AccessLogService { inner, log: self.0.clone() }
    }
}

/// The service of an [`AccessLogLayer`].
#[derive(Clone, Debug)]
pub struct AccessLogService<S> {
    inner: S,
    log: AccessLog,
}

impl<S, B, ResBody> Service<Request<B>> for AccessLogService<S>
where
    S: Service<Request<B>, Response = Response<ResBody>>,
    ResBody: Body,
{
    type Response = Response<ObservedBody<ResBody, Pending>>;
    type Error = S::Error;
    type Future = ObservedFuture<S::Future, Pending>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    #[inline]
    fn call(&mut self, request: Request<B>) -> Self::Future {
        let Some(shipper) = &self.log.0 else { return Watch::off().follow(self.inner.call(request)) };
        let (mut head, body) = request.into_parts();
        let pending = Pending(Box::new((Summary::of(&mut head), head.extensions.get().cloned(), shipper.lease())));
        let request = Request::from_parts(head, body);
        Watch::new(pending, &request).follow(self.inner.call(request))
    }
}

/// A request whose record is yet to be made.
#[derive(Debug)]
pub struct Pending(Box<(Summary, Option<RequestId>, Lease<Arc<Shipper>>)>);

impl Observer for Pending {
    fn on_end(self, outcome: &Outcome) {
        let (request, id, shipper) = &*self.0;
        if !request.is_routine(outcome.status()) {
            shipper.push(&Record::new(request, id.as_ref(), outcome, &mut [0; _]));
        }
    }
}
