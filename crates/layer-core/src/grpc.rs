//! The little of gRPC that a layer needs in order to refuse a call or read its result.

use std::fmt::Write;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode, header::CONTENT_TYPE};

use crate::{Final, reply};

/// The status of a call to a method that the server does not have.
pub const UNIMPLEMENTED: u8 = 12;

const UNKNOWN: u8 = 2;
static STATUS: HeaderName = HeaderName::from_static("grpc-status");
static MESSAGE: HeaderName = HeaderName::from_static("grpc-message");

/// Whether these are the headers of a gRPC request or response. gRPC-Web is not gRPC.
#[inline]
pub fn is_grpc(headers: &HeaderMap) -> bool {
    headers
        .get(CONTENT_TYPE)
        .and_then(|value| value.as_bytes().strip_prefix(b"application/grpc"))
        .is_some_and(|rest| matches!(rest, [] | [b'+' | b';', ..]))
}

/// Whether `request` is a gRPC call: a POST with gRPC's content type.
#[inline]
pub fn is_call<B>(request: &Request<B>) -> bool {
    request.method() == Method::POST && is_grpc(request.headers())
}

/// The gRPC status in these headers or trailers. One outside 0 to 16 reads as `UNKNOWN`.
pub fn code_in(headers: &HeaderMap) -> Option<u8> {
    let code = headers.get(&STATUS)?.to_str().ok().and_then(|text| text.parse().ok());
    Some(code.filter(|code| *code <= 16).unwrap_or(UNKNOWN))
}

/// The gRPC status that means what `status` does.
pub fn code_for(status: StatusCode) -> u8 {
    match status.as_u16() {
        499 => 1,
        400 | 415 | 422 => 3,
        408 | 504 => 4,
        404 | 410 => 5,
        403 => 7,
        413 | 429 | 431 => 8,
        412 => 9,
        409 => 10,
        416 => 11,
        405 | 501 => UNIMPLEMENTED,
        500 => 13,
        502 | 503 => 14,
        401 => 16,
        _ => UNKNOWN,
    }
}

/// The HTTP status that `google.rpc.Code` gives for a gRPC status.
pub fn http_status_for(code: u8) -> u16 {
    match code {
        0 => 200,
        1 => 499,
        3 | 9 | 11 => 400,
        4 => 504,
        5 => 404,
        6 | 10 => 409,
        7 => 403,
        8 => 429,
        UNIMPLEMENTED => 501,
        14 => 503,
        16 => 401,
        _ => 500,
    }
}

/// A final response that ends a call with `code` and no message frames.
pub fn trailers_only(code: u8, message: &str) -> Response<Bytes> {
    let mut response = reply(StatusCode::OK, HeaderValue::from_static("application/grpc"), Bytes::new());
    response.headers_mut().insert(&STATUS, u16::from(code).into());
    if let Ok(message) = HeaderValue::try_from(percent_encoded(message)) {
        response.headers_mut().insert(&MESSAGE, message);
    }
    response.extensions_mut().insert(Final);
    response
}

fn percent_encoded(message: &str) -> String {
    // Clients refuse trailers over 8 KiB, and a byte can take three.
    const MAX_BYTES: usize = 2048;
    let mut encoded = String::new();
    for byte in crate::clip(message, MAX_BYTES).trim().bytes() {
        if matches!(byte, b' '..=b'~') && byte != b'%' {
            encoded.push(byte.into());
        } else {
            let _ = write!(encoded, "%{byte:02X}");
        }
    }
    encoded
}
