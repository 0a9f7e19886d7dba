//! A request's body on its way upstream.

use std::{
    fmt, mem,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use http_body_util::{BodyExt, combinators::UnsyncBoxBody};
use layer_core::BoxError;
use parking_lot::Mutex;
use tokio::time::Instant;

pub(crate) enum Outgoing {
    Whole(Bytes),
    Stream(UnsyncBoxBody<Bytes, BoxError>, Upload),
}

/// Tells the request's future whose turn it is, since the body itself is with the connection.
pub(crate) type Upload = Arc<Mutex<Progress>>;

#[derive(Clone, Copy)]
pub(crate) enum Progress {
    AwaitsUpstream { since: Instant },
    AwaitsClient,
    Broke,
}

impl Outgoing {
    pub(crate) fn new(body: impl Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static) -> Self {
        if body.is_end_stream() {
            return Self::Whole(Bytes::new());
        }
        let upload = Arc::new(Mutex::new(Progress::AwaitsUpstream { since: Instant::now() }));
        Self::Stream(body.map_err(Into::into).boxed_unsync(), upload)
    }

    /// Reads a small body, so that it can be sent again.
    pub(crate) async fn read_if_small(&mut self) -> Result<(), BoxError> {
        const MAX_REPLAYED_BYTES: u64 = 64 * 1024;
        if let Self::Stream(body, _) = self
            && body.size_hint().exact().is_some_and(|length| length <= MAX_REPLAYED_BYTES)
        {
            *self = Self::Whole(body.collect().await?.to_bytes());
        }
        Ok(())
    }
}

impl fmt::Debug for Outgoing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Outgoing")
    }
}

impl Body for Outgoing {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        match self.get_mut() {
            Self::Whole(bytes) => Poll::Ready((!bytes.is_empty()).then(|| Ok(Frame::data(mem::take(bytes))))),
            Self::Stream(body, upload) => {
                let polled = Pin::new(body).poll_frame(cx);
                *upload.lock() = match polled {
                    Poll::Pending => Progress::AwaitsClient,
                    Poll::Ready(Some(Err(_))) => Progress::Broke,
                    Poll::Ready(_) => Progress::AwaitsUpstream { since: Instant::now() },
                };
                polled
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Self::Whole(bytes) => bytes.is_empty(),
            Self::Stream(body, _) => body.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Self::Stream(body, _) => body.size_hint(),
        }
    }
}
