//! The user's document: checked at the start, and assembled on first use.

mod assemble;
mod security;
mod versions;

use layer_core::{BuiltinRoute, SettingError};
use serde_json::{Value, json};

use crate::{ApiDocsOptions, Object};

/// In the order that readers expect.
const METHODS: [&str; 8] = ["get", "head", "post", "put", "patch", "delete", "options", "trace"];

#[derive(Default)]
pub(crate) struct Additions {
    /// Its name and version.
    pub(crate) package: Option<[String; 2]>,
    pub(crate) ops_routes: Vec<BuiltinRoute>,
    pub(crate) default_response: Option<Value>,
}

pub(crate) struct Document {
    /// With the options merged in.
    root: Value,
    additions: Additions,
    ops_are_at_the_root: bool,
    pub(crate) versions: Vec<String>,
}

impl Document {
    pub(crate) fn new(
        given: Result<Value, serde_json::Error>,
        options: &ApiDocsOptions,
        additions: Additions,
    ) -> Result<Self, SettingError> {
        let refuse =
            |problem| SettingError::new("openapi", format!("the document is not OpenAPI 3.0 or 3.1: {problem}"));
        let mut root = given.map_err(|error| refuse(format!("it is not JSON ({error})")))?;
        inline_path_items(&mut root);
        check_shape(&root).map_err(refuse)?;
        // A path in the document's own servers is the app's prefix. One in the options is a proxy's, and covers every route.
        let ops_are_at_the_root = options.openapi.servers.is_empty() && !items(&root, "servers").is_empty();
        merge_info(&mut root, &options.openapi.info, additions.package.as_ref())?;
        merge_servers(&mut root, &options.openapi.servers)?;
        security::merge_and_check(&mut root, &options.openapi.security_schemes)?;
        Ok(Self { versions: versions::all(&root), root, additions, ops_are_at_the_root })
    }

    pub(crate) fn has_path(&self, path: &str) -> bool {
        !self.root["paths"][path].is_null()
    }
}

/// What stands at `key`, if anything.
pub(crate) fn entries<'a>(parent: &'a Value, key: &str) -> impl Iterator<Item = (&'a str, &'a Value)> + use<'a> {
    parent[key].as_object().into_iter().flatten().map(|(name, value)| (name.as_str(), value))
}

pub(crate) fn items<'a>(parent: &'a Value, key: &str) -> &'a [Value] {
    parent[key].as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn text<'a>(parent: &'a Value, key: &str) -> &'a str {
    parent[key].as_str().unwrap_or_default()
}

/// A string as it is, and anything else as JSON.
pub(crate) fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

#[derive(Clone, Copy)]
pub(crate) struct Endpoint<'a> {
    pub(crate) method: &'static str,
    pub(crate) path: &'a str,
    pub(crate) path_item: &'a Value,
    pub(crate) operation: &'a Value,
}

/// The operations of `paths` or of `webhooks`.
pub(crate) fn endpoints<'a>(root: &'a Value, section: &str) -> impl Iterator<Item = Endpoint<'a>> + use<'a> {
    entries(root, section).filter(|(path, _)| !path.starts_with("x-")).flat_map(|(path, path_item)| {
        let path_item = resolve(root, path_item);
        METHODS.into_iter().filter_map(move |method| {
            Some(Endpoint {
                method,
                path,
                path_item,
                operation: path_item.get(method).filter(|value| !value.is_null())?,
            })
        })
    })
}

/// What a `$ref` within the document points at. Nothing is ever fetched.
pub(crate) fn target<'a>(root: &'a Value, reference: &str) -> Option<&'a Value> {
    root.pointer(&percent_encoding::percent_decode_str(reference.strip_prefix('#')?).decode_utf8_lossy())
}

/// Follows references as far as they go. What comes back still has a `$ref` if that leads nowhere.
pub(crate) fn resolve<'a>(root: &'a Value, value: &'a Value) -> &'a Value {
    const MAX_HOPS: usize = 16;
    let hops = std::iter::successors(Some(value), |value| target(root, value["$ref"].as_str()?));
    hops.take(MAX_HOPS).last().unwrap_or(value)
}

