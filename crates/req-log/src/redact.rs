//! What `add_req` may show.

use http::{HeaderMap, HeaderName};
use layer_core::{clip, secrets};

const MAX_BYTES: usize = 4096;

fn is_sensitive(name: &str) -> bool {
    const SIGNS: [&str; 7] = ["auth", "session", "sig", "csrf", "xsrf", "jwt", "assertion"];
    if secrets::is_suggested_by(name) {
        return true;
    }
    let name = name.to_ascii_lowercase();
    // An escape could hide any of those words.
    let is_known =
        name.contains('%') || matches!(name.as_str(), "code" | "state" | "sid" | "ticket" | "sec-websocket-protocol");
    is_known || SIGNS.iter().any(|sign| name.contains(sign))
}

/// Whether `value` has a long run of the characters that keys are made of, which no word or media type has.
fn looks_like_token(value: &str) -> bool {
    let is_token = |run: &str| run.len() >= 32 || (run.len() >= 16 && run.contains(|c: char| c.is_ascii_digit()));
    let has_scheme = ["bearer ", "basic "]
        .iter()
        .any(|scheme| value.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme)));
    has_scheme || value.split(|c: char| !c.is_ascii_alphanumeric() && !"-_%=+".contains(c)).any(is_token)
}

pub(crate) fn query(query: &str) -> String {
    let pairs = query.split('&').map(|pair| match pair.split_once('=') {
        // A nested URL may have a query of its own.
        Some((name, value))
            if !looks_like_token(name)
                && (is_sensitive(name) || looks_like_token(value) || value.contains(['=', '%'])) =>
        {
            format!("{name}={}", secrets::MASK)
        }
        Some((name, _)) if !looks_like_token(name) => pair.into(),
        None if !looks_like_token(pair) => pair.into(),
        _ => secrets::MASK.into(),
    });
    clip(&pairs.collect::<Vec<String>>().join("&"), MAX_BYTES).into()
}

pub(crate) fn headers(headers: &HeaderMap, masked: &[HeaderName]) -> String {
    let lines = headers.iter().map(|(name, value)| {
        let text = String::from_utf8_lossy(value.as_bytes());
        let is_an_id = matches!(name.as_str(), "host" | "origin" | "traceparent" | "x-request-id");
        let shown = text.split(['?', '#']).next().unwrap_or_default();
        let has_user_info = shown.contains("://") && shown.contains('@');
        let is_masked = value.is_sensitive()
            || masked.contains(name)
            || is_sensitive(name.as_str())
            || has_user_info
            || (!is_an_id && looks_like_token(shown));
        format!("{name}: {}", if is_masked { secrets::MASK } else { shown })
    });
    clip(&lines.collect::<Vec<_>>().join(" | "), MAX_BYTES).into()
}
