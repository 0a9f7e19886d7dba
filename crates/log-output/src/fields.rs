//! Writes fields as `,"key":value`, each key once.

use std::{
    cell::Cell,
    error::Error,
    fmt::{self, Write as _},
    io::Write,
    ops::Range,
};

use layer_core::task::cause_chain;
use serde::Serialize;
use smallvec::SmallVec;
use tracing::field::{Field, Visit};

use crate::format::Format;

/// A span's fields, written once, when they are recorded. It holds a request's with no further allocation.
#[derive(Default)]
pub(crate) struct SpanFields {
    text: SmallVec<[u8; 128]>,
    /// Each field's name, and where it ends in `text`.
    ends: SmallVec<[(&'static str, usize); 4]>,
}

impl SpanFields {
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&'static str, &[u8])> {
        self.ranges().map(|(name, range)| (name, &self.text[range]))
    }

    pub(crate) fn update(&mut self, later: &Self) {
        for (name, written) in later.iter() {
            self.remove(name);
            self.text.extend_from_slice(written);
            self.ends.push((name, self.text.len()));
        }
    }

    fn ranges(&self) -> impl Iterator<Item = (&'static str, Range<usize>)> {
        let mut start = 0;
        self.ends.iter().map(move |(name, end)| (*name, std::mem::replace(&mut start, *end)..*end))
    }

    fn remove(&mut self, name: &str) {
        let Some((index, (_, range))) = self.ranges().enumerate().find(|(_, (known, _))| *known == name) else {
            return;
        };
        self.ends.remove(index);
        self.ends[index..].iter_mut().for_each(|(_, end)| *end -= range.len());
        self.text.drain(range);
    }
}

/// Where fields go.
pub(crate) trait Sink {
    /// Writes the field, unless it is not wanted.
    fn field(&mut self, format: &Format, name: &'static str, value: &(impl Serialize + ?Sized));
}

impl Sink for SpanFields {
    /// A later value replaces an earlier one.
    fn field(&mut self, format: &Format, name: &'static str, value: &(impl Serialize + ?Sized)) {
        self.remove(name);
        write_field(&mut self.text, &format.key_for(name), value);
        self.ends.push((name, self.text.len()));
    }
}

/// A line in the making.
pub(crate) struct Line<'a> {
    pub(crate) text: &'a mut Vec<u8>,
    pub(crate) is_log_record: bool,
    pub(crate) names: SmallVec<[&'static str; 16]>,
}

impl Line<'_> {
    /// False if the line has a field of that name already.
    #[inline]
    pub(crate) fn claim(&mut self, name: &'static str) -> bool {
        let is_new = !self.names.contains(&name);
        if is_new {
            self.names.push(name);
        }
        is_new
    }
}

impl Sink for Line<'_> {
    #[inline]
    fn field(&mut self, format: &Format, name: &'static str, value: &(impl Serialize + ?Sized)) {
        // What `log` records carry besides their text.
        if !(self.is_log_record && name.starts_with("log.")) && self.claim(name) {
            write_field(self.text, &if name == "message" { "msg".into() } else { format.key_for(name) }, value);
        }
    }
}

#[inline]
pub(crate) fn write_field(out: &mut impl Write, key: &str, value: &(impl Serialize + ?Sized)) {
    // Neither a buffer nor these values can fail.
    let _ = out.write_all(b",");
    let _ = serde_json::to_writer(&mut *out, key);
    let _ = out.write_all(b":");
    let _ = serde_json::to_writer(out, value);
}

pub(crate) struct Visitor<'a, S>(pub(crate) &'a Format, pub(crate) &'a mut S);

macro_rules! record {
    ($($method:ident $type:ty),*) => {$(
        fn $method(&mut self, field: &Field, value: $type) {
            self.1.field(self.0, field.name(), &value);
        }
    )*};
}

impl<S: Sink> Visit for Visitor<'_, S> {
    record!(record_str &str, record_bool bool, record_u64 u64, record_i64 i64, record_u128 u128, record_i128 i128);

    fn record_f64(&mut self, field: &Field, value: f64) {
        if value.is_finite() { self.1.field(self.0, field.name(), &value) } else { self.record_debug(field, &value) }
    }

    fn record_error(&mut self, field: &Field, error: &(dyn Error + 'static)) {
        self.record_str(field, &cause_chain(error));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        thread_local!(static TEXT: Cell<String> = const { Cell::new(String::new()) });
        with_buffer(&TEXT, |text| {
            let _ = write!(text, "{value:?}");
            self.record_str(field, text);
            text.clear();
            text.shrink_to(KEPT_BYTES);
        });
    }
}

/// How much of a buffer a thread keeps between lines.
pub(crate) const KEPT_BYTES: usize = 16 * 1024;

/// Lends a thread's buffer. It is taken out meanwhile, since a value's `Debug` may itself log.
#[inline]
pub(crate) fn with_buffer<B: Default>(slot: &'static std::thread::LocalKey<Cell<B>>, work: impl FnOnce(&mut B)) {
    let mut buffer = slot.try_with(Cell::take).unwrap_or_default();
    work(&mut buffer);
    let _ = slot.try_with(|slot| slot.set(buffer));
}
