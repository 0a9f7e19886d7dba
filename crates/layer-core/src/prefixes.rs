//! Settings that list path prefixes.

use crate::SettingError;

/// Fails on a prefix that no path could have.
pub fn check(setting: &'static str, prefixes: &[String]) -> Result<(), SettingError> {
    match prefixes.iter().find(|prefix| !prefix.starts_with('/')) {
        Some(prefix) => Err(SettingError::new(setting, format!("{prefix:?} is not a path; write \"/{prefix}\""))),
        None => Ok(()),
    }
}

/// Whether one of `prefixes` covers `path`. `/upload` covers `/upload/7` but not `/uploads`; `/shop.` covers a gRPC package.
#[inline]
pub fn cover(prefixes: &[String], path: &str) -> bool {
    prefixes.iter().any(|prefix| {
        path.strip_prefix(prefix)
            .is_some_and(|rest| prefix.ends_with(['/', '.']) || rest.is_empty() || rest.starts_with('/'))
    })
}
