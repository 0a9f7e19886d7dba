use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http::Response;
use layer_core::{BoxFuture, Hit, ReadyThenCall, ReplyBody, ReplyFuture};
use pin_project_lite::pin_project;
use tower_service::Service;

/// Ends when the gate opens, or with the reply that turns the request away.
type Wait = BoxFuture<Result<(), Response<Bytes>>>;

pin_project! {
    /// The future of a [`GateService`](crate::GateService).
    pub struct ResponseFuture<S: Service<R>, R> {
        #[pin]
        kind: Kind<ReplyFuture<S::Future>, ReadyThenCall<S, R>>,
    }
}

pin_project! {
    #[project = KindProjection]
    enum Kind<F, C> {
        AtOnce { #[pin] future: F },
        Held { wait: Option<Wait>, call: Pin<Box<C>> },
    }
}

impl<S: Service<R>, R> ResponseFuture<S, R> {
    #[inline]
    pub(crate) fn at_once(future: ReplyFuture<S::Future>) -> Self {
        Self { kind: Kind::AtOnce { future } }
    }

    pub(crate) fn held(wait: Wait, service: S, request: R) -> Self {
        Self { kind: Kind::Held { wait: Some(wait), call: Box::pin(ReadyThenCall::new(service, request)) } }
    }
}

impl<S: Service<R>, R> fmt::Debug for ResponseFuture<S, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}

impl<S, R, B> Future for ResponseFuture<S, R>
where
    S: Service<R, Response = Response<B>>,
{
    type Output = Result<Response<ReplyBody<B>>, S::Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        match self.project().kind.project() {
            KindProjection::AtOnce { future } => future.poll(cx),
            KindProjection::Held { wait, call } => {
                if let Some(waiting) = wait {
                    if let Err(refusal) = ready!(waiting.as_mut().poll(cx)) {
                        return Poll::Ready(Ok(refusal.map(ReplyBody::ready)));
                    }
                    *wait = None;
                }
                let mut response = ready!(call.as_mut().poll(cx))?;
                response.extensions_mut().insert(Hit("gate"));
                Poll::Ready(Ok(response.map(ReplyBody::inner)))
            }
        }
    }
}
