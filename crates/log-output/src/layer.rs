use std::{cell::Cell, sync::Arc};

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
    fields::{KEPT_BYTES, SpanFields, Visitor, with_buffer},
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
        let mut fields = SpanFields::default();
        attributes.record(&mut Visitor(&self.0.format, &mut fields));
        if let Some(span) = context.span(id) {
            span.extensions_mut().replace(fields);
        }
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, S>) {
        // Written before the span is locked, since a value's `Debug` may itself log.
        let mut later = SpanFields::default();
        values.record(&mut Visitor(&self.0.format, &mut later));
        if let Some(span) = context.span(id)
            && let Some(fields) = span.extensions_mut().get_mut::<SpanFields>()
        {
            fields.update(&later);
        }
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        thread_local!(static TEXT: Cell<Vec<u8>> = const { Cell::new(Vec::new()) });
        let of_log_record = event.normalized_metadata();
        let metadata = of_log_record.as_ref().unwrap_or(event.metadata());
        with_buffer(&TEXT, |text| {
            self.0.format.line(text, *metadata.level(), metadata.target(), |line| {
                line.is_log_record = of_log_record.is_some();
                event.record(&mut Visitor(&self.0.format, line));
                for span in context.event_scope(event).into_iter().flatten() {
                    for (name, written) in span.extensions().get::<SpanFields>().into_iter().flat_map(SpanFields::iter)
                    {
                        if name != "message" && line.claim(name) {
                            line.text.extend_from_slice(written);
                        }
                    }
                }
            });
            if self.0.is_for_tests {
                print!("{}", String::from_utf8_lossy(text));
            } else if !text.is_empty() {
                self.0.backlog.push(text);
            }
            text.clear();
            text.shrink_to(KEPT_BYTES);
        });
    }
}
