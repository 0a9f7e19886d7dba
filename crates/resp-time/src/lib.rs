#![doc = include_str!("../README.md")]

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
    time::{Duration, Instant},
};

use http::{HeaderMap, HeaderName, HeaderValue, Request, Response};
pub use layer_core::SettingError;
use pin_project_lite::pin_project;
use tower_layer::Layer;
use tower_service::Service;

layer_core::options! {
    /// Settings of [`ResponseTimeLayer`].
    pub struct ResponseTimeOptions {
        /// Turns the layer off.
        pub disable: bool = false,
        /// The response header that carries the time.
        pub res_header: String = "x-response-time",
        /// Whether to append the time to `Server-Timing` too.
        pub server_timing: bool = false,
    }
}

#[derive(Clone, Debug)]
struct Settings {
    header: HeaderName,
    server_timing: bool,
}

impl Settings {
    fn stamp(self, headers: &mut HeaderMap, elapsed: Duration) {
        const SERVER_TIMING: HeaderName = HeaderName::from_static("server-timing");
        let _ = headers.try_insert(self.header, milliseconds(b"", elapsed, b"ms"));
        if self.server_timing {
            let _ = headers.try_append(SERVER_TIMING, milliseconds(b"total;dur=", elapsed, b""));
        }
    }
}

/// `elapsed` with three decimals, between `before` and `after`. Written backwards into a stack buffer.
fn milliseconds(before: &[u8], elapsed: Duration, after: &[u8]) -> HeaderValue {
    let mut buffer = [0; 40];
    let mut start = buffer.len();
    let mut prepend = |text: &[u8]| {
        start -= text.len();
        buffer[start..start + text.len()].copy_from_slice(text);
    };
    prepend(after);
    let mut micros = u64::try_from(elapsed.as_micros()).unwrap_or(u64::MAX);
    for place in 0.. {
        if place == 3 {
            prepend(b".");
        }
        prepend(&[b'0' + (micros % 10) as u8]);
        micros /= 10;
        if place >= 3 && micros == 0 {
            break;
        }
    }
    prepend(before);
    HeaderValue::from_bytes(&buffer[start..]).expect("digits make a header value")
}

/// Reports the response time in a header.
#[derive(Clone, Debug)]
pub struct ResponseTimeLayer(Option<Settings>);

impl ResponseTimeLayer {
    /// Checks `options` and makes the layer.
    pub fn new(options: ResponseTimeOptions) -> Result<Self, SettingError> {
        let header = layer_core::settings::header_name("resHeader", &options.res_header)?;
        Ok(Self((!options.disable).then_some(Settings { header, server_timing: options.server_timing })))
    }
}

impl Default for ResponseTimeLayer {
    fn default() -> Self {
        Self::new(ResponseTimeOptions::default()).expect("the default options are valid")
    }
}

impl<S> Layer<S> for ResponseTimeLayer {
    type Service = ResponseTimeService<S>;

    fn layer(&self, inner: S) -> ResponseTimeService<S> {
        ResponseTimeService { inner, settings: self.0.clone() }
    }
}

/// The service of a [`ResponseTimeLayer`].
#[derive(Clone, Debug)]
pub struct ResponseTimeService<S> {
    inner: S,
    settings: Option<Settings>,
}

impl<S, B, ResBody> Service<Request<B>> for ResponseTimeService<S>
where
    S: Service<Request<B>, Response = Response<ResBody>>,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = ResponseFuture<S::Future>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    #[inline]
    fn call(&mut self, request: Request<B>) -> Self::Future {
        let timing = self.settings.clone().map(|settings| (settings, Instant::now()));
        ResponseFuture { inner: self.inner.call(request), timing }
    }
}

pin_project! {
    /// The future of a [`ResponseTimeService`].
    #[derive(Debug)]
    pub struct ResponseFuture<F> {
        #[pin]
        inner: F,
        timing: Option<(Settings, Instant)>,
    }
}

impl<F, B, E> Future for ResponseFuture<F>
where
    F: Future<Output = Result<Response<B>, E>>,
{
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let mut result = ready!(this.inner.poll(cx));
        if let (Ok(response), Some((settings, started))) = (&mut result, this.timing.take()) {
            settings.stamp(response.headers_mut(), started.elapsed());
        }
        Poll::Ready(result)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn milliseconds_have_three_decimals() {
        for (micros, text) in
            [(0, "0.000ms"), (7, "0.007ms"), (412, "0.412ms"), (1_000, "1.000ms"), (12_345_678, "12345.678ms")]
        {
            assert_eq!(milliseconds(b"", Duration::from_micros(micros), b"ms"), text);
        }
        assert_eq!(milliseconds(b"total;dur=", Duration::MAX, b""), "total;dur=18446744073709551.615");
    }
}
