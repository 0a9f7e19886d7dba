use std::{borrow::Cow, fmt, sync::Arc};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Response, StatusCode, header::IntoHeaderName};
use layer_core::{BoxError, task::cause_chain};
use serde::Serialize;
use serde_json::Value;

use crate::render::Reporter;

/// An error with an HTTP status. `?` turns any other error into a 500.
///
/// ```
/// use err_envelope::HttpError;
/// use http::{HeaderValue, StatusCode, header::RETRY_AFTER};
///
/// let error = HttpError::new(StatusCode::SERVICE_UNAVAILABLE, "The shop is closed")
///     .code("closed")
///     .data(serde_json::json!({ "opens": "09:00" }))
///     .header(RETRY_AFTER, HeaderValue::from(3600))
///     .public();
/// assert_eq!(error.status(), 503);
/// ```
///
/// It does not implement `Error`, since that would rule out `?` on every other error.
#[derive(Debug)]
pub struct HttpError(pub(crate) Box<Fault>);

#[derive(Debug, Default)]
pub(crate) struct Fault {
    pub(crate) status: StatusCode,
    pub(crate) message: Option<Cow<'static, str>>,
    pub(crate) data: Option<Value>,
    pub(crate) code: Option<Cow<'static, str>>,
    pub(crate) source: Option<BoxError>,
    pub(crate) is_public: bool,
    headers: HeaderMap,
}

impl Fault {
    /// A fault that says nothing but its status.
    pub(crate) fn bare(status: StatusCode) -> Self {
        Self { status, ..Self::default() }
    }
}

/// The response extension by which an [`HttpError`] reaches the layer.
#[derive(Clone)]
pub(crate) struct Carried(pub(crate) Arc<Fault>);

impl HttpError {
    /// An error with a message for the client. A status that is not 4xx or 5xx becomes 500.
    pub fn new(status: StatusCode, message: impl Into<Cow<'static, str>>) -> Self {
        let is_error = status.is_client_error() || status.is_server_error();
        let status = if is_error { status } else { StatusCode::INTERNAL_SERVER_ERROR };
        Self(Box::new(Fault { message: Some(message.into()), ..Fault::bare(status) }))
    }

    /// A 400.
    pub fn bad_request(message: impl Into<Cow<'static, str>>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    /// A 404.
    pub fn not_found(message: impl Into<Cow<'static, str>>) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    /// A 500.
    pub fn internal(message: impl Into<Cow<'static, str>>) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, message)
    }

    /// Adds details for the client. If they cannot be written as JSON, the error becomes a 500 that logs why.
    #[must_use]
    pub fn data(mut self, data: impl Serialize) -> Self {
        match serde_json::to_value(data) {
            Ok(data) => self.0.data = Some(data),
            Err(error) => return Self::internal(format!("the data of \"{self}\" is not JSON")).source(error),
        }
        self
    }

    /// Adds a code for programs to match on. It also labels the error in metrics, so keep codes few.
    #[must_use]
    pub fn code(mut self, code: impl Into<Cow<'static, str>>) -> Self {
        self.0.code = Some(code.into());
        self
    }

    /// Adds a response header.
    #[must_use]
    pub fn header(mut self, name: impl IntoHeaderName, value: HeaderValue) -> Self {
        self.0.headers.append(name, value);
        self
    }

    /// Adds the cause. It is logged, not sent.
    #[must_use]
    pub fn source(mut self, source: impl Into<BoxError>) -> Self {
        self.0.source = Some(source.into());
        self
    }

    /// Sends the message and data even though this is a 5xx.
    #[must_use]
    pub fn public(mut self) -> Self {
        self.0.is_public = true;
        self
    }

    /// The HTTP status.
    pub fn status(&self) -> StatusCode {
        self.0.status
    }

    /// The error as a response: an envelope in the default format, which the layer completes and logs.
    pub fn into_http<B: From<Bytes>>(self) -> Response<B> {
        let (head, fault) = self.into_parts();
        let mut response = Reporter::default().envelope(head, &fault);
        response.extensions_mut().insert(Carried(Arc::new(fault)));
        response.map(B::from)
    }

    pub(crate) fn into_parts(mut self) -> (Response<()>, Fault) {
        let mut head = Response::new(());
        *head.status_mut() = self.0.status;
        *head.headers_mut() = std::mem::take(&mut self.0.headers);
        (head, *self.0)
    }
}

impl<E: Into<BoxError>> From<E> for HttpError {
    fn from(error: E) -> Self {
        Self(Box::new(Fault::bare(StatusCode::INTERNAL_SERVER_ERROR))).source(error)
    }
}

impl fmt::Display for HttpError {
    /// The message and all its causes, private ones too.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.message, &self.source) {
            (Some(message), Some(source)) => write!(f, "{message}: {}", cause_chain(&**source)),
            (Some(message), None) => f.write_str(message),
            (None, Some(source)) => f.write_str(&cause_chain(&**source)),
            (None, None) => self.status.fmt(f),
        }
    }
}

#[cfg(feature = "axum")]
impl axum_core::response::IntoResponse for HttpError {
    fn into_response(self) -> axum_core::response::Response {
        self.into_http()
    }
}
