//! Checks that each security scheme is complete, and that each one in use is declared.

use layer_core::SettingError;
use serde_json::{Value, json};

use super::{endpoints, entries, items, resolve, text};
use crate::Object;

const BEARER: &str = "bearerAuth";

pub(super) fn merge_and_check(root: &mut Value, wanted: &Object) -> Result<(), SettingError> {
    for (name, scheme) in wanted {
        root["components"]["securitySchemes"][name] = scheme.clone();
    }
    for (name, scheme) in entries(&root["components"], "securitySchemes") {
        check(resolve(root, scheme)).map_err(|problem| match wanted.contains_key(name) {
            true => SettingError::new(format!("openapi.securitySchemes.{name}"), problem),
            false => SettingError::new("openapi", format!("the document's security scheme {name:?}: {problem}")),
        })?;
    }

    let operations = endpoints(root, "paths").chain(endpoints(root, "webhooks")).map(|at| (at.operation, Some(at)));
    let mut wants_bearer = false;
    for (holder, at) in operations.chain([(&*root, None)]) {
        let names = items(holder, "security").iter().filter_map(Value::as_object).flat_map(Object::keys);
        for name in names.filter(|name| root["components"]["securitySchemes"][*name].is_null()) {
            if name != BEARER {
                let who = at.map_or("the document".into(), |at| format!("{} {}", at.method.to_uppercase(), at.path));
                let problem = format!("{who} names the scheme {name:?}, which is not declared; declare it here");
                return Err(SettingError::new("openapi.securitySchemes", problem));
            }
            wants_bearer = true;
        }
    }
    if wants_bearer {
        root["components"]["securitySchemes"][BEARER] = json!({ "type": "http", "scheme": "bearer" });
    }
    Ok(())
}

fn check(scheme: &Value) -> Result<(), String> {
    let needs = |holder: &Value, what: &str, key: &str| match text(holder, key) {
        "" => Err(format!("{what} needs `{key}`")),
        _ => Ok(()),
    };
    match text(scheme, "type") {
        "http" => needs(scheme, "an http scheme", "scheme"),
        "apiKey" if matches!(text(scheme, "in"), "header" | "query" | "cookie") => {
            needs(scheme, "an apiKey scheme", "name")
        }
        "apiKey" => Err("an apiKey scheme needs `in`, as header, query or cookie".into()),
        "openIdConnect" => needs(scheme, "an openIdConnect scheme", "openIdConnectUrl"),
        "mutualTLS" => Ok(()),
        "oauth2" => {
            let mut flows = entries(scheme, "flows").filter(|(name, _)| !name.starts_with("x-")).peekable();
            flows.peek().ok_or("an oauth2 scheme needs `flows`")?;
            flows.try_for_each(|(name, flow)| {
                let urls: &[_] = match name {
                    "implicit" => &["authorizationUrl"],
                    "password" | "clientCredentials" => &["tokenUrl"],
                    "authorizationCode" => &["authorizationUrl", "tokenUrl"],
                    _ => {
                        return Err(format!(
                            "there is no flow {name:?}; use implicit, password, clientCredentials or authorizationCode"
                        ));
                    }
                };
                urls.iter().try_for_each(|url| needs(flow, &format!("the {name} flow"), url))?;
                flow["scopes"]
                    .as_object()
                    .map(drop)
                    .ok_or_else(|| format!("the {name} flow needs `scopes`, even if empty"))
            })
        }
        _ => Err("it needs `type`, as http, apiKey, oauth2, openIdConnect or mutualTLS".into()),
    }
}
