use std::{
    fmt, mem,
    pin::Pin,
    task::{Context, Poll, Waker, ready},
};

use pin_project_lite::pin_project;
use tower_service::Service;

/// Moves the wait for readiness into the response future.
///
/// The layers above it are then always ready, so a saturated app delays only its own requests. A
/// service that is ready is called in place, with no clone.
#[derive(Clone, Debug)]
pub struct AlwaysReady<S>(S);

impl<S> AlwaysReady<S> {
    /// Wraps `inner`.
    pub fn new(inner: S) -> Self {
        Self(inner)
    }
}

impl<S: Service<R> + Clone, R> Service<R> for AlwaysReady<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = ReadyThenCall<S, R>;

    #[inline]
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        Poll::Ready(Ok(()))
    }

    #[inline]
    fn call(&mut self, request: R) -> Self::Future {
        // If this is pending, the future polls the same instance again with a real waker.
        let state = match self.0.poll_ready(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(Ok(())) => State::Calling { future: self.0.call(request) },
            Poll::Ready(Err(error)) => {
                crate::release(&mut self.0);
                State::Failed { error: Some(error) }
            }
            Poll::Pending => {
                let fresh = self.0.clone();
                return ReadyThenCall::new(mem::replace(&mut self.0, fresh), request);
            }
        };
        ReadyThenCall { state }
    }
}

pin_project! {
    /// Waits until a service is ready, then calls it.
    pub struct ReadyThenCall<S: Service<R>, R> {
        #[pin]
        state: State<S, R, S::Future, S::Error>,
    }
}

pin_project! {
    #[project = StateProjection]
    enum State<S, R, F, E> {
        // Boxed, so that the rare wait does not enlarge every request's future.
        Waiting { call: Option<Box<(S, R)>> },
        Calling { #[pin] future: F },
        Failed { error: Option<E> },
    }
}

impl<S: Service<R>, R> ReadyThenCall<S, R> {
    /// Nothing is polled until this future is.
    pub fn new(service: S, request: R) -> Self {
        Self { state: State::Waiting { call: Some(Box::new((service, request))) } }
    }
}

impl<S: Service<R>, R> fmt::Debug for ReadyThenCall<S, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReadyThenCall").finish_non_exhaustive()
    }
}

impl<S: Service<R>, R> Future for ReadyThenCall<S, R> {
    type Output = Result<S::Response, S::Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        const ENDED: &str = "polled after completion";
        let mut state = self.project().state;
        loop {
            match state.as_mut().project() {
                StateProjection::Calling { future } => return future.poll(cx),
                StateProjection::Failed { error } => return Poll::Ready(Err(error.take().expect(ENDED))),
                StateProjection::Waiting { call } => {
                    ready!(call.as_mut().expect(ENDED).0.poll_ready(cx))?;
                    let (mut service, request) = *call.take().expect(ENDED);
                    state.set(State::Calling { future: service.call(request) });
                }
            }
        }
    }
}
