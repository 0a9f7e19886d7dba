//! A request's body on its way upstream, and the start of it again if the request is sent anew.

use std::{
    fmt,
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

const MAX_KEPT_BYTES: usize = 64 * 1024;

/// One attempt's view of the body. Empty, if there is no upload.
#[derive(Default)]
pub(crate) struct Outgoing {
    upload: Option<Upload>,
    attempt: u8,
    /// How many of the kept bytes it has yet to send.
    behind: usize,
}

/// The client's body, which the request's future shares with the connection.
#[derive(Clone)]
pub(crate) struct Upload(Arc<Mutex<State>>);

struct State {
    body: UnsyncBoxBody<Bytes, BoxError>,
    progress: Progress,
    /// All that has been read, while that is little and may be needed again.
    kept: Option<Vec<u8>>,
    is_answered: bool,
    has_ended: bool,
    attempt: u8,
}

#[derive(Clone, Copy)]
pub(crate) enum Progress {
    AwaitsUpstream { since: Instant },
    AwaitsClient,
    Broke,
}

impl Outgoing {
    pub(crate) fn new(body: impl Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static) -> Self {
        let upload = (!body.is_end_stream()).then(|| {
            let (body, progress) =
                (body.map_err(Into::into).boxed_unsync(), Progress::AwaitsUpstream { since: Instant::now() });
            Upload(Arc::new(Mutex::new(State {
                body,
                progress,
                kept: None,
                is_answered: false,
                has_ended: false,
                attempt: 0,
            })))
        });
        Self { upload, ..Self::default() }
    }

    pub(crate) fn upload(&self) -> Option<Upload> {
        self.upload.clone()
    }
}

impl Upload {
    pub(crate) fn progress(&self) -> Progress {
        self.0.lock().progress
    }

    /// Whether it is known to be small enough to keep whole.
    pub(crate) fn is_small(&self) -> bool {
        self.0.lock().body.size_hint().exact().is_some_and(|length| length <= MAX_KEPT_BYTES as u64)
    }

    pub(crate) fn keep(&self, is_wanted: bool) {
        self.0.lock().kept = is_wanted.then(Vec::new);
    }

    /// It is not going to be sent again, but the attempt that was answered may still be behind.
    pub(crate) fn answered(&self) {
        self.0.lock().is_answered = true;
    }

    /// The body from its start, which the earlier attempt then loses. None if too much of it has gone.
    pub(crate) fn again(&self) -> Option<Outgoing> {
        let mut state = self.0.lock();
        let behind = state.kept.as_ref()?.len();
        (state.attempt, state.progress) = (state.attempt + 1, Progress::AwaitsUpstream { since: Instant::now() });
        Some(Outgoing { upload: Some(self.clone()), attempt: state.attempt, behind })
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
        let Self { upload: Some(upload), attempt, behind } = self.get_mut() else { return Poll::Ready(None) };
        let state = &mut *upload.0.lock();
        if state.attempt != *attempt {
            return Poll::Ready(Some(Err("the request has gone another way".into())));
        }
        if let Some(kept) = state.kept.as_ref().filter(|_| std::mem::take(behind) > 0) {
            return Poll::Ready(Some(Ok(Frame::data(Bytes::copy_from_slice(kept)))));
        }
        let polled = if state.has_ended { Poll::Ready(None) } else { Pin::new(&mut state.body).poll_frame(cx) };
        state.progress = match &polled {
            Poll::Pending => Progress::AwaitsClient,
            Poll::Ready(Some(Err(_))) => Progress::Broke,
            Poll::Ready(_) => Progress::AwaitsUpstream { since: Instant::now() },
        };
        match (&polled, &mut state.kept) {
            (Poll::Ready(None), _) => state.has_ended = true,
            (Poll::Ready(Some(Ok(frame))), Some(kept)) => match frame.data_ref() {
                Some(data) if !state.is_answered && kept.len() + data.len() <= MAX_KEPT_BYTES => {
                    kept.extend_from_slice(data)
                }
                _ => state.kept = None,
            },
            _ => {}
        }
        polled
    }

    fn is_end_stream(&self) -> bool {
        self.behind == 0
            && self.upload.as_ref().is_none_or(|upload| {
                let state = upload.0.lock();
                state.attempt == self.attempt && state.body.is_end_stream()
            })
    }

    fn size_hint(&self) -> SizeHint {
        let rest = self.upload.as_ref().map_or(Some(0), |upload| upload.0.lock().body.size_hint().exact());
        rest.map(|rest| SizeHint::with_exact(rest + self.behind as u64)).unwrap_or_default()
    }
}
