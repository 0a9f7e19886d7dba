//! Writes fields as `,"key":value`, each key once.

use std::{
    cell::{Cell, RefCell},
    error::Error,
    fmt::{self, Write as _},
    rc::Rc,
};

use hashbrown::HashMap;
use layer_core::task::cause_chain;
use serde::Serialize;
use smallvec::SmallVec;
use tracing::{
    Metadata,
    callsite::Identifier,
    field::{Field, Visit},
};

use crate::format::Format;

/// How much of a buffer a thread keeps between lines.
const KEPT_BYTES: usize = 16 * 1024;

/// Lends a thread's buffer, empty. It is taken out meanwhile, since a value's `Debug` may itself log.
#[inline]
pub(crate) fn with_buffer<T>(work: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    thread_local!(static BUFFER: Cell<Vec<u8>> = const { Cell::new(Vec::new()) });
    let mut buffer = BUFFER.try_with(Cell::take).unwrap_or_default();
    let result = work(&mut buffer);
    if buffer.capacity() <= KEPT_BYTES {
        buffer.clear();
        let _ = BUFFER.try_with(|slot| slot.set(buffer));
    }
    result
}

/// A field's name. Names are numbered as they are met, so that comparing them costs nothing.
pub(crate) type NameId = u32;

/// The keys of one call site's fields, ready to be copied.
pub(crate) struct Keys {
    /// None for a field that is left out.
    by_index: Vec<Option<(NameId, Box<[u8]>)>>,
    pub(crate) is_of_log_record: bool,
}

impl Keys {
    fn new(format: &Format, metadata: &Metadata<'_>) -> Self {
        // What `log` records carry besides their text.
        let is_log_record = metadata.name() == "log event";
        let key = |field: Field| {
            let name = field.name();
            let is_wanted = !(is_log_record && name.starts_with("log.") || metadata.is_span() && name == "message");
            is_wanted.then(|| {
                let mut key = Vec::new();
                write_key(&mut key, &if name == "message" { "msg".into() } else { format.key_for(name) });
                (format.name_id(name), key.into())
            })
        };
        Self { by_index: metadata.fields().iter().map(key).collect(), is_of_log_record: is_log_record }
    }

    /// Made once per thread and call site, of which a program has a fixed number.
    #[inline]
    pub(crate) fn of(format: &Format, metadata: &Metadata<'_>) -> Rc<Self> {
        type Cache = HashMap<(u64, Identifier), Rc<Keys>>;
        thread_local!(static CACHE: RefCell<Cache> = RefCell::default());
        let make = || Rc::new(Self::new(format, metadata));
        CACHE
            .try_with(|cache| cache.borrow_mut().entry((format.id, metadata.callsite())).or_insert_with(make).clone())
            .unwrap_or_else(|_| make())
    }
}

/// Fields in the writing. The first of a name stands.
pub(crate) struct Line<'a> {
    text: &'a mut Vec<u8>,
    /// Each field's name, and where it ends in `text`.
    ends: SmallVec<[(NameId, u32); 24]>,
    /// A bit per name, modulo 64: most names are known to be new with no search.
    seen: u64,
}

impl<'a> Line<'a> {
    #[inline]
    pub(crate) fn new(text: &'a mut Vec<u8>) -> Self {
        Self { text, ends: SmallVec::new(), seen: 0 }
    }

    #[inline]
    fn has(&self, name: NameId) -> bool {
        self.seen & (1 << (name % 64)) != 0 && self.ends.iter().any(|(known, _)| *known == name)
    }

    #[inline]
    pub(crate) fn add(&mut self, name: NameId, write: impl FnOnce(&mut Vec<u8>)) {
        if !self.has(name) {
            write(self.text);
            self.seen |= 1 << (name % 64);
            self.ends.push((name, self.text.len() as u32));
        }
    }

    #[inline]
    pub(crate) fn add_span(&mut self, span: &SpanFields) {
        let mut start = 0;
        for (name, end) in &span.ends {
            self.add(*name, |text| text.extend_from_slice(&span.text[start..*end as usize]));
            start = *end as usize;
        }
    }

    #[inline]
    pub(crate) fn visitor<'v>(&'v mut self, keys: &'v Keys) -> impl Visit + use<'v, 'a> {
        Visitor { line: self, keys }
    }
}

/// A span's fields, written once, when they are recorded. It holds a request's with no further allocation.
pub(crate) struct SpanFields {
    text: SmallVec<[u8; 64]>,
    ends: SmallVec<[(NameId, u32); 3]>,
}

impl SpanFields {
    #[inline]
    pub(crate) fn write(fields: impl FnOnce(&mut Line<'_>)) -> Self {
        with_buffer(|text| {
            let mut line = Line::new(text);
            fields(&mut line);
            Self { text: SmallVec::from_slice(line.text), ends: SmallVec::from_slice(&line.ends) }
        })
    }
}

pub(crate) fn write_key(text: &mut Vec<u8>, key: &str) {
    text.push(b',');
    write_text(text, key);
    text.push(b':');
}

#[inline]
pub(crate) fn write_json(text: &mut Vec<u8>, value: &(impl Serialize + ?Sized)) {
    // Neither a buffer nor these values can fail.
    let _ = serde_json::to_writer(text, value);
}

/// Most text needs no escape, and this test of that vectorises.
#[inline]
pub(crate) fn write_text(text: &mut Vec<u8>, value: &str) {
    if value.bytes().fold(false, |found, byte| found | (byte < b' ') | (byte == b'"') | (byte == b'\\')) {
        return write_json(text, value);
    }
    text.reserve(value.len() + 2);
    text.push(b'"');
    text.extend_from_slice(value.as_bytes());
    text.push(b'"');
}

struct Visitor<'v, 'a> {
    line: &'v mut Line<'a>,
    keys: &'v Keys,
}

impl Visitor<'_, '_> {
    #[inline]
    fn add(&mut self, field: &Field, write_value: impl FnOnce(&mut Vec<u8>)) {
        if let Some(Some((name, key))) = self.keys.by_index.get(field.index()) {
            self.line.add(*name, |text| {
                text.extend_from_slice(key);
                write_value(text);
            });
        }
    }
}

macro_rules! record {
    ($($method:ident $type:ty),*) => {$(
        fn $method(&mut self, field: &Field, value: $type) {
            self.add(field, |text| write_json(text, &value));
        }
    )*};
}

impl Visit for Visitor<'_, '_> {
    record!(record_bool bool, record_u64 u64, record_i64 i64, record_u128 u128, record_i128 i128);

    fn record_str(&mut self, field: &Field, value: &str) {
        self.add(field, |text| write_text(text, value));
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        if value.is_finite() {
            self.add(field, |text| write_json(text, &value))
        } else {
            self.record_debug(field, &value)
        }
    }

    fn record_error(&mut self, field: &Field, error: &(dyn Error + 'static)) {
        self.record_str(field, &cause_chain(error));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        thread_local!(static SHOWN: Cell<String> = const { Cell::new(String::new()) });
        let mut shown = SHOWN.try_with(Cell::take).unwrap_or_default();
        shown.clear();
        let _ = write!(shown, "{value:?}");
        self.record_str(field, &shown);
        if shown.capacity() <= KEPT_BYTES {
            let _ = SHOWN.try_with(|slot| slot.set(shown));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_share_a_bit_are_told_apart() {
        let mut text = Vec::new();
        let mut line = Line::new(&mut text);
        [1, 65, 129, 65, 1].into_iter().for_each(|name| line.add(name, |text| text.push(name as u8)));
        drop(line);
        assert_eq!(text, [1, 65, 129]);
    }
}
