//! A response's body, which tells an HTTP/2 connection when it waits for the client.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::{Buf, Bytes};
use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;

use super::activity::Connection;

pin_project! {
    /// HTTP/2 takes a body's data long before flow control lets it out, and the socket shows nothing
    /// of that wait. So there, each chunk counts as unsent until it is dropped.
    pub(super) struct SentBody<B> {
        #[pin]
        pub(super) body: B,
        pub(super) http2: Option<Stream>,
    }
}

pub(super) struct Stream {
    connection: Arc<Connection>,
    /// It has given data and has not been asked for more.
    is_parked: bool,
}

impl Stream {
    pub(super) fn of(connection: Arc<Connection>) -> Self {
        Self { connection, is_parked: false }
    }

    fn park(&mut self, is_parked: bool) {
        if std::mem::replace(&mut self.is_parked, is_parked) != is_parked {
            self.connection.response_parked(is_parked);
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.park(false);
    }
}

impl<B: Body<Data = Bytes>> Body for SentBody<B> {
    type Data = Chunk;
    type Error = B::Error;

    #[inline]
    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Chunk>, B::Error>>> {
        let mut this = self.project();
        this.http2.iter_mut().for_each(|stream| stream.park(false));
        let frame = ready!(this.body.as_mut().poll_frame(cx));
        let chunk = |bytes| {
            let http2 = this.http2.as_mut().map(|stream| {
                stream.connection.chunk_queued();
                stream.park(!this.body.is_end_stream());
                stream.connection.clone()
            });
            Chunk { bytes, http2 }
        };
        Poll::Ready(frame.map(|frame| frame.map(|frame| frame.map_data(chunk))))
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
