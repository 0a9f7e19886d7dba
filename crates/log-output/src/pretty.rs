//! The short form: `09:30:00.412 INFO  [7c9e6679] fed puppies=3`.

use std::fmt::{self, Write};

use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

const DIM: &str = "2";

pub(crate) struct Pretty {
    pub(crate) is_coloured: bool,
}

impl Pretty {
    pub(crate) fn line<'a>(&self, fields: impl Iterator<Item = &'a (String, Value)>, id_key: &str) -> String {
        let (mut head, mut id, mut message, mut rest, mut frames) =
            (String::new(), String::new(), String::new(), String::new(), String::new());
        for (key, value) in fields {
            let text = value.as_str().unwrap_or_default();
            match key.as_str() {
                "time" => head += &self.paint(DIM, text.get(11..23).unwrap_or(text)),
                "level" => _ = write!(head, " {}", self.paint(colour_of(text), &format!("{:5}", text.to_uppercase()))),
                "msg" => message = escaped(text),
                "backtrace" => frames = own_frames(text),
                "target" | "isHealthLog" => {}
                key if key == id_key && value.is_string() => {
                    id = self.paint(DIM, &format!("[{}] ", escaped(&text[..text.floor_char_boundary(8)])))
                }
                key => _ = write!(rest, " {}{}", self.paint(DIM, &format!("{}=", escaped(key))), shown(value)),
            }
        }
        format!("{head} {id}{message}{rest}{}\n", self.paint(DIM, &frames))
    }

    fn paint(&self, style: &str, text: &str) -> String {
        if self.is_coloured && !text.is_empty() { format!("\x1b[{style}m{text}\x1b[0m") } else { text.into() }
    }
}

fn colour_of(level: &str) -> &'static str {
    match level {
        "error" => "1;31",
        "warn" => "33",
        "info" => "32",
        _ => "34",
    }
}

/// No text may start a line of its own, or drive the terminal.
fn escaped(text: &str) -> String {
    text.chars().fold(String::new(), |mut safe, letter| {
        if letter.is_control() {
            safe.extend(letter.escape_default())
        } else {
            safe.push(letter)
        }
        safe
    })
}

fn shown(value: &Value) -> String {
    match value.as_str() {
        Some(word) if !word.is_empty() && !word.contains([' ', '"']) => escaped(word),
        _ => escaped(&value.to_string()),
    }
}

/// The places in a backtrace that lie in the program's own code, up to the layers.
fn own_frames(backtrace: &str) -> String {
    const MAX_FRAMES: usize = 8;
    let places = backtrace.lines().filter_map(|line| line.trim().strip_prefix("at "));
    let is_ours = |place: &&str| place.contains("/layer-core/") || place.contains("/kit/src/");
    let is_foreign = |place: &&str| ["/rustc/", ".cargo", ".rustup"].iter().any(|sign| place.contains(sign));
    let own = places
        .filter(|place| !is_foreign(place))
        .skip_while(is_ours)
        .take_while(|place| !is_ours(place))
        .take(MAX_FRAMES);
    own.map(|place| format!("\n    at {}", escaped(place))).collect()
}

/// A JSON object's entries, in the order they were written.
pub(crate) struct InOrder(pub(crate) Vec<(String, Value)>);

impl<'de> Deserialize<'de> for InOrder {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> de::Visitor<'de> for InOrder {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a log line")
    }

    fn visit_map<A: de::MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some(entry) = entries.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}
