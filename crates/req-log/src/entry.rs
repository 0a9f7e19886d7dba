//! The opening and the closing event.

use http::request::Parts;
use layer_core::{
    Identity, Route, Summary,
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
    request: Summary,
    level: LogLevel,
    use_dev: bool,
    is_entered: bool,
}

impl Entry {
    pub(crate) fn open(settings: &Settings, head: &mut Parts) -> Self {
        let entry = Box::new(Kept {
            request: Summary::of(head),
            span: span::of(settings, head),
            level: settings.level,
            use_dev: settings.use_dev,
            is_entered: false,
        });
        tracing::debug!(target: "req_log", parent: &entry.span, method = entry.request.method(), path = entry.request.path(), "request started");
        Self(entry)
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
        let (status, request) = (outcome.status(), &kept.request);
        let is_routine = request.is_routine(status);
        let level = if is_routine && kept.level != LogLevel::Trace { LogLevel::Debug } else { kept.level };
        let millis = request.millis();
        let aborted = outcome.ending != Ending::Complete;
        if kept.use_dev {
            let (method, path, bytes) = (request.method(), request.path(), outcome.bytes);
            return event_at!(
                level,
                &kept.span,
                grpcStatus = outcome.grpc_status,
                aborted = aborted.then_some(true),
                "{method} {path} {status} {millis:.1}ms {bytes}B"
            );
        }
        let mut digits = [0; _];
        event_at!(
            level,
            &kept.span,
            message = "request ended",
            method = request.method(),
            path = request.path(),
            route = request.context.route().map(Route::as_str),
            status,
            grpcStatus = outcome.grpc_status,
            durationMs = millis,
            bytes = outcome.bytes,
            clientIp = request.client.map(|client| layer_core::write_ip(client.0, &mut digits)),
            identity = request.context.identity().map(Identity::as_str),
            upstream = request.context.upstream(),
            aborted,
        );
    }
}
