//! The shape of a line. Every line is JSON first; development's filter and short form start from that.

use std::{
    borrow::Cow,
    cell::Cell,
    collections::HashMap,
    fmt,
    io::Write,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::SystemTime,
};

use parking_lot::Mutex;
use tracing::Level;

use crate::{
    Fields,
    fields::{Line, NameId, write_json, write_key, write_text},
    pretty::Pretty,
};

pub(crate) type LineFilter = Box<dyn Fn(&Fields) -> bool + Send + Sync>;

const MESSAGE: NameId = 0;

pub(crate) struct Format {
    /// Tells this format's keys from another's in a thread's cache.
    pub(crate) id: u64,
    names: Mutex<HashMap<&'static str, NameId>>,
    base: Fields,
    /// The base fields, and the end of the line.
    tail: Vec<u8>,
    /// The keys that no field may take.
    reserved: Vec<Box<str>>,
    request_id_field: Option<String>,
    filter: Option<LineFilter>,
    pretty: Option<Pretty>,
}

impl Format {
    pub(crate) const OWN_KEYS: [&str; 4] = ["time", "level", "msg", "target"];

    pub(crate) fn new(
        base: Fields,
        request_id_field: Option<String>,
        filter: Option<LineFilter>,
        pretty: Option<Pretty>,
    ) -> Self {
        let mut tail = Vec::new();
        for (key, value) in &base {
            write_key(&mut tail, key);
            write_json(&mut tail, value);
        }
        tail.extend(b"}\n");
        let reserved = Self::OWN_KEYS.into_iter().chain(base.keys().map(String::as_str)).map(Box::from).collect();
        static MADE: AtomicU64 = AtomicU64::new(0);
        let (id, names) = (MADE.fetch_add(1, Relaxed), Mutex::new([("message", MESSAGE)].into()));
        let mut format = Self { id, names, base, tail, reserved, request_id_field: None, filter, pretty };
        if let Some(name) = request_id_field.filter(|name| name != "reqId") {
            let name = format.key_for(&name).into_owned();
            format.reserved.push(name.as_str().into());
            format.request_id_field = Some(name);
        }
        format
    }

    pub(crate) fn name_id(&self, name: &'static str) -> NameId {
        let mut names = self.names.lock();
        let next = names.len() as NameId;
        *names.entry(name).or_insert(next)
    }

    /// The key under which a field is written. Distinct names get distinct keys.
    pub(crate) fn key_for<'a>(&'a self, name: &'a str) -> Cow<'a, str> {
        if let Some(renamed) = &self.request_id_field
            && name == "reqId"
        {
            return renamed.into();
        }
        // `time` becomes `time_`, so `time_` must become `time__`.
        let stem = name.trim_end_matches('_');
        if self.reserved.iter().any(|key| key.trim_end_matches('_') == stem) {
            format!("{name}_").into()
        } else {
            name.into()
        }
    }

    /// Writes one line into `text`, or nothing if it is filtered out.
    #[inline]
    pub(crate) fn line(&self, text: &mut Vec<u8>, level: Level, target: &str, fields: impl FnOnce(&mut Line<'_>)) {
        text.extend_from_slice(b"{\"time\":\"");
        write_time(text, SystemTime::now());
        text.extend_from_slice(match level {
            Level::ERROR => b"\",\"level\":\"error\"",
            Level::WARN => b"\",\"level\":\"warn\"",
            Level::INFO => b"\",\"level\":\"info\"",
            Level::DEBUG => b"\",\"level\":\"debug\"",
            Level::TRACE => b"\",\"level\":\"trace\"",
        });
        let mut line = Line::new(text);
        fields(&mut line);
        line.add(MESSAGE, |text| text.extend_from_slice(b",\"msg\":\"\""));
        drop(line);
        text.extend_from_slice(b",\"target\":");
        write_text(text, target);
        text.extend_from_slice(&self.tail);
        if self.filter.is_some() || self.pretty.is_some() {
            self.for_development(text);
        }
    }

    /// The line that reports `count` dropped lines.
    pub(crate) fn dropped_lines(&self, count: u64) -> Vec<u8> {
        let mut text = Vec::new();
        self.line(&mut text, Level::WARN, module_path!(), |line| {
            line.add(MESSAGE, |text| {
                text.extend_from_slice(b",\"msg\":\"log lines were dropped while the output was stalled\"")
            });
            line.add(self.name_id("dropped"), |text| {
                write_key(text, &self.key_for("dropped"));
                write_json(text, &count);
            });
        });
        text
    }

    #[cold]
    fn for_development(&self, text: &mut Vec<u8>) {
        let Ok(fields) = serde_json::from_slice::<crate::pretty::InOrder>(text) else { return };
        if self.filter.as_ref().is_some_and(|keeps| !keeps(&fields.0.iter().cloned().collect())) {
            text.clear();
        } else if let Some(pretty) = &self.pretty {
            let id_key = self.key_for("reqId");
            *text = pretty.line(fields.0.iter().filter(|(key, _)| !self.base.contains_key(key)), &id_key).into_bytes();
        }
    }
}

impl fmt::Debug for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Format").field("base", &self.base).finish_non_exhaustive()
    }
}

/// RFC 3339, to the millisecond. The calendar is consulted once a second.
fn write_time(text: &mut Vec<u8>, now: SystemTime) {
    const UP_TO_SECONDS: usize = "2027-01-02T09:30:00".len();
    thread_local!(static LAST: Cell<(u64, [u8; UP_TO_SECONDS])> = const { Cell::new((u64::MAX, [0; UP_TO_SECONDS])) });
    let since_epoch = now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    let (second, mut stamp) = LAST.get();
    if second != since_epoch.as_secs() {
        // The final `Z` does not fit, and is not wanted.
        let _ = write!(&mut stamp[..], "{}", humantime::format_rfc3339_seconds(SystemTime::UNIX_EPOCH + since_epoch));
        LAST.set((since_epoch.as_secs(), stamp));
    }
    let digit = |unit: u32| b'0' + (since_epoch.subsec_millis() / unit % 10) as u8;
    text.extend_from_slice(&stamp);
    text.extend_from_slice(&[b'.', digit(100), digit(10), digit(1), b'Z']);
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_time_follows_the_clock_across_seconds() {
        for millis in [0, 1_798_882_199_007, 1_798_882_199_999, 1_798_882_200_040] {
            let (time, mut text) = (SystemTime::UNIX_EPOCH + Duration::from_millis(millis), Vec::new());
            write_time(&mut text, time);
            assert_eq!(String::from_utf8(text).unwrap(), humantime::format_rfc3339_millis(time).to_string());
        }
    }
}
