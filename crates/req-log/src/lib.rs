#![doc = include_str!("../README.md")]

mod entry;
mod redact;
mod span;

use std::{
    sync::Arc,
    task::{Context, Poll},
};

use http::{HeaderName, Request, Response};
use http_body::Body;
pub use layer_core::SettingError;
use layer_core::{
    observe::{ObservedBody, ObservedFuture, Watch},
    settings,
};
use tower_layer::Layer;
use tower_service::Service;

use crate::entry::Entry;

layer_core::options! {
    /// Settings of [`RequestLogLayer`].
    pub struct RequestLogOptions {
        /// Turns the layer off.
        pub disable: bool = false,
        /// The level of the closing event.
        pub level: LogLevel = LogLevel::Info,
        /// Whether the span has the query and the headers, redacted.
        pub add_req: bool = false,
        /// Whether the closing event is one short message, in place of fields. `kit` allows it in development only, where it is the default.
        pub use_dev: bool = false,
        /// The request header that `reqName` comes from.
        pub req_name_header: String = "x-request-name",
    }
}

/// The level of an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(rename_all = "camelCase"))]
#[allow(missing_docs, reason = "these are tracing's levels")]
#[non_exhaustive]
pub enum LogLevel {
    Error,
    Warn,
    Info,
    Debug,
    Trace,
}

/// Small enough to copy, so no request touches a shared counter.
#[derive(Clone, Debug)]
struct Settings {
    level: LogLevel,
    add_req: bool,
    use_dev: bool,
    name_header: HeaderName,
    masked: Option<Arc<[HeaderName]>>,
}

/// Gives each request a span and one closing event.
#[derive(Clone, Debug)]
pub struct RequestLogLayer(Option<Settings>);

impl RequestLogLayer {
    /// Checks `options` and makes the layer.
    pub fn new(options: RequestLogOptions) -> Result<Self, SettingError> {
        let RequestLogOptions { disable, level, add_req, use_dev, req_name_header } = options;
        let name_header = settings::header_name("reqNameHeader", &req_name_header)?;
        Ok(Self((!disable).then_some(Settings { level, add_req, use_dev, name_header, masked: None })))
    }

    /// Names headers that `add_req` must mask, besides those that look like credentials.
    #[must_use]
    pub fn mask(mut self, names: impl IntoIterator<Item = HeaderName>) -> Self {
        if let Some(settings) = self.0.as_mut().filter(|settings| settings.add_req) {
            settings.masked = Some(names.into_iter().collect());
        }
        self
    }
}

impl Default for RequestLogLayer {
    fn default() -> Self {
        Self::new(RequestLogOptions::default()).expect("the default options are valid")
    }
}

impl<S> Layer<S> for RequestLogLayer {
    type Service = RequestLogService<S>;

    fn layer(&self, inner: S) -> RequestLogService<S> {
        RequestLogService { inner, settings: self.0.clone() }
    }
}

/// The service of a [`RequestLogLayer`].
#[derive(Clone, Debug)]
pub struct RequestLogService<S> {
    inner: S,
    settings: Option<Settings>,
}

impl<S, B, ResBody> Service<Request<B>> for RequestLogService<S>
where
    S: Service<Request<B>, Response = Response<ResBody>>,
    ResBody: Body,
{
    type Response = Response<ObservedBody<ResBody, Entry>>;
    type Error = S::Error;
    type Future = ObservedFuture<S::Future, Entry>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    #[inline]
    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (mut head, body) = request.into_parts();
        let entry = self.settings.as_ref().map(|settings| Entry::open(settings, &mut head));
        let request = Request::from_parts(head, body);
        let watch = entry.map_or_else(Watch::off, |entry| Watch::new(entry, &request));
        let future = watch.around(|| self.inner.call(request));
        watch.follow(future)
    }
}
