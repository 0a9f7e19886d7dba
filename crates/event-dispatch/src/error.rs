use std::fmt;

use serde::Serialize;

/// Why an event was not stored, or an operation not done.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// The event breaks these rules; at most 100 are listed.
    Invalid(Vec<Violation>),
    /// Its `data`, `scope` and `metadata` are over 1 MiB together.
    TooLarge,
    /// Its publisher has not said that it casts events of this name.
    NotCast(String),
    /// What it is bound for has no room. It was not stored.
    Full(String),
    /// The broker did not answer. The event may have been stored, so publish it again with the same id.
    Unavailable(String),
    /// This Redis could lose events, or is too old.
    Unfit(String),
}

/// A rule that an event breaks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Violation {
    /// The JSON pointer of the place within the event, such as `/data/items/0`.
    pub pointer: String,
    /// The schema's keyword, such as `minimum`.
    pub rule: String,
    /// What is wrong. Those from a schema do not quote the value.
    pub message: String,
}

impl Violation {
    /// A violation, for a [check of your own](crate::Schemas::check_with).
    pub fn new(pointer: impl Into<String>, rule: impl Into<String>, message: impl fmt::Display) -> Self {
        let brief = |text: String| layer_core::clip(&text, 512).to_owned();
        Self { pointer: brief(pointer.into()), rule: rule.into(), message: brief(message.to_string()) }
    }
}

impl From<Violation> for Error {
    fn from(violation: Violation) -> Self {
        Self::Invalid(vec![violation])
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = if self.pointer.is_empty() { "the event" } else { &self.pointer };
        write!(f, "{} breaks `{}`: {}", place.escape_debug(), self.rule, self.message)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Invalid(violations) => {
                write!(
                    f,
                    "invalid event: {}",
                    violations.iter().map(Violation::to_string).collect::<Vec<_>>().join("; ")
                )
            }
            Self::TooLarge => f.write_str("the event's payload is over 1 MiB"),
            Self::NotCast(name) => write!(f, "this publisher does not cast {name:?}"),
            Self::Full(what) => write!(f, "{what} is full"),
            Self::Unavailable(cause) => write!(f, "the broker is unavailable: {cause}"),
            Self::Unfit(cause) => write!(f, "this Redis cannot keep events: {cause}"),
        }
    }
}

impl std::error::Error for Error {}
