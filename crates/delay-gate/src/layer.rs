use std::{
    fmt,
    sync::{Arc, atomic::Ordering},
    task::{Context, Poll},
};

use bytes::Bytes;
use http::{Request, Response};
use layer_core::{AdmissionFuture, Hit, ReplyBody, grpc, prefixes};
use tower_layer::Layer;
use tower_service::Service;

use crate::{
    Gate, Limit,
    waiting::{Refuser, Slot},
};

/// Holds requests while its [`Gate`] is shut.
#[derive(Clone)]
pub struct GateLayer(Arc<Settings>);

#[derive(Clone)]
struct Settings {
    gate: Gate,
    refuse_with: Option<Refuser>,
}

impl GateLayer {
    pub(crate) fn new(gate: Gate) -> Self {
        Self(Arc::new(Settings { gate, refuse_with: None }))
    }

    /// Answers with `reply` in place of the 503 when a request reaches a limit. It cannot let the
    /// request through. A gRPC call still gets `UNAVAILABLE`, unless the reply is a gRPC one.
    #[must_use]
    pub fn refuse_with<B: Into<Bytes>>(mut self, reply: impl Fn(Limit) -> Response<B> + Send + Sync + 'static) -> Self {
        Arc::make_mut(&mut self.0).refuse_with = Some(Arc::new(move |limit| reply(limit).map(Into::into)));
        self
    }
}

impl fmt::Debug for GateLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("GateLayer").field(&self.0.gate.state()).finish()
    }
}

impl<S> Layer<S> for GateLayer {
    type Service = GateService<S>;

    fn layer(&self, inner: S) -> GateService<S> {
        GateService { inner, layer: self.clone() }
    }
}

/// The service of a [`GateLayer`].
#[derive(Clone, Debug)]
pub struct GateService<S> {
    inner: S,
    layer: GateLayer,
}

impl<S, B, ResBody> Service<Request<B>> for GateService<S>
where
    S: Service<Request<B>, Response = Response<ResBody>> + Clone,
{
    type Response = Response<ReplyBody<ResBody>>;
    type Error = S::Error;
    type Future = AdmissionFuture<S, B, Hit>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    #[inline]
    fn call(&mut self, request: Request<B>) -> Self::Future {
        let Settings { gate, refuse_with } = &*self.layer.0;
        let is_exempt = || gate.0.options.disable || prefixes::cover(&gate.0.options.open_paths, request.uri().path());
        if gate.0.is_open.load(Ordering::Acquire) || is_exempt() {
            return AdmissionFuture::admit(&mut self.inner, request, None);
        }
        let (refuse_with, is_grpc) = (refuse_with.clone(), grpc::is_grpc(request.headers()));
        match Slot::take(gate) {
            Err(denial) => AdmissionFuture::refuse(&mut self.inner, denial.reply(refuse_with.as_ref(), is_grpc)),
            Ok(slot) => AdmissionFuture::later(&mut self.inner, request, async move |head| {
                slot.wait().await.map_err(|denial| denial.reply(refuse_with.as_ref(), is_grpc))?;
                Ok((head, Hit("gate")))
            }),
        }
    }
}
