use std::fmt;

/// What kind of deployment this is, from `APP_ENV`. Only development relaxes any default.
///
/// With the variable unset, it is development in a debug build and production in a release build.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// `development` or `dev`.
    Development,
    /// `test`.
    Test,
    /// `staging`.
    Staging,
    /// `production` or `prod`.
    Production,
    /// Any other name, in lower case.
    Other(String),
}

impl Mode {
    /// None unless `name` can be part of a file's name.
    pub(crate) fn parse(name: &str) -> Option<Self> {
        let name = name.trim().to_lowercase();
        let known = [Self::Development, Self::Test, Self::Staging, Self::Production];
        let is_plain = name.chars().all(|letter| letter.is_alphanumeric() || "-_.".contains(letter));
        known.into_iter().find(|mode| mode.names().contains(&name.as_str())).or(is_plain.then_some(Self::Other(name)))
    }

    /// Its spellings, the full one first.
    pub(crate) fn names(&self) -> Vec<&str> {
        match self {
            Self::Development => vec!["development", "dev"],
            Self::Test => vec!["test"],
            Self::Staging => vec!["staging"],
            Self::Production => vec!["production", "prod"],
            Self::Other(name) => vec![name],
        }
    }
}

impl Default for Mode {
    fn default() -> Self {
        if cfg!(debug_assertions) { Self::Development } else { Self::Production }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.names()[0])
    }
}
