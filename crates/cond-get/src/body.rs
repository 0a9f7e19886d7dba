use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;

/// What ended a body other than its end: its trailers, or an error.
pub(crate) type Tail<E> = Option<Box<Result<Frame<Bytes>, E>>>;

pin_project! {
    /// The response body of a [`ConditionalService`](crate::ConditionalService).
    pub struct ResponseBody<B: Body> {
        #[pin]
        pub(crate) kind: Kind<B, B::Error>,
    }
}

pin_project! {
    #[project = KindProjection]
    pub(crate) enum Kind<B, E> {
        Unread { #[pin] body: B },
        Read { data: Bytes, tail: Tail<E> },
        // Its size is unknown, or a router would give the 304 a length of 0.
        NotModified,
    }
}

impl<B: Body> Default for ResponseBody<B> {
    fn default() -> Self {
        Self { kind: Kind::Read { data: Bytes::new(), tail: None } }
    }
}

impl<B: Body> fmt::Debug for ResponseBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseBody").finish_non_exhaustive()
    }
}

impl<B: Body<Data = Bytes>> Body for ResponseBody<B> {
    type Data = Bytes;
    type Error = B::Error;

    #[inline]
    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        match self.project().kind.project() {
            KindProjection::Unread { body } => body.poll_frame(cx),
            KindProjection::Read { data, tail } if data.is_empty() => Poll::Ready(tail.take().map(|tail| *tail)),
            KindProjection::Read { data, .. } => Poll::Ready(Some(Ok(Frame::data(std::mem::take(data))))),
            KindProjection::NotModified => Poll::Ready(None),
        }
    }

    #[inline]
    fn is_end_stream(&self) -> bool {
        match &self.kind {
            Kind::Unread { body } => body.is_end_stream(),
            Kind::Read { data, tail } => data.is_empty() && tail.is_none(),
            Kind::NotModified => true,
        }
    }

    #[inline]
    fn size_hint(&self) -> SizeHint {
        match &self.kind {
            Kind::Unread { body } => body.size_hint(),
            // With a length, the part before an error would pass for the whole.
            Kind::Read { data, tail } if tail.as_ref().is_none_or(|tail| tail.is_ok()) => {
                SizeHint::with_exact(data.len() as u64)
            }
            Kind::Read { .. } | Kind::NotModified => SizeHint::new(),
        }
    }
}
