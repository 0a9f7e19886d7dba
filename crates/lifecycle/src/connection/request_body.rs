//! A request's body, which tells its connection when it waits for the client.

use std::{
    future::poll_fn,
    pin::Pin,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll},
};

use bytes::Bytes;
use http::{Request, header::EXPECT};
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;

use super::activity::Connection;

/// A request extension, which the limits set on a streaming path: there, silence is no stall.
#[derive(Clone, Debug, Default)]
pub(crate) struct MayBeSilent(pub(crate) Arc<AtomicBool>);

/// A request's body as it comes from the client, with no limit applied.
#[derive(Debug)]
pub struct ClientBody {
    /// Taken only on drop.
    body: Option<Incoming>,
    /// None once the body has ended.
    rest: Option<Rest>,
}

#[derive(Debug)]
struct Rest {
    /// Weak, so that a body that the app keeps does not keep the connection.
    connection: Weak<Connection>,
    may_be_silent: MayBeSilent,
    is_awaited: bool,
    is_touched: bool,
    /// The client sends it only when asked.
    is_held_back: bool,
}

impl ClientBody {
    #[inline]
    pub(super) fn wrap(mut request: Request<Incoming>, connection: &Arc<Connection>) -> Request<Self> {
        let rest = (!request.body().is_end_stream()).then(|| {
            connection.body_untouched(true);
            Rest {
                connection: Arc::downgrade(connection),
                may_be_silent: request.extensions_mut().get_or_insert_default::<MayBeSilent>().clone(),
                is_awaited: false,
                is_touched: false,
                is_held_back: request.headers().contains_key(EXPECT),
            }
        });
        request.map(|body| Self { body: Some(body), rest })
    }
}

impl Rest {
    fn polled(&mut self, is_pending: bool) {
        let is_awaited = is_pending && !self.may_be_silent.0.load(Relaxed);
        if (!self.is_touched || self.is_awaited != is_awaited)
            && let Some(connection) = self.connection.upgrade()
        {
            connection.body_untouched(false);
            if self.is_awaited != is_awaited {
                connection.body_awaited(is_awaited);
            }
        }
        (self.is_touched, self.is_awaited) = (true, is_awaited);
    }

    /// HTTP/1 can go on only after the body. A small one is read and thrown away; after any other, the
    /// response must say that the connection ends, or the client would lose its next request.
    #[cold]
    fn abandon(mut self, mut body: Incoming) {
        const MAX_DISCARDED_BYTES: u64 = 256 * 1024;
        let has_stalled = self.is_awaited;
        self.polled(false);
        let Some(connection) = self.connection.upgrade().filter(|connection| !connection.is_http2()) else { return };
        let is_small = body.size_hint().exact().is_some_and(|left| left <= MAX_DISCARDED_BYTES);
        match tokio::runtime::Handle::try_current() {
            Ok(runtime) if is_small && !self.is_held_back && !has_stalled => drop(runtime.spawn(async move {
                while let Some(Ok(_)) = poll_fn(|cx| Pin::new(&mut body).poll_frame(cx)).await {}
                // What was read meanwhile was not the start of a head.
                self.connection.upgrade().inspect(|connection| connection.head_ended());
            })),
            _ => connection.body_abandoned(),
        }
    }
}

impl Body for ClientBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let polled = self.body.as_mut().map_or(Poll::Ready(None), |body| Pin::new(body).poll_frame(cx));
        if let Some(rest) = &mut self.rest {
            rest.polled(polled.is_pending());
        }
        if matches!(polled, Poll::Ready(None)) || self.is_end_stream() {
            self.rest = None;
        }
        polled
    }

    #[inline]
    fn is_end_stream(&self) -> bool {
        self.body.as_ref().is_none_or(Body::is_end_stream)
    }

    #[inline]
    fn size_hint(&self) -> SizeHint {
        self.body.as_ref().map(Body::size_hint).unwrap_or_default()
    }
}

impl Drop for ClientBody {
    #[inline]
    fn drop(&mut self) {
        if let Some((rest, body)) = self.rest.take().zip(self.body.take()) {
            rest.abandon(body);
        }
    }
}
