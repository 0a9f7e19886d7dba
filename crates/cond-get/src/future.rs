use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::{Bytes, BytesMut};
use http::{Response, StatusCode, header::*};
use http_body::Body;
use layer_core::{
    Relayed,
    freshness::{Condition, is_no_store, not_modified, tag_of},
};
use pin_project_lite::pin_project;

use crate::{
    ResponseBody,
    body::{Kind, Tail},
};

/// What the request allows.
#[derive(Debug)]
pub(crate) struct Plan {
    pub(crate) tag_up_to: Option<u64>,
    pub(crate) condition: Option<Condition>,
}

impl Plan {
    /// The size of the body, if it is to be read and tagged.
    #[inline]
    fn size_to_tag(&self, response: &Response<impl Body>) -> Option<usize> {
        let max = self.tag_up_to.filter(|_| response.status() == StatusCode::OK)?;
        let size = response.body().size_hint().exact().filter(|size| *size <= max)?;
        (!response.headers().contains_key(ETAG) && !is_no_store(response.headers())).then_some(size as usize)
    }

    #[inline]
    fn conclude<B: Body>(&self, mut response: Response<Kind<B, B::Error>>) -> Response<ResponseBody<B>> {
        if let Some(condition) = &self.condition
            && response.status().is_success()
            && condition.is_fresh(response.headers())
            && !is_no_store(response.headers())
        {
            not_modified(&mut response, Kind::NotModified);
        }
        response.map(|kind| ResponseBody { kind })
    }
}

pin_project! {
    /// The future of a [`ConditionalService`](crate::ConditionalService).
    pub struct ResponseFuture<F, B> {
        #[pin]
        state: State<F, B>,
        plan: Plan,
    }
}

pin_project! {
    #[project = StateProjection]
    enum State<F, B> {
        Calling { #[pin] future: F },
        Reading { #[pin] body: B, head: Response<()>, data: Bytes, size: usize },
    }
}

impl<F, B> ResponseFuture<F, B> {
    #[inline]
    pub(crate) fn new(future: F, plan: Plan) -> Self {
        Self { state: State::Calling { future }, plan }
    }
}

impl<F, B> fmt::Debug for ResponseFuture<F, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}

impl<F, B, E> Future for ResponseFuture<F, B>
where
    F: Future<Output = Result<Response<B>, E>>,
    B: Body<Data = Bytes>,
{
    type Output = Result<Response<ResponseBody<B>>, E>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        loop {
            match this.state.as_mut().project() {
                StateProjection::Calling { future } => {
                    let response = ready!(future.poll(cx))?;
                    if response.extensions().get::<Relayed>().is_some() {
                        *this.plan = Plan { tag_up_to: None, condition: None };
                    }
                    let Some(size) = this.plan.size_to_tag(&response) else {
                        return Poll::Ready(Ok(this.plan.conclude(response.map(|body| Kind::Unread { body }))));
                    };
                    let (head, body) = response.into_parts();
                    this.state.set(State::Reading {
                        body,
                        head: Response::from_parts(head, ()),
                        data: Bytes::new(),
                        size,
                    });
                }
                StateProjection::Reading { body, head, data, size } => {
                    let tail = ready!(read(body, data, *size, cx));
                    let is_whole = data.len() == *size && tail.as_ref().is_none_or(|tail| tail.is_ok());
                    if is_whole {
                        let _ = head.headers_mut().try_insert(ETAG, tag_of(data));
                    } else {
                        // The server must notice that the body is not what it promised.
                        head.headers_mut().entry(CONTENT_LENGTH).or_insert((*size).into());
                    }
                    let response = std::mem::take(head).map(|()| Kind::Read { data: std::mem::take(data), tail });
                    return Poll::Ready(Ok(this.plan.conclude(response)));
                }
            }
        }
    }
}

/// Reads to the end, or until the body has overrun its `size`. A body of one chunk is not copied.
#[inline]
fn read<B: Body<Data = Bytes>>(
    mut body: Pin<&mut B>,
    data: &mut Bytes,
    size: usize,
    cx: &mut Context<'_>,
) -> Poll<Tail<B::Error>> {
    while data.len() <= size && !body.is_end_stream() {
        match ready!(body.as_mut().poll_frame(cx)).map(|frame| frame.map(http_body::Frame::into_data)) {
            None => break,
            Some(Ok(Ok(chunk))) if data.is_empty() => *data = chunk,
            Some(Ok(Ok(chunk))) => {
                let mut joined = BytesMut::from(std::mem::take(data));
                joined.reserve(size - joined.len());
                joined.extend_from_slice(&chunk);
                *data = joined.freeze();
            }
            Some(Ok(Err(trailers))) => return Poll::Ready(Some(Box::new(Ok(trailers)))),
            Some(Err(error)) => return Poll::Ready(Some(Box::new(Err(error)))),
        }
    }
    Poll::Ready(None)
}
