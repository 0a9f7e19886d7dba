use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::Buf;
use http::{Request, Response};
use http_body::{Body, Frame, SizeHint};
use layer_core::{
    BuiltinLayer, BuiltinService, Shared,
    observe::{ObservedBody, ObservedFuture, Watch},
};
use pin_project_lite::pin_project;
use tower_layer::Layer;
use tower_service::Service;

use crate::{families::Recorder, recording::Recording, requests::Requests};

/// Records requests and serves the metrics.
#[derive(Clone, Debug)]
pub struct MetricsLayer {
    pub(crate) record: RecordLayer,
    pub(crate) serve: BuiltinLayer,
}

impl<S> Layer<S> for MetricsLayer {
    type Service = RecordService<BuiltinService<S>>;

    fn layer(&self, inner: S) -> Self::Service {
        self.record.layer(self.serve.layer(inner))
    }
}

/// Records requests.
#[derive(Clone, Debug)]
pub struct RecordLayer(pub(crate) Option<Shared<Recorder>>);

impl<S> Layer<S> for RecordLayer {
    type Service = RecordService<S>;

    fn layer(&self, inner: S) -> RecordService<S> {
        RecordService { inner, recorder: self.0.clone() }
    }
}

/// The service of a [`RecordLayer`].
#[derive(Clone, Debug)]
pub struct RecordService<S> {
    inner: S,
    recorder: Option<Shared<Recorder>>,
}

/// Counts the request as started once the inner `call` is over, even if that panics. A scrape is
/// written within that call, and so does not see itself in flight.
struct CountStart<'a>(&'a Requests);

impl Drop for CountStart<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.start();
    }
}

impl<S, B, ResBody> Service<Request<B>> for RecordService<S>
where
    S: Service<Request<RequestBody<B>>, Response = Response<ResBody>>,
    B: Body,
    ResBody: Body,
{
    type Response = Response<ObservedBody<ResBody, Recording>>;
    type Error = S::Error;
    type Future = ObservedFuture<S::Future, Recording>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    #[inline]
    fn call(&mut self, mut request: Request<B>) -> Self::Future {
        let recorder = self.recorder.as_ref();
        let watch = recorder
            .map_or_else(Watch::off, |recorder| Watch::new(Recording::start(recorder.lease(), &mut request), &request));
        let _started = recorder.map(|recorder| CountStart(&recorder.requests));
        let requests = recorder.filter(|_| !request.body().is_end_stream()).map(|recorder| recorder.requests.clone());
        watch.follow(self.inner.call(request.map(|body| RequestBody { body, requests })))
    }
}

pin_project! {
    /// A request body whose bytes are counted as they are read.
    #[derive(Debug, Default)]
    pub struct RequestBody<B> {
        #[pin]
        body: B,
        requests: Option<Arc<Requests>>,
    }
}

impl<B: Body> Body for RequestBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    #[inline]
    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        let this = self.project();
        let polled = ready!(this.body.poll_frame(cx));
        if let (Some(requests), Some(Ok(frame))) = (this.requests, &polled) {
            requests.read(frame.data_ref().map_or(0, |data| data.remaining() as u64));
        }
        Poll::Ready(polled)
    }

    #[inline]
    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    #[inline]
    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
