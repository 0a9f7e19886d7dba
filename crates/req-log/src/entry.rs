//! The opening and the closing event.

use std::{io::Write, net::IpAddr, time::Instant};

use http::{Method, request::Parts, uri::PathAndQuery};
use layer_core::{
    ClientAddr, RequestContext, Route, RouteKind,
    observe::{Ending, Observer, Outcome},
};
use tracing::{Level, Span};

use crate::{LogLevel, Settings, span};

/// What is kept of a request until its closing event.
#[derive(Debug)]
pub struct Entry(Box<Kept>);

/// Boxed, since each layer outside moves it with the response's future, and again with its body.
#[derive(Debug)]
struct Kept {
    span: Span,
    context: RequestContext,
    started: Instant,
    method: Method,
    target: Option<PathAndQuery>,
    client: Option<ClientAddr>,
    level: LogLevel,
    use_dev: bool,
    is_entered: bool,
}

impl Entry {
    pub(crate) fn open(settings: &Settings, head: &mut Parts) -> Self {
        let entry = Box::new(Kept {
            started: Instant::now(),
            span: span::of(settings, head),
            context: RequestContext::attach(&mut head.extensions),
            method: head.method.clone(),
            target: head.uri.path_and_query().cloned(),
            client: ClientAddr::of(&head.extensions),
            level: settings.level,
            use_dev: settings.use_dev,
            is_entered: false,
        });
        tracing::debug!(target: "req_log", parent: &entry.span, method = entry.method(), path = entry.path(), "request started");
        Self(entry)
    }
}

impl Kept {
    fn method(&self) -> &str {
        span::clip(self.method.as_str(), 32)
    }

    fn path(&self) -> &str {
        span::clip(self.target.as_ref().map_or("", PathAndQuery::path), 1024)
    }
}

const MAX_ADDRESS_BYTES: usize = 45;

/// `Display` takes longer for an IPv4 address than the rest of the line does.
fn address(ClientAddr(ip): ClientAddr, buffer: &mut [u8; MAX_ADDRESS_BYTES]) -> &str {
    let mut rest = &mut buffer[..];
    match ip {
        IpAddr::V6(ip) => drop(write!(rest, "{ip}")),
        IpAddr::V4(ip) => {
            for (octet, before) in ip.octets().into_iter().zip(["", ".", ".", "."]) {
                let _ = (rest.write(before.as_bytes()), rest.write(itoa::Buffer::new().format(octet).as_bytes()));
            }
        }
    }
    let length = MAX_ADDRESS_BYTES - rest.len();
    str::from_utf8(&buffer[..length]).unwrap_or_default()
}

/// `tracing` needs each event's level at compile time.
macro_rules! event_at {
    ($level:expr, $span:expr, $($fields:tt)*) => {
        match $level {
            LogLevel::Error => tracing::event!(target: "req_log", parent: $span, Level::ERROR, $($fields)*),
            LogLevel::Warn => tracing::event!(target: "req_log", parent: $span, Level::WARN, $($fields)*),
            LogLevel::Info => tracing::event!(target: "req_log", parent: $span, Level::INFO, $($fields)*),
            LogLevel::Debug => tracing::event!(target: "req_log", parent: $span, Level::DEBUG, $($fields)*),
            LogLevel::Trace => tracing::event!(target: "req_log", parent: $span, Level::TRACE, $($fields)*),
        }
    };
}

impl Observer for Entry {
    #[inline]
    fn around<T>(&self, poll: impl FnOnce() -> T) -> T {
        self.0.span.in_scope(poll)
    }

    /// By hand, since no guard can span the destructors of the inner future or body.
    fn before_drop(&mut self) {
        self.0.is_entered = self.0.span.with_subscriber(|(id, subscriber)| subscriber.enter(id)).is_some();
    }

    fn on_body_error(&mut self, error: &dyn std::fmt::Display) {
        tracing::error!(target: "req_log", parent: &self.0.span, %error, "the response body failed");
    }

    fn on_end(self, outcome: &Outcome) {
        let kept = self.0;
        if kept.is_entered {
            kept.span.with_subscriber(|(id, subscriber)| subscriber.exit(id));
        }
        let (status, route) = (outcome.status(), kept.context.route());
        let is_routine = status < 400 && route.is_some_and(|route| route.kind() == RouteKind::Operational);
        let level = if is_routine && kept.level != LogLevel::Trace { LogLevel::Debug } else { kept.level };
        let millis = kept.started.elapsed().as_micros() as f64 / 1000.0;
        let aborted = outcome.ending != Ending::Complete;
        if kept.use_dev {
            let (method, path, bytes) = (kept.method(), kept.path(), outcome.bytes);
            return event_at!(
                level,
                &kept.span,
                grpcStatus = outcome.grpc_status,
                aborted = aborted.then_some(true),
                "{method} {path} {status} {millis:.1}ms {bytes}B"
            );
        }
        let mut digits = [0; MAX_ADDRESS_BYTES];
        event_at!(
            level,
            &kept.span,
            message = "request ended",
            method = kept.method(),
            path = kept.path(),
            route = route.map(Route::as_str),
            status,
            grpcStatus = outcome.grpc_status,
            durationMs = millis,
            bytes = outcome.bytes,
            clientIp = kept.client.map(|client| address(client, &mut digits)),
            aborted,
        );
    }
}