/// So that their operations can be selected and added to. What stands beside a `$ref` wins.
fn inline_path_items(root: &mut Value) {
    let referring = entries(root, "paths").filter(|(_, item)| item["$ref"].is_string());
    let inline = |(path, item): (&str, &Value)| {
        let own = item.as_object()?.iter().filter(|(key, _)| *key != "$ref");
        let merged = resolve(root, item).as_object()?.iter().chain(own).map(|(key, value)| (key, value.clone()));
        Some((path.to_owned(), merged.collect()))
    };
    for (path, item) in referring.filter_map(inline).collect::<Vec<(String, Value)>>() {
        root["paths"][path] = item;
    }
}

/// Only what assembling relies on. The page makes the best of the rest.
fn check_shape(root: &Value) -> Result<(), String> {
    if !root.is_object() {
        return Err("it is not an object".into());
    }
    match (&root["openapi"], &root["swagger"]) {
        (Value::String(version), _) if matches!(version.split('.').collect::<Vec<_>>()[..], ["3", "0" | "1", ..]) => {}
        (Value::Null, Value::Null) => return Err("it has no `openapi` field, such as \"3.1.0\"".into()),
        (Value::Null, version) => return Err(format!("it is Swagger {version}; convert it")),
        (version, _) => return Err(format!("its `openapi` field is {version}, not text such as \"3.1.0\"")),
    }
    let expect = |kind: &str, fits: fn(&Value) -> bool, value: &Value, place: &str| {
        if value.is_null() || fits(value) { Ok(()) } else { Err(format!("`{place}` is not {kind}")) }
    };
    let object = |value, place: &str| expect("an object", Value::is_object, value, place);
    for key in ["info", "paths", "webhooks", "components"] {
        object(&root[key], key)?;
    }
    for key in ["schemas", "responses", "securitySchemes"] {
        object(&root["components"][key], &format!("components.{key}"))?;
    }
    for key in ["servers", "tags", "security"] {
        expect("a list", Value::is_array, &root[key], key)?;
    }
    for (path, item) in entries(root, "paths").filter(|(path, _)| !path.starts_with("x-")) {
        if !path.starts_with('/') {
            return Err(format!("the path {path:?} does not start with `/`"));
        }
        object(resolve(root, item), path)?;
    }
    endpoints(root, "paths").try_for_each(|Endpoint { method, path, operation, .. }| {
        object(operation, &format!("{method} of {path}"))?;
        object(&operation["responses"], &format!("responses of {method} {path}"))?;
        expect("a list", Value::is_array, &operation["security"], &format!("security of {method} {path}"))
    })
}

fn merge_info(root: &mut Value, wanted: &Object, package: Option<&[String; 2]>) -> Result<(), SettingError> {
    // `OpenApiRouter::new` fills in the details of utoipa's own package.
    if root["info"]["title"] == "utoipa-axum" {
        root["info"].take();
    }
    let info = &mut root["info"];
    for (key, value) in wanted {
        info[key] = match (key.as_str(), value) {
            ("title" | "version", Value::Number(number)) => number.to_string().into(),
            ("title" | "version", Value::String(_)) => value.clone(),
            ("title" | "version", _) => {
                return Err(SettingError::new(format!("openapi.info.{key}"), "it must be text"));
            }
            _ => value.clone(),
        };
    }
    let defaults = package.map_or(["API", "1.0.0"], |package| package.each_ref().map(String::as_str));
    for (key, default) in ["title", "version"].into_iter().zip(defaults) {
        if info[key].is_null() || info[key] == "" {
            info[key] = default.into();
        }
    }
    Ok(())
}

fn merge_servers(root: &mut Value, wanted: &[Value]) -> Result<(), SettingError> {
    if let Some(server) = wanted.iter().find(|server| text(server, "url").is_empty()) {
        return Err(SettingError::new("openapi.servers", format!("{server} has no `url`; write {{ \"url\": \"…\" }}")));
    }
    if !wanted.is_empty() {
        let others =
            items(root, "servers").iter().filter(|own| wanted.iter().all(|server| server["url"] != own["url"]));
        root["servers"] = json!(wanted.iter().chain(others).collect::<Vec<_>>());
    }
    Ok(())
}
