//! Checks of settings that several layers need.

use std::{borrow::Cow, error::Error, fmt};

use http::HeaderName;

/// A setting that cannot be used, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SettingError {
    setting: Cow<'static, str>,
    problem: String,
}

impl SettingError {
    /// `setting` is spelled as in a config file. `problem` says what is wrong and how to fix it.
    pub fn new(setting: impl Into<Cow<'static, str>>, problem: impl Into<String>) -> Self {
        Self { setting: setting.into(), problem: problem.into() }
    }

    /// The setting's key, such as `origins` or `ping.path`.
    pub fn setting(&self) -> &str {
        &self.setting
    }

    /// What is wrong with it.
    pub fn problem(&self) -> &str {
        &self.problem
    }

    /// The same error, with its key placed under `section`.
    #[must_use]
    pub fn under(self, section: &str) -> Self {
        Self::new(format!("{section}.{}", self.setting), self.problem)
    }
}

impl fmt::Display for SettingError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`: {}", self.setting, self.problem)
    }
}

impl Error for SettingError {}

/// Fails on the first of `settings` that is flagged as being zero, where that cannot work.
pub fn refuse_zeroes<const N: usize>(settings: [(&'static str, bool); N]) -> Result<(), SettingError> {
    match settings.into_iter().find(|(_, is_zero)| *is_zero) {
        Some((setting, _)) => Err(SettingError::new(setting, "0 does not mean \"no limit\"; give a larger value")),
        None => Ok(()),
    }
}

/// Parses the header name that `setting` holds.
pub fn header_name(setting: &'static str, name: &str) -> Result<HeaderName, SettingError> {
    // Static names clone without touching a counter that every thread shares.
    static USUAL: [HeaderName; 3] = [
        HeaderName::from_static("x-request-id"),
        HeaderName::from_static("x-request-name"),
        HeaderName::from_static("x-response-time"),
    ];
    let parsed = HeaderName::try_from(name).map_err(|_| {
        SettingError::new(setting, format!("{name:?} is not a header name; use letters, digits and `-`"))
    })?;
    Ok(USUAL.iter().find(|usual| **usual == parsed).cloned().unwrap_or(parsed))
}

/// The path in a `host` of the form `unix:/run/app.sock`.
pub fn socket_path(host: &str) -> Option<&str> {
    host.strip_prefix("unix:")
}
