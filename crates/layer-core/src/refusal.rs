use std::time::Duration;

use bytes::Bytes;
use http::{Response, StatusCode, header::RETRY_AFTER};

use crate::{TEXT, grpc, reply};

/// A layer's deliberate "no", such as a shut gate or a body over the limit.
///
/// It travels in the response's extensions: the envelope shows its message and logs no error, and
/// the metrics count it by layer and code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Refusal {
    /// The layer that refused.
    pub layer: &'static str,
    /// The HTTP status.
    pub status: StatusCode,
    /// The reason for programs, in snake case.
    pub code: &'static str,
    /// The reason for people. It is sent to the client.
    pub message: &'static str,
    /// When to try again.
    pub retry_after: Option<Duration>,
}

impl Refusal {
    /// A refusal with no advice on retrying.
    pub const fn new(layer: &'static str, status: StatusCode, code: &'static str, message: &'static str) -> Self {
        Self { layer, status, code, message, retry_after: None }
    }

    /// Adds `Retry-After`, rounded up to whole seconds.
    #[must_use]
    pub const fn retry_after(mut self, wait: Duration) -> Self {
        self.retry_after = Some(wait);
        self
    }

    /// The reply: the message as text, or for a gRPC call a trailers-only response.
    pub fn reply(self, is_grpc: bool) -> Response<Bytes> {
        let mut response = if is_grpc {
            grpc::trailers_only(grpc::code_for(self.status), self.message)
        } else {
            reply(self.status, TEXT, self.message)
        };
        if let Some(wait) = self.retry_after {
            let seconds = wait.as_secs().saturating_add(u64::from(wait.subsec_nanos() > 0));
            response.headers_mut().insert(RETRY_AFTER, seconds.into());
        }
        response.extensions_mut().insert(self);
        response
    }
}
