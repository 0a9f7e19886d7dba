//! Serde's complaints, reworded. The value that serde offers to quote is never used: it may be a secret.

use std::fmt;

use serde::de::{self, Expected, Unexpected};

use super::Reader;
use crate::{ConfigError, keys, redact};

#[derive(Debug)]
pub(super) enum Error {
    Expected(String),
    UnknownKey(String),
    Missing(&'static str),
    Custom(String),
    Located(ConfigError),
}

impl Error {
    pub(super) fn expected(what: impl Into<String>) -> Self {
        Self::Expected(what.into())
    }

    pub(super) fn one_of(names: &[&str]) -> Self {
        Self::Expected(format!("one of {}", names.join(", ")))
    }

    pub(super) fn locate(self, at: Reader<'_>) -> ConfigError {
        let unset = |key: &str, expected: String| {
            let variable = at.session.sources.variable_for(key);
            ConfigError::new(key, None, format!("it is not set; give it {expected} in a config file, or as {variable}"))
        };
        let (problem, node) = match (self, at.node) {
            (Self::Located(error), _) => return error,
            (Self::Missing(field), _) => return unset(&keys::join(at.key, field), "a value".into()),
            (Self::Expected(what), None) => return unset(at.key, what),
            (Self::Custom(problem) | Self::UnknownKey(problem), None) => {
                return ConfigError::new(at.key, None, problem);
            }
            (Self::Expected(what), Some(node)) => {
                (format!("expected {what}, found {}", redact::describe(at.key, node)), node)
            }
            (Self::UnknownKey(problem), Some(node)) => (problem, node),
            (Self::Custom(message), Some(node)) => (redact::scrub(&message, at.key, node), node),
        };
        ConfigError::new(at.key, Some(&node.source), problem)
    }
}

impl de::Error for Error {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::Custom(message.to_string())
    }

    fn invalid_type(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::Expected(expected.to_string())
    }

    fn invalid_value(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::Expected(expected.to_string())
    }

    fn unknown_variant(_: &str, variants: &'static [&'static str]) -> Self {
        Self::one_of(variants)
    }

    fn unknown_field(field: &str, fields: &'static [&'static str]) -> Self {
        Self::UnknownKey(match keys::nearest(field, fields.iter().copied()) {
            Some((nearest, edits)) if keys::is_slip(nearest, edits) => {
                format!("unknown key; did you mean `{nearest}`?")
            }
            Some((nearest, _)) => format!("unknown key; the nearest is `{nearest}`, of {}", fields.join(", ")),
            None => "unknown key; remove it".into(),
        })
    }

    fn missing_field(field: &'static str) -> Self {
        Self::Missing(field)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Expected(what) => write!(f, "expected {what}"),
            Self::Missing(field) => write!(f, "`{field}` is not set"),
            Self::UnknownKey(problem) | Self::Custom(problem) => f.write_str(problem),
            Self::Located(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for Error {}
