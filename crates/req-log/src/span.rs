//! The fields that every event of a request carries.

use std::borrow::Cow;

use http::{HeaderMap, HeaderName, request::Parts};
use layer_core::{CONTEXT_TARGET, RequestId, clip};
use tracing::Span;

use crate::{Settings, redact};

const MAX_NAME_BYTES: usize = 128;

pub(crate) fn of(settings: &Settings, head: &Parts) -> Span {
    let name = || head.headers.get(&settings.name_header).map(|name| String::from_utf8_lossy(name.as_bytes()));
    tracing::error_span!(
        target: CONTEXT_TARGET,
        "request",
        reqId = head.extensions.get().map(RequestId::as_str),
        reqName = name().as_ref().map(|name: &Cow<'_, str>| clip(name, MAX_NAME_BYTES)),
        traceId = trace_id(&head.headers),
        query = head.uri.query().filter(|_| settings.add_req).map(redact::query),
        headers = settings.add_req.then(|| redact::headers(&head.headers, settings.masked.as_deref().unwrap_or_default())),
    )
}

/// By W3C Trace Context: `version-traceid-parentid-flags`, in lower-case hex. Later versions may append fields.
fn trace_id(headers: &HeaderMap) -> Option<&str> {
    static TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");
    let mut parts = layer_core::headers::only(headers, &TRACEPARENT)?.to_str().ok()?.split('-');
    let mut hex = |length| {
        parts
            .next()
            .filter(|part| part.len() == length && part.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f')))
    };
    let (version, trace, parent, _flags) = (hex(2)?, hex(32)?, hex(16)?, hex(2)?);
    let is_set = |id: &str| id.bytes().any(|byte| byte != b'0');
    (version != "ff" && is_set(trace) && is_set(parent) && (version != "00" || parts.next().is_none())).then_some(trace)
}
