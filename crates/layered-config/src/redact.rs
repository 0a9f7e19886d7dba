//! Keeps secrets out of whatever is shown.

use std::borrow::Cow;

use layer_core::secrets;
use serde_json::Value as Json;

use crate::node::{Node, Value};

pub(crate) fn is_hidden(key: &str, node: &Node) -> bool {
    let is_free_text = matches!(node.value, Value::Text(_) | Value::Number(_)) && !node.is_choice();
    node.is_secret() || (is_free_text && secrets::is_suggested_by(key))
}

/// Masks what may be a credential within a URL, a connection string or a header. Greedy, since people do not escape their passwords.
fn without_password(text: &str) -> Cow<'_, str> {
    let user_info = || {
        let start = text.find("://").map(|at| at + 3);
        let end = text.rfind('@').filter(|end| *end > start.unwrap_or(0))?;
        // With no password, the user of a URL may be a token.
        let password = text[start.unwrap_or(0)..end].find(':').map(|colon| start.unwrap_or(0) + colon + 1);
        Some(password.or(start)?..end)
    };
    let parameters = text.match_indices('=').filter_map(|(at, _)| {
        let name = text[..at].rsplit(['?', '&', ';', ' ', '=']).next()?;
        secrets::is_suggested_by(name)
            .then(|| at + 1..text[at..].find(['&', ';']).map_or(text.len(), |length| at + length))
    });
    let scheme = ["Bearer ", "Basic "]
        .into_iter()
        .find(|scheme| text.starts_with(scheme))
        .map(|scheme| scheme.len()..text.len());
    match parameters.chain(user_info()).chain(scheme).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)) {
        Some(password) => format!("{}{}{}", &text[..password.start], secrets::MASK, &text[password.end..]).into(),
        None => text.into(),
    }
}

/// The value as JSON, with its secrets masked.
pub(crate) fn shown(key: &str, node: &Node) -> Json {
    match &node.value {
        Value::List(items) => items.iter().map(|item| shown(key, item)).collect(),
        Value::Map(map) => {
            map.iter().map(|(name, child)| (name.clone(), shown(&format!("{key}.{name}"), child))).collect()
        }
        _ if is_hidden(key, node) => secrets::MASK.into(),
        Value::Null | Value::Binary | Value::Reference { .. } => Json::Null,
        Value::Bool(value) => (*value).into(),
        Value::Number(number) => number.parse().unwrap_or_else(|_| number.as_str().into()),
        Value::Text(text) => without_password(text).into(),
    }
}

/// What was found, in a few words.
pub(crate) fn describe(key: &str, node: &Node) -> String {
    const MAX_BYTES: usize = 80;
    match &node.value {
        Value::List(_) => "a list".into(),
        Value::Map(_) => "an object".into(),
        Value::Binary => "a file that is not text".into(),
        _ if is_hidden(key, node) => "a secret value".into(),
        _ => match shown(key, node).to_string() {
            json if json.len() > MAX_BYTES => format!("{}…", &json[..json.floor_char_boundary(MAX_BYTES)]),
            json => json,
        },
    }
}

/// A message that someone else wrote about `node`, made safe to show.
pub(crate) fn scrub(message: &str, key: &str, node: &Node) -> String {
    const WITHHELD: &str = "its value is not valid here; the reason is withheld, since it may quote a secret";
    let mut quotes_a_secret = false;
    node.leaves(key, &mut |key, leaf| {
        leaf.walk(&mut |inner| {
            if let Value::Text(text) | Value::Number(text) = &inner.value
                && is_hidden(key, inner)
            {
                // A message about one value may quote any part of it, in any spelling.
                let is_subject = node.map().is_none();
                quotes_a_secret |=
                    is_subject || (!text.is_empty() && message.contains(&text.escape_debug().to_string()));
            }
        });
    });
    if quotes_a_secret { WITHHELD.into() } else { mask_urls(message, node) }
}

fn mask_urls(message: &str, node: &Node) -> String {
    let mut message = message.replace('\n', " ");
    node.walk(&mut |inner| {
        if let Value::Text(text) = &inner.value
            && let Cow::Owned(masked) = without_password(text)
        {
            message = message.replace(text, &masked);
        }
    });
    // Also a URL that the message quotes in part, or respelled.
    let mask_word = |word| if str::contains(word, "://") { without_password(word) } else { Cow::Borrowed(word) };
    message.split(' ').map(mask_word).collect::<Vec<_>>().join(" ")
}
