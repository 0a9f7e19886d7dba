//! Act exactly once when a request is over, however it ends.

use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Buf;
use http::{Extensions, HeaderMap, Method, Request, Response, StatusCode, header::CONTENT_LENGTH};
use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;

use crate::grpc;

/// Hears about one request.
pub trait Observer {
    /// Runs each poll of the inner future and body, for instance within a span.
    #[inline]
    fn around<T>(&self, poll: impl FnOnce() -> T) -> T {
        poll()
    }

    /// The response head is ready. Not called if there never is one.
    fn on_head(&mut self, _status: StatusCode, _headers: &mut HeaderMap, _extensions: &Extensions) {}

    /// The inner future or body is about to be dropped unfinished. [`on_end`](Self::on_end) follows that.
    fn before_drop(&mut self) {}

    /// The response's body failed. [`on_end`](Self::on_end) follows.
    fn on_body_error(&mut self, _error: &dyn fmt::Display) {}

    /// The body has ended, or the future or the body was dropped.
    fn on_end(self, outcome: &Outcome);
}

/// How a request ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// The whole response went to the server.
    Complete,
    /// The client left first, or was cut off.
    Abandoned,
    /// The service or its body gave an error, or panicked.
    Failed,
}

/// What became of a request.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// How it ended.
    pub ending: Ending,
    /// The status in the response head, if there was one.
    pub head_status: Option<StatusCode>,
    /// The gRPC status, from the head or the trailers of a gRPC call.
    pub grpc_status: Option<u8>,
    /// How many bytes of the response body went to the server.
    pub bytes: u64,
}

impl Outcome {
    /// The status to record: 499 if abandoned, 500 if failed, and for gRPC the HTTP equivalent of its status.
    pub fn status(&self) -> u16 {
        match (self.ending, self.grpc_status, self.head_status) {
            (Ending::Abandoned, ..) => 499,
            (Ending::Complete, Some(code), _) => grpc::http_status_for(code),
            (Ending::Complete, None, Some(status)) => status.as_u16(),
            _ => 500,
        }
    }
}

/// An [`Observer`] at work. Make it before the inner service is called, so that it sees a panic there.
pub struct Watch<O: Observer> {
    observer: Option<O>,
    outcome: Outcome,
    /// A server stops polling a body once it has this many bytes.
    length: u64,
    is_head: bool,
    is_grpc: bool,
}

impl<O: Observer> Watch<O> {
    /// Starts watching `request`.
    #[inline]
    pub fn new<B>(observer: O, request: &Request<B>) -> Self {
        let mut watch = Self::off();
        watch.observer = Some(observer);
        watch.is_head = request.method() == Method::HEAD;
        watch.is_grpc = grpc::is_call(request);
        watch
    }

    /// Watches nothing, for a disabled layer.
    #[inline]
    pub fn off() -> Self {
        let outcome = Outcome { ending: Ending::Abandoned, head_status: None, grpc_status: None, bytes: 0 };
        Self { observer: None, outcome, length: u64::MAX, is_head: false, is_grpc: false }
    }

    /// Runs `work` as the observer runs a poll.
    #[inline]
    pub fn around<T>(&self, work: impl FnOnce() -> T) -> T {
        match &self.observer {
            Some(observer) => observer.around(work),
            None => work(),
        }
    }

    /// Follows the inner service's future, and then its body.
    #[inline]
    pub fn follow<F>(self, future: F) -> ObservedFuture<F, O> {
        ObservedFuture { future, watch: self }
    }

    #[inline]
    fn head(&mut self, response: &mut Response<impl Body>) {
        let Some(observer) = &mut self.observer else { return };
        let status = response.status();
        let extensions = std::mem::take(response.extensions_mut());
        observer.on_head(status, response.headers_mut(), &extensions);
        *response.extensions_mut() = extensions;
        self.outcome.head_status = Some(status);
        self.trailers(response.headers());

        let is_bodiless = self.is_head || matches!(status.as_u16(), 100..=199 | 204 | 304);
        let declared = || response.headers().get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok();
        if is_bodiless || response.body().is_end_stream() {
            self.end(Ending::Complete);
        } else if let Some(length) = response.body().size_hint().exact().or_else(declared) {
            self.length = length;
        }
    }

