use std::{
    pin::Pin,
    sync::{Arc, OnceLock},
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Buf;
use http_body::{Body, Frame, SizeHint};
use layer_core::{BoxError, Refusal};
use pin_project_lite::pin_project;
use tokio::time::{Sleep, sleep};

use super::{STALLED, TOO_LARGE};
use crate::ServerOptions;

/// Where a body notes the limit that it broke, for the response's future to find.
pub(super) type Breach = Arc<OnceLock<&'static Refusal>>;

pin_project! {
    /// A request body that fails once it is too large, or has stalled for too long.
    #[derive(Debug, Default)]
    pub struct LimitedBody<B> {
        #[pin]
        body: B,
        allowance: Option<Allowance>,
    }
}

#[derive(Debug)]
struct Allowance {
    bytes: u64,
    stall: Duration,
    /// Runs only while the app waits for the client.
    timer: Option<Pin<Box<Sleep>>>,
    breach: Breach,
}

impl<B> LimitedBody<B> {
    /// With no `breach` to report to, there are no limits.
    #[inline]
    pub(super) fn new(body: B, breach: Option<Breach>, options: &ServerOptions) -> Self {
        let allowance =
            |breach| Allowance { bytes: options.max_body_bytes, stall: options.body_timeout, timer: None, breach };
        Self { body, allowance: breach.map(allowance) }
    }
}

impl<B: Body<Error: Into<BoxError>>> Body for LimitedBody<B> {
    type Data = B::Data;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<B::Data>, BoxError>>> {
        let this = self.project();
        let Some(allowance) = this.allowance else { return this.body.poll_frame(cx).map_err(Into::into) };
        let breach = match allowance.breach.get() {
            Some(earlier) => earlier,
            None => match this.body.poll_frame(cx) {
                Poll::Pending => {
                    ready!(allowance.timer.get_or_insert_with(|| Box::pin(sleep(allowance.stall))).as_mut().poll(cx));
                    &STALLED
                }
                Poll::Ready(polled) => {
                    allowance.timer = None;
                    let data = polled.as_ref().and_then(|frame| frame.as_ref().ok()?.data_ref());
                    match allowance.bytes.checked_sub(data.map_or(0, |data| data.remaining() as u64)) {
                        Some(left) => {
                            allowance.bytes = left;
                            return Poll::Ready(polled).map_err(Into::into);
                        }
                        None => &TOO_LARGE,
                    }
                }
            },
        };
        Poll::Ready(Some(Err(allowance.breach.get_or_init(|| breach).message.into())))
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
