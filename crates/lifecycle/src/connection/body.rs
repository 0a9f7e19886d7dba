//! Bodies that tell their connection when it waits for the client.

use std::{
    pin::Pin,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll, ready},
};

use bytes::{Buf, Bytes};
use http::Request;
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;
use pin_project_lite::pin_project;

use super::activity::Connection;

/// A request extension, which the limits set on a streaming path: there, silence is no stall.
#[derive(Clone, Debug, Default)]
pub(crate) struct MayBeSilent(pub(crate) Arc<AtomicBool>);

/// A request's body as it comes from the client, with no limit applied.
#[derive(Debug)]
pub struct ClientBody {
    body: Incoming,
    /// Weak, so that a body that the app keeps does not keep the connection. Dangling once the body has ended.
    connection: Weak<Connection>,
    may_be_silent: Option<MayBeSilent>,
    is_awaited: bool,
}

impl ClientBody {
    #[inline]
    pub(super) fn wrap(mut request: Request<Incoming>, connection: &Arc<Connection>) -> Request<Self> {
        let (mut weak, mut may_be_silent) = (Weak::new(), None);
        if !request.body().is_end_stream() {
            weak = Arc::downgrade(connection);
            may_be_silent = Some(request.extensions_mut().get_or_insert_default::<MayBeSilent>().clone());
        }
        request.map(|body| Self { body, connection: weak, may_be_silent, is_awaited: false })
    }

    fn set_awaited(&mut self, is_awaited: bool) {
        let is_awaited = is_awaited && self.may_be_silent.as_ref().is_some_and(|flag| !flag.0.load(Relaxed));
        if std::mem::replace(&mut self.is_awaited, is_awaited) != is_awaited
            && let Some(connection) = self.connection.upgrade()
        {
            connection.body_awaited(is_awaited);
        }
    }
}

impl Body for ClientBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let polled = Pin::new(&mut self.body).poll_frame(cx);
        self.set_awaited(polled.is_pending());
        if matches!(polled, Poll::Ready(None)) || self.body.is_end_stream() {
            self.set_awaited(false);
            self.connection = Weak::new();
        }
        polled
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

impl Drop for ClientBody {
    #[inline]
    fn drop(&mut self) {
        if let Some(connection) = self.connection.upgrade() {
            self.set_awaited(false);
            connection.body_abandoned();
        }
    }
}

pin_project! {
    /// HTTP/2 takes a body's data long before flow control lets it out, and the socket shows nothing
    /// of that wait. So there, each chunk counts as unsent until it is dropped.
    pub(super) struct SentBody<B> {
        #[pin]
        pub(super) body: B,
        pub(super) http2: Option<Arc<Connection>>,
    }
}

impl<B: Body<Data = Bytes>> Body for SentBody<B> {
    type Data = Chunk;
    type Error = B::Error;

    #[inline]
    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Chunk>, B::Error>>> {
        let this = self.project();
        let chunk = |bytes| Chunk { bytes, http2: this.http2.clone().inspect(|connection| connection.chunk_queued()) };
        Poll::Ready(ready!(this.body.poll_frame(cx)).map(|frame| frame.map(|frame| frame.map_data(chunk))))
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

pub(super) struct Chunk {
    bytes: Bytes,
    http2: Option<Arc<Connection>>,
}

impl Buf for Chunk {
    #[inline]
    fn remaining(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    fn chunk(&self) -> &[u8] {
        &self.bytes
    }

    #[inline]
    fn advance(&mut self, count: usize) {
        self.bytes.advance(count);
        if let Some(connection) = &self.http2 {
            connection.progress();
        }
    }
}

impl Drop for Chunk {
    #[inline]
    fn drop(&mut self) {
        if let Some(connection) = &self.http2 {
            connection.chunk_sent();
        }
    }
}
