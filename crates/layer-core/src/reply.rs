use std::{
    fmt, mem,
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use http::{
    HeaderValue, Response, StatusCode,
    header::{CONTENT_LENGTH, CONTENT_TYPE},
};
use pin_project_lite::pin_project;

use crate::{Answer, BoxFuture, ReplyBody};

/// The content type of JSON.
pub const JSON: HeaderValue = HeaderValue::from_static("application/json");

/// The content type of plain text.
pub const TEXT: HeaderValue = HeaderValue::from_static("text/plain; charset=utf-8");

/// A response with a status, a content type and a body.
pub fn reply(status: StatusCode, content_type: HeaderValue, body: impl Into<Bytes>) -> Response<Bytes> {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, content_type);
    response
}

/// Turns the answer to GET into that to HEAD, which has the body's length and not the body.
pub fn strip_for_head(response: &mut Response<Bytes>) {
    let length = mem::take(response.body_mut()).len();
    response.headers_mut().insert(CONTENT_LENGTH, length.into());
}

/// Gives back whatever `inner` reserved in `poll_ready`. Call it when a request will not go inward,
/// or the permit stays taken and starves the next request.
pub fn release<S: Clone>(inner: &mut S) {
    // A clone starts unready, and dropping the readied instance frees what it held.
    *inner = inner.clone();
}

pin_project! {
    /// The future of a layer that either calls its inner service or answers by itself.
    pub struct ReplyFuture<F> {
        #[pin]
        kind: Kind<F>,
    }
}

pin_project! {
    #[project = KindProjection]
    enum Kind<F> {
        Inner { #[pin] future: F },
        // Boxed, since every layer outside moves the whole future on every request.
        Now { response: Box<Response<Bytes>> },
        Later { future: BoxFuture<Response<Bytes>> },
    }
}

impl<F> ReplyFuture<F> {
    /// Waits for the inner service.
    #[inline]
    pub fn inner(future: F) -> Self {
        Self { kind: Kind::Inner { future } }
    }

    /// Answers with `response`.
    #[inline]
    pub fn now(response: Response<Bytes>) -> Self {
        Self { kind: Kind::Now { response: Box::new(response) } }
    }
}

impl<F> From<Answer> for ReplyFuture<F> {
    fn from(answer: Answer) -> Self {
        match answer {
            Answer::Now(response) => Self::now(response),
            Answer::Later(future) => Self { kind: Kind::Later { future } },
        }
    }
}

impl<F> fmt::Debug for ReplyFuture<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReplyFuture").finish_non_exhaustive()
    }
}

impl<F, B, E> Future for ReplyFuture<F>
where
    F: Future<Output = Result<Response<B>, E>>,
{
    type Output = Result<Response<ReplyBody<B>>, E>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        match self.project().kind.project() {
            KindProjection::Inner { future } => future.poll(cx).map_ok(|response| response.map(ReplyBody::inner)),
            KindProjection::Now { response } => Poll::Ready(Ok(mem::take(&mut **response).map(ReplyBody::ready))),
            KindProjection::Later { future } => {
                future.as_mut().poll(cx).map(|response| Ok(response.map(ReplyBody::ready)))
            }
        }
    }
}
