//! The opening and the closing event.

use std::time::Instant;

use http::{Method, request::Parts, uri::PathAndQuery};
use layer_core::{
    ClientAddr, RequestContext, Route, RouteKind,
    observe::{Ending, Observer, Outcome},
};
use tracing::{Level, Span};

use crate::{LogLevel, Settings, span};

/// What is kept of a request until its closing event.
#[derive(Debug)]
pub struct Entry {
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
        let entry = Self {
            started: Instant::now(),
            span: span::of(settings, head),
            context: RequestContext::attach(&mut head.extensions),
            method: head.method.clone(),
            target: head.uri.path_and_query().cloned(),
            client: ClientAddr::of(&head.extensions),
            level: settings.level,
            use_dev: settings.use_dev,
            is_entered: false,
        };
        tracing::debug!(target: "req_log", parent: &entry.span, method = entry.method(), path = entry.path(), "request started");
        entry
    }

    fn method(&self) -> &str {
        span::clip(self.method.as_str(), 32)
    }

    fn path(&self) -> &str {
        span::clip(self.target.as_ref().map_or("", PathAndQuery::path), 1024)
    }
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
        self.span.in_scope(poll)
    }

    /// By hand, since no guard can span the destructors of the inner future or body.
    fn before_drop(&mut self) {
        self.is_entered = self.span.with_subscriber(|(id, subscriber)| subscriber.enter(id)).is_some();
    }

    fn on_body_error(&mut self, error: &dyn std::fmt::Display) {
        tracing::error!(target: "req_log", parent: &self.span, %error, "the response body failed");
    }

    fn on_end(self, outcome: &Outcome) {
        if self.is_entered {
            self.span.with_subscriber(|(id, subscriber)| subscriber.exit(id));
        }
        let (status, route) = (outcome.status(), self.context.route());
        let is_routine = status < 400 && route.is_some_and(|route| route.kind() == RouteKind::Operational);
        let level = if is_routine && self.level != LogLevel::Trace { LogLevel::Debug } else { self.level };
        let millis = self.started.elapsed().as_micros() as f64 / 1000.0;
        let aborted = outcome.ending != Ending::Complete;
        if self.use_dev {
            let (method, path, bytes) = (self.method(), self.path(), outcome.bytes);
            return event_at!(
                level,
                &self.span,
                grpcStatus = outcome.grpc_status,
                aborted = aborted.then_some(true),
                "{method} {path} {status} {millis:.1}ms {bytes}B"
            );
        }
        event_at!(
            level,
            &self.span,
            message = "request ended",
            method = self.method(),
            path = self.path(),
            route = route.map(Route::as_str),
            status,
            grpcStatus = outcome.grpc_status,
            durationMs = millis,
            bytes = outcome.bytes,
            clientIp = self.client.map(|client| tracing::field::display(client.0)),
            aborted,
        );
    }
}
