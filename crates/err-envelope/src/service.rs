use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::{Request, Response};
use http_body::Body;
use layer_core::{ReplyBody, panic, release};
use tower_service::Service;

use crate::{
    HttpError, ResponseFuture,
    render::{Reporter, Settings},
};

/// The service of an [`ErrorLayer`](crate::ErrorLayer). It never returns an error.
#[derive(Debug)]
pub struct ErrorService<S> {
    inner: S,
    settings: Settings,
    /// An error from `poll_ready`, kept for the request that it was readying for.
    not_ready: Option<HttpError>,
}

impl<S> ErrorService<S> {
    pub(crate) fn new(inner: S, settings: Settings) -> Self {
        Self { inner, settings, not_ready: None }
    }
}

impl<S: Clone> Clone for ErrorService<S> {
    fn clone(&self) -> Self {
        Self::new(self.inner.clone(), self.settings)
    }
}

impl<S, B, ResBody> Service<Request<B>> for ErrorService<S>
where
    S: Service<Request<B>, Response = Response<ResBody>, Error: Into<HttpError>> + Clone,
    ResBody: Body<Data = Bytes>,
{
    type Response = Response<ReplyBody<ResBody>>;
    type Error = S::Error;
    type Future = ResponseFuture<S::Future, ResBody>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        if self.not_ready.is_none() {
            self.not_ready = ready!(self.inner.poll_ready(cx)).err().map(Into::into);
        }
        Poll::Ready(Ok(()))
    }

    #[inline]
    fn call(&mut self, request: Request<B>) -> Self::Future {
        let reporter = Reporter::new(self.settings, &request);
        let error = match self.not_ready.take() {
            Some(error) => error,
            None => match panic::catch(|| self.inner.call(request)) {
                Ok(future) => return ResponseFuture::calling(future, reporter),
                Err(panic) => panic.into(),
            },
        };
        release(&mut self.inner);
        ResponseFuture::failed(error, reporter)
    }
}
