//! The future of a layer that lets a request in or turns it away, at once or after a wait.

use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http::{Request, Response, request::Parts};
use pin_project_lite::pin_project;
use tower_service::Service;

use crate::{BoxFuture, Hit, ReadyThenCall, ReplyBody, ReplyFuture, release};

/// What a layer adds to the response of a request that it let in.
pub trait Stamp {
    /// Adds it.
    fn apply<B>(self, response: &mut Response<B>);
}

impl Stamp for () {
    #[inline]
    fn apply<B>(self, _: &mut Response<B>) {}
}

impl Stamp for Hit {
    fn apply<B>(self, response: &mut Response<B>) {
        response.extensions_mut().insert(self);
    }
}

/// The head of the request that may go on, with its stamp, or the reply that turns it away.
pub type Verdict<T> = Result<(Parts, T), Response<Bytes>>;

pin_project! {
    /// The future of a layer that decides whether a request may go on.
    pub struct AdmissionFuture<S: Service<Request<B>>, B, T> {
        #[pin]
        kind: Kind<ReplyFuture<S::Future>, Waiting<S, B, T>, ReadyThenCall<S, Request<B>>>,
        stamp: Option<T>,
    }
}

pin_project! {
    #[project = KindProjection]
    enum Kind<F, W, C> {
        Decided { #[pin] future: F },
        // Boxed, so that the usual future stays small.
        Waiting { waiting: Option<Box<W>> },
        Admitted { call: Pin<Box<C>> },
    }
}

struct Waiting<S, B, T> {
    verdict: BoxFuture<Verdict<T>>,
    service: S,
    body: B,
}

impl<S: Service<Request<B>> + Clone, B, T> AdmissionFuture<S, B, T> {
    /// Calls `inner`, which is ready.
    #[inline]
    pub fn admit(inner: &mut S, request: Request<B>, stamp: Option<T>) -> Self {
        Self { kind: Kind::Decided { future: ReplyFuture::inner(inner.call(request)) }, stamp }
    }

    /// Answers with `reply`, and [releases](release) `inner`.
    pub fn refuse(inner: &mut S, reply: Response<Bytes>) -> Self {
        release(inner);
        Self { kind: Kind::Decided { future: ReplyFuture::now(reply) }, stamp: None }
    }

    /// Waits for what `decide` makes of the request's head. Meanwhile the request holds no permit of `inner`.
    pub fn later<F>(inner: &mut S, request: Request<B>, decide: impl FnOnce(Parts) -> F) -> Self
    where
        F: Future<Output = Verdict<T>> + Send + 'static,
    {
        let fresh = inner.clone();
        release(inner);
        let (head, body) = request.into_parts();
        let waiting = Waiting { verdict: Box::pin(decide(head)), service: fresh, body };
        Self { kind: Kind::Waiting { waiting: Some(Box::new(waiting)) }, stamp: None }
    }
}

impl<S: Service<Request<B>>, B, T> fmt::Debug for AdmissionFuture<S, B, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AdmissionFuture").finish_non_exhaustive()
    }
}

impl<S, B, T: Stamp, ResBody> Future for AdmissionFuture<S, B, T>
where
    S: Service<Request<B>, Response = Response<ResBody>>,
{
    type Output = Result<Response<ReplyBody<ResBody>>, S::Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        const ENDED: &str = "polled after completion";
        let mut this = self.project();
        let mut response = loop {
            match this.kind.as_mut().project() {
                KindProjection::Decided { future } if this.stamp.is_none() => return future.poll(cx),
                KindProjection::Decided { future } => break ready!(future.poll(cx))?,
                KindProjection::Admitted { call } => break ready!(call.as_mut().poll(cx))?.map(ReplyBody::inner),
                KindProjection::Waiting { waiting } => {
                    let (head, stamp) = match ready!(waiting.as_mut().expect(ENDED).verdict.as_mut().poll(cx)) {
                        Ok(admitted) => admitted,
                        Err(reply) => return Poll::Ready(Ok(reply.map(ReplyBody::ready))),
                    };
                    let Waiting { service, body, .. } = *waiting.take().expect(ENDED);
                    *this.stamp = Some(stamp);
                    let call = Box::pin(ReadyThenCall::new(service, Request::from_parts(head, body)));
                    this.kind.set(Kind::Admitted { call });
                }
            }
        };
        if let Some(stamp) = this.stamp.take() {
            stamp.apply(&mut response);
        }
        Poll::Ready(Ok(response))
    }
}
