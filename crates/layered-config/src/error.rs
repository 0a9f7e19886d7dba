use std::{error::Error, fmt};

use crate::Source;

/// What is wrong with the config, where, and how to fix it. It is one line, and shows no secret.
#[derive(Clone, PartialEq, Eq)]
pub struct ConfigError(Box<Details>);

#[derive(Clone, PartialEq, Eq)]
struct Details {
    key: String,
    origin: Option<Source>,
    problem: String,
}

impl ConfigError {
    /// An empty `key` means that the problem is with the source as a whole.
    pub(crate) fn new(key: &str, origin: Option<&Source>, problem: impl Into<String>) -> Self {
        Self(Box::new(Details { key: key.into(), origin: origin.cloned(), problem: problem.into() }))
    }

    pub(crate) fn in_source(origin: &Source, problem: impl Into<String>) -> Self {
        Self::new("", Some(origin), problem)
    }

    /// The key, unless the problem is with a whole file or variable.
    pub fn key(&self) -> Option<&str> {
        Some(self.0.key.as_str()).filter(|key| !key.is_empty())
    }

    /// Where the bad value came from, unless the problem is that there is none.
    pub fn origin(&self) -> Option<&Source> {
        self.0.origin.as_ref()
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let problem = &self.0.problem;
        match (self.key().map(str::escape_debug), self.origin()) {
            (Some(key), Some(origin)) => write!(f, "`{key}` from {origin}: {problem}"),
            (Some(key), None) => write!(f, "`{key}`: {problem}"),
            (None, Some(origin)) => write!(f, "{origin}: {problem}"),
            (None, None) => f.write_str(problem),
        }
    }
}

/// The same as `Display`, since `main` and `unwrap` print this one.
impl fmt::Debug for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Error for ConfigError {}
