//! Reads the `level` setting.

use layer_core::{CONTEXT_TARGET, SettingError};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;

pub(crate) fn parse(text: &str) -> Result<Targets, SettingError> {
    let refuse = |problem: String| SettingError::new("level", problem);
    let not_a_level = |word: &str| format!("{word:?} is not a level; use error, warn, info, debug, trace or off");
    if text.trim_matches([',', ' ']).is_empty() {
        return Err(refuse(not_a_level(text)));
    }
    let mut targets = Targets::new();
    for directive in text.split(',').map(str::trim).filter(|directive| !directive.is_empty()) {
        if directive.contains('[') {
            return Err(refuse(format!(
                "{directive:?} filters by span; only targets are supported, as in \"shop::db=debug\""
            )));
        }
        targets = match (directive.split_once('='), level(directive)) {
            (Some((target, word)), _) => targets
                .with_target(target.trim().replace('-', "_"), level(word).ok_or_else(|| refuse(not_a_level(word)))?),
            (None, Some(level)) => targets.with_default(level),
            (None, None) if directive.contains("::") || directive.contains('_') => {
                targets.with_target(directive, LevelFilter::TRACE)
            }
            (None, None) => {
                return Err(refuse(format!("{}, or for a crate write \"{directive}=trace\"", not_a_level(directive))));
            }
        };
    }
    let is_silent =
        targets.iter().map(|(_, level)| level).chain(targets.default_level()).all(|level| level == LevelFilter::OFF);
    Ok(if is_silent { targets } else { targets.with_target(CONTEXT_TARGET, LevelFilter::ERROR) })
}

/// With the words of other loggers too.
fn level(word: &str) -> Option<LevelFilter> {
    Some(match word.trim().to_ascii_lowercase().as_str() {
        "off" | "silent" => LevelFilter::OFF,
        "error" | "fatal" => LevelFilter::ERROR,
        "warn" | "warning" => LevelFilter::WARN,
        "info" => LevelFilter::INFO,
        "debug" => LevelFilter::DEBUG,
        "trace" => LevelFilter::TRACE,
        _ => return None,
    })
}
