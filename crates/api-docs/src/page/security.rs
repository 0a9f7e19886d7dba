//! Security schemes, as the page shows them and as a request carries them.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{anchor, markdown::Markdown};
use crate::document::{entries, resolve, text};

pub(super) struct Scheme<'a> {
    pub(super) name: &'a str,
    pub(super) anchor: String,
    pub(super) summary: String,
    pub(super) description: Markdown<'a>,
    /// Its URLs.
    pub(super) facts: Vec<(String, &'a str)>,
    pub(super) scopes: BTreeMap<&'a str, &'a str>,
    /// `header`, `basic`, `query`, `cookie` or `tls`.
    pub(super) place: &'a str,
    /// The header, parameter or cookie.
    pub(super) field: &'a str,
    /// What goes before the value, such as `Bearer `.
    pub(super) prefix: String,
}

impl<'a> Scheme<'a> {
    pub(super) fn new(root: &'a Value, name: &'a str) -> Self {
        let scheme = resolve(root, &root["components"]["securitySchemes"][name]);
        let header = |summary: &str, prefix: &str| (summary.into(), "header", "Authorization", format!("{prefix} "));
        let (summary, place, field, prefix) = match (text(scheme, "type"), text(scheme, "scheme")) {
            ("apiKey", _) => {
                let (place, field) = (text(scheme, "in"), text(scheme, "name"));
                (format!("API key in the {place}: {field}"), place, field, String::new())
            }
            ("http", kind) if kind.eq_ignore_ascii_case("basic") => {
                ("HTTP Basic".into(), "basic", "Authorization", "Basic ".into())
            }
            ("http", kind) if kind.eq_ignore_ascii_case("bearer") => header("Bearer token", "Bearer"),
            ("http", kind) => header(&format!("HTTP {kind}"), kind),
            ("oauth2", _) => header("OAuth 2.0 access token", "Bearer"),
            ("openIdConnect", _) => header("OpenID Connect access token", "Bearer"),
            _ => ("Client certificate".into(), "tls", "", String::new()),
        };

        let mut facts = vec![
            ("Format".into(), text(scheme, "bearerFormat")),
            ("Discovery".into(), text(scheme, "openIdConnectUrl")),
        ];
        let mut scopes = BTreeMap::new();
        for (name, flow) in entries(scheme, "flows") {
            let urls = [("authorise at", "authorizationUrl"), ("token from", "tokenUrl"), ("refresh at", "refreshUrl")];
            facts.extend(urls.map(|(label, key)| (format!("{name}: {label}"), text(flow, key))));
            scopes.extend(entries(flow, "scopes").map(|(scope, about)| (scope, about.as_str().unwrap_or_default())));
        }
        facts.retain(|(_, value)| !value.is_empty());
        let description = Markdown(text(scheme, "description"));
        Self { name, anchor: anchor("auth", name), summary, description, facts, scopes, place, field, prefix }
    }
}
