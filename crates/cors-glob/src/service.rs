use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll, ready},
};

use http::{
    Method, Request, Response,
    header::{ACCESS_CONTROL_REQUEST_METHOD, ORIGIN},
};
use layer_core::{Lease, ReplyBody, ReplyFuture, Shared, release};
use pin_project_lite::pin_project;
use tower_service::Service;

use crate::policy::{Policy, Verdict};

/// The service of a [`CorsLayer`](crate::CorsLayer).
#[derive(Clone, Debug)]
pub struct CorsService<S> {
    pub(crate) inner: S,
    pub(crate) policy: Option<Shared<Policy>>,
}

impl<S, B, ResBody> Service<Request<B>> for CorsService<S>
where
    S: Service<Request<B>, Response = Response<ResBody>> + Clone,
{
    type Response = Response<ReplyBody<ResBody>>;
    type Error = S::Error;
    type Future = ResponseFuture<S::Future>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    #[inline]
    fn call(&mut self, request: Request<B>) -> Self::Future {
        let headers = request.headers();
        if let Some(policy) = &self.policy
            && request.method() == Method::OPTIONS
            && headers.contains_key(ORIGIN)
            && let Some(method) = headers.get(ACCESS_CONTROL_REQUEST_METHOD)
        {
            release(&mut self.inner);
            return ResponseFuture { inner: ReplyFuture::now(policy.answer_preflight(headers, method)), judged: None };
        }
        let judged = self.policy.as_ref().map(|policy| (policy.lease(), policy.judge(headers)));
        ResponseFuture { inner: ReplyFuture::inner(self.inner.call(request)), judged }
    }
}

pin_project! {
    /// The future of a [`CorsService`].
    pub struct ResponseFuture<F> {
        #[pin]
        inner: ReplyFuture<F>,
        judged: Option<(Lease<Policy>, Verdict)>,
    }
}

impl<F> fmt::Debug for ResponseFuture<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}

impl<F, B, E> Future for ResponseFuture<F>
where
    F: Future<Output = Result<Response<B>, E>>,
{
    type Output = Result<Response<ReplyBody<B>>, E>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let mut result = ready!(this.inner.poll(cx));
        if let (Ok(response), Some((policy, verdict))) = (&mut result, this.judged.take()) {
            policy.decorate(verdict, response.headers_mut());
        }
        Poll::Ready(result)
    }
}
