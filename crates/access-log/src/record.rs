//! A record is stored data: a field may be added, but none renamed or removed.

use std::{borrow::Cow, time::SystemTime};

use layer_core::{Identity, RequestId, Summary, observe::Outcome};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Record<'a> {
    time: String,
    id: Option<Cow<'a, str>>,
    client: Option<Cow<'a, str>>,
    identity: Option<Cow<'a, str>>,
    method: Cow<'a, str>,
    path: Cow<'a, str>,
    status: u16,
    bytes: u64,
    duration_ms: f64,
    upstream: Option<Cow<'a, str>>,
}

impl<'a> Record<'a> {
    /// How each line begins.
    pub(crate) const START: &'static [u8] = b"{\"time\":\"";

    pub(crate) fn new(
        request: &'a Summary,
        id: Option<&'a RequestId>,
        outcome: &Outcome,
        address: &'a mut [u8; 45],
    ) -> Self {
        Self {
            time: humantime::format_rfc3339_millis(SystemTime::now()).to_string(),
            id: id.map(|id| id.as_str().into()),
            client: request.client.map(|client| layer_core::write_ip(client.0, address).into()),
            identity: request.context.identity().map(Identity::as_str).map(Into::into),
            method: request.method().into(),
            path: request.path().into(),
            status: outcome.status(),
            bytes: outcome.bytes,
            duration_ms: request.millis(),
            upstream: request.context.upstream().map(Into::into),
        }
    }

    /// Writes it to the ordinary log, under the names that a request's closing event has there. Its level is the lowest
    /// that is not filtered out, since this is its only copy.
    pub(crate) fn log(&self) {
        macro_rules! at_first_of {
            ($($level:ident),*) => {$(
                if tracing::event_enabled!(target: "access_log", tracing::Level::$level) {
                    return tracing::event!(
                        target: "access_log",
                        parent: None,
                        tracing::Level::$level,
                        reqId = self.id.as_deref(),
                        method = &*self.method,
                        path = &*self.path,
                        status = self.status,
                        durationMs = self.duration_ms,
                        bytes = self.bytes,
                        clientIp = self.client.as_deref(),
                        identity = self.identity.as_deref(),
                        upstream = self.upstream.as_deref(),
                        endedAt = self.time,
                        "request ended"
                    );
                }
            )*};
        }
        at_first_of!(INFO, WARN, ERROR);
    }
}
