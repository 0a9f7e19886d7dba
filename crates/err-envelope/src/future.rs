use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use http::Response;
use http_body::Body;
use layer_core::{ReplyBody, panic};
use pin_project_lite::pin_project;

use crate::{
    HttpError,
    render::Reporter,
    triage::{Reading, Triaged, triage},
};

pin_project! {
    /// The future of an [`ErrorService`](crate::ErrorService).
    pub struct ResponseFuture<F, B> {
        #[pin]
        state: State<F, B>,
        reporter: Reporter,
    }
}

pin_project! {
    #[project = StateProjection]
    enum State<F, B> {
        Calling { #[pin] future: F },
        Reading { reading: Box<Reading<B>> },
        Failed { error: Option<HttpError> },
    }
}

impl<F, B> ResponseFuture<F, B> {
    #[inline]
    pub(crate) fn calling(future: F, reporter: Reporter) -> Self {
        Self { state: State::Calling { future }, reporter }
    }

    pub(crate) fn failed(error: HttpError, reporter: Reporter) -> Self {
        Self { state: State::Failed { error: Some(error) }, reporter }
    }
}

impl<F, B> fmt::Debug for ResponseFuture<F, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}

impl<F, B, E> Future for ResponseFuture<F, B>
where
    F: Future<Output = Result<Response<B>, E>>,
    B: Body<Data = Bytes>,
    E: Into<HttpError>,
{
    type Output = Result<Response<ReplyBody<B>>, E>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        let failed = |error: HttpError| State::Failed { error: Some(error) };
        loop {
            let next = match this.state.as_mut().project() {
                StateProjection::Calling { future } => match panic::catch(|| future.poll(cx)) {
                    Ok(Poll::Pending) => return Poll::Pending,
                    Ok(Poll::Ready(Ok(response))) if !(400..600).contains(&response.status().as_u16()) => {
                        return Poll::Ready(Ok(response.map(ReplyBody::inner)));
                    }
                    Ok(Poll::Ready(Ok(response))) => match triage(this.reporter, response) {
                        Triaged::Done(response) => return Poll::Ready(Ok(response)),
                        Triaged::Read(reading) => State::Reading { reading },
                    },
                    Ok(Poll::Ready(Err(error))) => failed(error.into()),
                    Err(panic) => failed(panic.into()),
                },
                StateProjection::Reading { reading } => {
                    return reading.poll(cx, this.reporter).map(|response| Ok(response.map(ReplyBody::ready)));
                }
                StateProjection::Failed { error } => {
                    let error = error.take().expect("polled after completion");
                    return Poll::Ready(Ok(this.reporter.failure(error).map(ReplyBody::ready)));
                }
            };
            this.state.set(next);
        }
    }
}
