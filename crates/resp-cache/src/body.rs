use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use layer_core::BoxError;
use pin_project_lite::pin_project;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::fill::Piece;

pin_project! {
    /// The inner service's body, which may be on its way into the store.
    pub struct ResponseBody<B> {
        #[pin]
        kind: Kind<B>,
    }
}

pin_project! {
    #[project = KindProjection]
    enum Kind<B> {
        Untouched { #[pin] body: B },
        Following { pieces: UnboundedReceiver<Piece<B>>, bytes_left: Option<u64> },
        Rest { body: Pin<Box<B>> },
    }
}

impl<B> ResponseBody<B> {
    #[inline]
    pub(crate) fn untouched(body: B) -> Self {
        Self { kind: Kind::Untouched { body } }
    }

    pub(crate) fn following(pieces: UnboundedReceiver<Piece<B>>, bytes_left: Option<u64>) -> Self {
        Self { kind: Kind::Following { pieces, bytes_left } }
    }
}

impl<B> fmt::Debug for ResponseBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseBody").finish_non_exhaustive()
    }
}

impl<B: Body<Data = Bytes, Error: Into<BoxError>>> Body for ResponseBody<B> {
    type Data = Bytes;
    type Error = BoxError;

    #[inline]
    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let mut kind = self.project().kind;
        loop {
            let (pieces, bytes_left) = match kind.as_mut().project() {
                KindProjection::Untouched { body } => return body.poll_frame(cx).map_err(Into::into),
                KindProjection::Rest { body } => return body.as_mut().poll_frame(cx).map_err(Into::into),
                KindProjection::Following { pieces, bytes_left } => (pieces, bytes_left),
            };
            return Poll::Ready(match ready!(pieces.poll_recv(cx)) {
                Some(Piece::Data(data, _memory)) => {
                    *bytes_left = bytes_left.map(|left| left.saturating_sub(data.len() as u64));
                    Some(Ok(Frame::data(data)))
                }
                Some(Piece::Other(frame)) => Some(frame),
                Some(Piece::Rest(body)) => {
                    kind.set(Kind::Rest { body });
                    continue;
                }
                Some(Piece::End) => None,
                None => Some(Err("the body broke off".into())),
            });
        }
    }

    #[inline]
    fn is_end_stream(&self) -> bool {
        match &self.kind {
            Kind::Untouched { body } => body.is_end_stream(),
            Kind::Rest { body } => body.is_end_stream(),
            Kind::Following { .. } => false,
        }
    }

    #[inline]
    fn size_hint(&self) -> SizeHint {
        match &self.kind {
            Kind::Untouched { body } => body.size_hint(),
            Kind::Rest { body } => body.size_hint(),
            Kind::Following { bytes_left, .. } => bytes_left.map(SizeHint::with_exact).unwrap_or_default(),
        }
    }
}
