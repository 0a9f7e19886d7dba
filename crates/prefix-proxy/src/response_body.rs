use std::{
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;
use layer_core::BoxError;
use tokio::time::{Instant, Sleep, sleep};

use crate::pool::Taken;

/// An upstream's response body. Its connection goes back to the pool when it ends, and is closed if it is dropped before.
#[derive(Debug)]
pub struct ResponseBody {
    body: Incoming,
    connection: Option<Taken>,
    /// None for a stream, which may be silent for as long as it likes.
    longest_stall: Option<Duration>,
    timer: Option<Pin<Box<Sleep>>>,
    is_stalled: bool,
}

impl ResponseBody {
    pub(crate) fn new(body: Incoming, connection: Option<Taken>, longest_stall: Duration) -> Self {
        let longest_stall = body.size_hint().exact().map(|_| longest_stall);
        let mut this = Self { body, connection, longest_stall, timer: None, is_stalled: false };
        if this.body.is_end_stream() {
            this.end();
        }
        this
    }

    fn end(&mut self) {
        if let Some(connection) = self.connection.take() {
            connection.give_back();
        }
    }

    fn poll_stall(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let Some(limit) = self.longest_stall else { return Poll::Pending };
        let timer = self.timer.get_or_insert_with(|| Box::pin(sleep(limit)));
        if !std::mem::replace(&mut self.is_stalled, true) {
            timer.as_mut().reset(Instant::now() + limit);
        }
        timer.as_mut().poll(cx)
    }
}

impl Body for ResponseBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let Poll::Ready(polled) = Pin::new(&mut self.body).poll_frame(cx) else {
            ready!(self.poll_stall(cx));
            return Poll::Ready(Some(Err("the upstream's body stopped arriving".into())));
        };
        self.is_stalled = false;
        // A server does not poll again after the last byte that it expects, or after trailers.
        if polled
            .as_ref()
            .is_none_or(|frame| frame.as_ref().is_ok_and(|frame| frame.is_trailers() || self.is_end_stream()))
        {
            self.end();
        }
        Poll::Ready(polled).map_err(Into::into)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
