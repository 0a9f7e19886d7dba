//! Logs a fault and writes its reply.

use std::borrow::Cow;

use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, StatusCode, header::*};
use layer_core::{ErrorCode, Final, JSON, RequestId, grpc, panic::Panic, strip_for_head};
use serde::Serialize;
use serde_json::Value;

use crate::{ErrorFormat, ErrorOptions, HttpError, error::Fault};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    pub(crate) is_enabled: bool,
    pub(crate) is_logged: bool,
    exposes_server_errors: bool,
    pub(crate) format: ErrorFormat,
}

impl From<ErrorOptions> for Settings {
    fn from(options: ErrorOptions) -> Self {
        Self {
            is_enabled: !options.disable,
            is_logged: options.is_logged,
            exposes_server_errors: options.is_server_error_exposed,
            format: options.format,
        }
    }
}

impl Default for Settings {
    fn default() -> Self {
        ErrorOptions::default().into()
    }
}

/// The settings, and what must be remembered of a request in order to report its failure.
#[derive(Debug, Default)]
pub(crate) struct Reporter {
    pub(crate) settings: Settings,
    id: Option<RequestId>,
    pub(crate) is_head: bool,
    pub(crate) is_grpc: bool,
}

impl Reporter {
    #[inline]
    pub(crate) fn new<B>(settings: Settings, request: &Request<B>) -> Self {
        Self {
            settings,
            id: request.extensions().get().cloned(),
            is_head: request.method() == Method::HEAD,
            is_grpc: grpc::is_call(request),
        }
    }

    /// Reports an inner service that gave no response at all.
    #[cold]
    pub(crate) fn failure(&self, error: HttpError) -> Response<Bytes> {
        let (head, fault) = error.into_parts();
        self.log(head.status(), &fault);
        if self.settings.is_enabled || self.is_grpc { self.reply(head, &fault) } else { head.map(|()| Bytes::new()) }
    }

    pub(crate) fn log(&self, status: StatusCode, fault: &Fault) {
        if !self.settings.is_logged {
            return;
        }
        let (id, code) = (self.id.as_ref().map(RequestId::as_str), fault.code.as_deref());
        if status.is_server_error() {
            let backtrace = fault.source.as_ref().and_then(|source| source.downcast_ref::<Panic>()?.backtrace());
            tracing::error!(
                reqId = id,
                status = status.as_u16(),
                error = fault.to_string(),
                code,
                data = fault.data.as_ref().map(ToString::to_string),
                backtrace = backtrace.map(ToString::to_string),
                "request failed"
            );
        } else if fault.source.is_some() {
            tracing::debug!(reqId = id, status = status.as_u16(), error = fault.to_string(), code, "request rejected");
        }
    }

    /// The final reply, in the form that this request needs.
    pub(crate) fn reply(&self, head: Response<()>, fault: &Fault) -> Response<Bytes> {
        let mut response = if self.is_grpc { self.grpc_status(head, fault) } else { self.envelope(head, fault) };
        if self.is_head {
            strip_for_head(&mut response);
        }
        response.extensions_mut().insert(Final);
        response
    }

    fn grpc_status(&self, head: Response<()>, fault: &Fault) -> Response<Bytes> {
        // A 404 that says nothing is the router's: there is no such method.
        let is_unrouted = head.status() == StatusCode::NOT_FOUND && fault.message.is_none();
        let code = if is_unrouted { grpc::UNIMPLEMENTED } else { grpc::code_for(head.status()) };
        let (status, _) = grpc::trailers_only(code, &self.visible(head.status(), fault).0).into_parts();
        let mut response = with_new_body(head, fault, Bytes::new());
        *response.status_mut() = status.status;
        response.headers_mut().extend(status.headers);
        response
    }

    pub(crate) fn envelope(&self, head: Response<()>, fault: &Fault) -> Response<Bytes> {
        let (status, reason) = (head.status().as_u16(), reason(head.status()));
        let (message, data) = self.visible(head.status(), fault);
        let extra = Extra { request_id: self.id.as_ref().map(RequestId::as_str), code: fault.code.as_deref() };
        let (content_type, body) = match self.settings.format {
            ErrorFormat::Envelope => (
                JSON,
                to_json(&Envelope { error: reason, message: &message, data, status, status_code: status, extra }),
            ),
            ErrorFormat::Problem => {
                let problem = Problem { r#type: "about:blank", title: reason, status, detail: &message, data, extra };
                (HeaderValue::from_static("application/problem+json"), to_json(&problem))
            }
        };
        let mut response = with_new_body(head, fault, body);
        response.headers_mut().insert(CONTENT_TYPE, content_type);
        response
    }

    /// The message and data that the client may see.
    fn visible<'a>(&self, status: StatusCode, fault: &'a Fault) -> (Cow<'a, str>, Option<&'a Value>) {
        let is_exposed = status.is_server_error() && self.settings.exposes_server_errors;
        if status.is_server_error() && !is_exposed && !fault.is_public {
            return (reason(status).into(), None);
        }
        let message = match (&fault.message, &fault.source) {
            (Some(message), _) => Cow::Borrowed(&**message),
            (None, Some(source)) if is_exposed => source.to_string().into(),
            _ => reason(status).into(),
        };
        (message, fault.data.as_ref())
    }
}

fn with_new_body(mut head: Response<()>, fault: &Fault, body: Bytes) -> Response<Bytes> {
    for about_the_old_body in [CONTENT_LENGTH, CONTENT_ENCODING, TRANSFER_ENCODING, ETAG, LAST_MODIFIED] {
        head.headers_mut().remove(about_the_old_body);
    }
    if let Some(code) = &fault.code {
        head.extensions_mut().insert(ErrorCode(code.clone()));
    }
    head.map(|()| body)
}

fn reason(status: StatusCode) -> &'static str {
    status.canonical_reason().unwrap_or(if status.is_server_error() { "Server Error" } else { "Client Error" })
}

fn to_json(body: &impl Serialize) -> Bytes {
    let mut json = Vec::with_capacity(256);
    serde_json::to_writer(&mut json, body).expect("text, numbers and JSON values always serialise");
    json.into()
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<'a> {
    error: &'a str,
    message: &'a str,
    data: Option<&'a Value>,
    status: u16,
    status_code: u16,
    #[serde(flatten)]
    extra: Extra<'a>,
}

#[derive(Serialize)]
struct Problem<'a> {
    r#type: &'a str,
    title: &'a str,
    status: u16,
    detail: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<&'a Value>,
    #[serde(flatten)]
    extra: Extra<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Extra<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    request_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    code: Option<&'a str>,
}
