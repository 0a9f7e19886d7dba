use std::sync::Arc;

use parking_lot::RwLock;
use tracing::{
    Event, Metadata, Subscriber,
    level_filters::LevelFilter,
    span::{Attributes, Id, Record},
    subscriber::Interest,
};
use tracing_log::NormalizeEvent;
use tracing_subscriber::{Layer, filter::Targets, layer::Context, registry::LookupSpan};

use crate::{
    backlog::Backlog,
    fields::{Keys, SpanFields, with_buffer},
    format::Format,
};

#[derive(Debug)]
pub(crate) struct Shared {
    /// `tracing` remembers each call site's verdict, so an event takes no lock here.
    pub(crate) filter: RwLock<Targets>,
    pub(crate) format: Arc<Format>,
    pub(crate) backlog: Backlog,
    pub(crate) is_for_tests: bool,
}

/// The `tracing` layer of a [`LogOutput`](crate::LogOutput).
#[derive(Clone, Debug)]
pub struct LogLayer(pub(crate) Arc<Shared>);

impl LogLayer {
    fn allows(&self, metadata: &Metadata<'_>) -> bool {
        self.0.filter.read().would_enable(metadata.target(), metadata.level())
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for LogLayer {
    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        if self.allows(metadata) { Interest::always() } else { Interest::never() }
    }

    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        self.allows(metadata)
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Layer::<S>::max_level_hint(&*self.0.filter.read())
    }

    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let keys = Keys::of(&self.0.format, attributes.metadata());
        let fields = SpanFields::write(|line| attributes.record(&mut line.visitor(&keys)));
        if let Some(span) = context.span(id) {
            span.extensions_mut().replace(fields);
        }
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, S>) {
        let Some(span) = context.span(id) else { return };
        // Written before the span is locked, since a value's `Debug` may itself log.
        let later =
            SpanFields::write(|line| values.record(&mut line.visitor(&Keys::of(&self.0.format, span.metadata()))));
        if let Some(fields) = span.extensions_mut().get_mut::<SpanFields>() {
            *fields = SpanFields::write(|line| [&later, fields].into_iter().for_each(|fields| line.add_span(fields)));
        }
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let keys = Keys::of(&self.0.format, event.metadata());
        let of_log_record = keys.is_of_log_record.then(|| event.normalized_metadata()).flatten();
        let metadata = of_log_record.as_ref().unwrap_or(event.metadata());
        with_buffer(|text| {
            self.0.format.line(text, *metadata.level(), metadata.target(), |line| {
                event.record(&mut line.visitor(&keys));
                let mut next = context.event_span(event);
                while let Some(span) = next {
                    span.extensions().get::<SpanFields>().inspect(|fields| line.add_span(fields));
                    next = span.parent();
                }
            });
            if self.0.is_for_tests {
                print!("{}", String::from_utf8_lossy(text));
            } else if !text.is_empty() {
                self.0.backlog.push(text);
            }
        });
    }
}