    #[inline]
    fn trailers(&mut self, trailers: &HeaderMap) {
        if self.is_grpc {
            self.outcome.grpc_status = grpc::code_in(trailers).or(self.outcome.grpc_status);
        }
    }

    #[inline]
    fn end(&mut self, ending: Ending) {
        if let Some(observer) = self.observer.take() {
            self.outcome.ending = ending;
            observer.on_end(&self.outcome);
        }
    }
}

impl<O: Observer> Drop for Watch<O> {
    #[inline]
    fn drop(&mut self) {
        if self.observer.is_none() {
            return;
        }
        self.end(if std::thread::panicking() {
            Ending::Failed
        } else if self.outcome.bytes >= self.length {
            Ending::Complete
        } else {
            Ending::Abandoned
        });
    }
}

impl<O: Observer> fmt::Debug for Watch<O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watch").field("outcome", &self.outcome).finish_non_exhaustive()
    }
}

pin_project! {
    /// The future of a layer that observes requests.
    #[derive(Debug)]
    pub struct ObservedFuture<F, O: Observer> {
        #[pin]
        future: F,
        watch: Watch<O>,
    }

    impl<F, O: Observer> PinnedDrop for ObservedFuture<F, O> {
        fn drop(this: Pin<&mut Self>) {
            this.project().watch.observer.iter_mut().for_each(Observer::before_drop);
        }
    }
}

impl<F, O, B, E> Future for ObservedFuture<F, O>
where
    F: Future<Output = Result<Response<B>, E>>,
    O: Observer,
    B: Body,
{
    type Output = Result<Response<ObservedBody<B, O>>, E>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let mut response =
            ready!(this.watch.around(|| this.future.poll(cx))).inspect_err(|_| this.watch.end(Ending::Failed))?;
        this.watch.head(&mut response);
        let watch = std::mem::replace(this.watch, Watch::off());
        Poll::Ready(Ok(response.map(|body| ObservedBody { body, watch })))
    }
}

pin_project! {
    /// The response body of a layer that observes requests.
    #[derive(Debug)]
    pub struct ObservedBody<B, O: Observer> {
        #[pin]
        body: B,
        watch: Watch<O>,
    }

    impl<B, O: Observer> PinnedDrop for ObservedBody<B, O> {
        fn drop(this: Pin<&mut Self>) {
            this.project().watch.observer.iter_mut().for_each(Observer::before_drop);
        }
    }
}

impl<B: Default, O: Observer> Default for ObservedBody<B, O> {
    fn default() -> Self {
        Self { body: B::default(), watch: Watch::off() }
    }
}

impl<B: Body<Error: fmt::Display>, O: Observer> Body for ObservedBody<B, O> {
    type Data = B::Data;
    type Error = B::Error;

    #[inline]
    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        let mut this = self.project();
        let polled = ready!(this.watch.around(|| this.body.as_mut().poll_frame(cx)));
        match &polled {
            Some(Ok(frame)) => {
                this.watch.outcome.bytes += frame.data_ref().map_or(0, |data| data.remaining() as u64);
                if let Some(trailers) = frame.trailers_ref() {
                    this.watch.trailers(trailers);
                }
                if frame.is_trailers() || this.body.is_end_stream() {
                    this.watch.end(Ending::Complete);
                }
            }
            Some(Err(error)) => {
                this.watch.observer.iter_mut().for_each(|observer| observer.on_body_error(error));
                this.watch.end(Ending::Failed);
            }
            None => this.watch.end(Ending::Complete),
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
