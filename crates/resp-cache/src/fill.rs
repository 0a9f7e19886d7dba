//! Reads a body into the store at the origin's pace, while its client follows at its own.

use std::{
    future::poll_fn,
    pin::{Pin, pin},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use http_body::{Body, Frame};
use layer_core::BoxError;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, mpsc::UnboundedSender},
    time::sleep,
};

pub(crate) enum Piece<B> {
    /// With the memory that it takes.
    Data(Bytes, OwnedSemaphorePermit),
    Other(Result<Frame<Bytes>, BoxError>),
    /// The body is not going to be stored, so its client reads the rest by itself.
    Rest(Pin<Box<B>>),
    End,
}

pub(crate) struct Limits {
    pub(crate) max_bytes: usize,
    /// A permit per byte that is arriving.
    pub(crate) memory: Arc<Semaphore>,
    /// How long to go on once the client has left.
    pub(crate) patience: Duration,
}

/// `conclude` gets the whole body, or None, before the client has its last byte.
pub(crate) async fn fill<B>(
    body: B,
    limits: Limits,
    client: UnboundedSender<Piece<B>>,
    conclude: impl FnOnce(Option<Bytes>),
) where
    B: Body<Data = Bytes, Error: Into<BoxError>>,
{
    /// What a piece costs beyond its bytes, so that tiny ones are bounded too.
    const PIECE_BYTES: usize = 128;
    let (mut body, mut whole, mut held) = (Box::pin(body), Vec::new(), None);
    let mut deserted = pin!(async {
        client.closed().await;
        sleep(limits.patience).await;
    });
    let take = |bytes: usize| limits.memory.clone().try_acquire_many_owned(bytes.try_into().ok()?).ok();
    let mut last = None;
    let (is_whole, end) = loop {
        if body.is_end_stream() {
            break (true, Piece::End);
        }
        let _ = last.take().map(|piece| client.send(piece));
        let frame = tokio::select! {
            frame = poll_fn(|cx| body.as_mut().poll_frame(cx).map_err(Into::into)) => frame,
            () = &mut deserted => return,
        };
        let data = match frame.map(|frame| frame.map(Frame::into_data)) {
            None => break (true, Piece::End),
            Some(Ok(Ok(data))) => data,
            Some(Ok(Err(trailers))) => break (false, Piece::Other(Ok(trailers))),
            Some(Err(error)) => break (false, Piece::Other(Err(error))),
        };
        let fits = whole.len() + data.len() <= limits.max_bytes;
        let Some((copied, queued)) = fits.then(|| take(data.len()).zip(take(data.len() + PIECE_BYTES))).flatten()
        else {
            last = Some(Piece::Other(Ok(Frame::data(data))));
            break (false, Piece::Rest(body));
        };
        whole.extend_from_slice(&data);
        match &mut held {
            Some(earlier) => OwnedSemaphorePermit::merge(earlier, copied),
            None => held = Some(copied),
        }
        last = Some(Piece::Data(data, queued));
    };
    conclude(is_whole.then(|| whole.into_boxed_slice().into()));
    last.into_iter().chain([end, Piece::End]).for_each(|piece| drop(client.send(piece)));
}
