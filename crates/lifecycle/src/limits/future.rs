use std::{
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use http::Response;
use layer_core::{Refusal, ReplyBody, ReplyFuture};
use pin_project_lite::pin_project;
use tokio::time::{Sleep, sleep};

use super::{TOO_SLOW, body::Breach};

/// What may yet replace the app's response.
#[derive(Debug)]
pub(super) struct Guard {
    breach: Option<Breach>,
    timeout: Option<Duration>,
    /// Made only if the app does not answer at once.
    timer: Option<Pin<Box<Sleep>>>,
    is_grpc: bool,
}

impl Guard {
    pub(super) fn new(breach: Option<Breach>, timeout: Option<Duration>, is_grpc: bool) -> Self {
        Self { breach, timeout, timer: None, is_grpc }
    }

    fn refusal(&mut self, is_pending: bool, cx: &mut Context<'_>) -> Option<&'static Refusal> {
        self.breach.as_ref().and_then(|breach| breach.get().copied()).or_else(|| {
            let timeout = self.timeout.filter(|_| is_pending)?;
            self.timer.get_or_insert_with(|| Box::pin(sleep(timeout))).as_mut().poll(cx).is_ready().then_some(&TOO_SLOW)
        })
    }
}

pin_project! {
    /// The future of a [`LimitsService`](crate::LimitsService).
    #[derive(Debug)]
    pub struct ResponseFuture<F> {
        #[pin]
        inner: ReplyFuture<F>,
        guard: Option<Guard>,
    }
}

impl<F> ResponseFuture<F> {
    #[inline]
    pub(super) fn new(inner: ReplyFuture<F>, guard: Option<Guard>) -> Self {
        Self { inner, guard }
    }
}

impl<F: Future<Output = Result<Response<B>, E>>, B, E> Future for ResponseFuture<F> {
    type Output = Result<Response<ReplyBody<B>>, E>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let Some(guard) = this.guard else { return this.inner.poll(cx) };
        let polled = this.inner.poll(cx);
        match guard.refusal(polled.is_pending(), cx) {
            Some(refusal) => Poll::Ready(Ok(refusal.reply(guard.is_grpc).map(ReplyBody::ready))),
            None => polled,
        }
    }
}
