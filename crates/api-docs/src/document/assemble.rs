//! Makes the document that is served.

use std::collections::HashMap;

use layer_core::BuiltinRoute;
use serde_json::{Value, json};

use super::{Document, METHODS, items, target, versions};

const OPS: &str = "ops";

impl Document {
    /// With the operations of one version and the unversioned ones, or with all.
    pub(crate) fn assemble(&self, version: Option<&str>) -> Value {
        let mut root = self.root.clone();
        let default_response = self.additions.default_response.as_ref().map(|response| {
            let responses = &mut root["components"]["responses"];
            let mut name = String::from("Error");
            while responses.get(&name).is_some() {
                name.push('_');
            }
            responses[&name] = response.clone();
            json!({ "$ref": format!("#/components/responses/{name}") })
        });

        let mut paths = root["paths"].take().as_object_mut().map(std::mem::take).unwrap_or_default();
        paths.retain(|path, item| {
            let Some(item) = item.as_object_mut().filter(|_| !path.starts_with("x-")) else { return true };
            let before = item.len();
            item.retain(|key, operation| {
                if !METHODS.contains(&key.as_str()) {
                    return true;
                }
                if let Some(response) = &default_response
                    && operation.is_object()
                    && operation["responses"]["default"].is_null()
                {
                    operation["responses"]["default"] = response.clone();
                }
                version.is_none_or(|version| {
                    let own = versions::of(path, operation);
                    own.is_empty() || own.iter().any(|own| own == version)
                })
            });
            item.len() == before || METHODS.iter().any(|method| item.contains_key(*method))
        });
        root["paths"] = paths.into();

        if version.is_some() {
            self.keep_what_is_referred_to(&mut root);
        }

        add_ops(&mut root, &self.additions.ops_routes, self.ops_are_at_the_root);
        root.as_object_mut().and_then(|root| root.remove("x-versions"));
        if !self.versions.is_empty() {
            root["x-versions"] = json!(self.versions);
        }
        root
    }

    /// A bundler's references may lead into another version's paths. Those parts move to `x-referenced`.
    fn keep_what_is_referred_to(&self, root: &mut Value) {
        let selected = json!({ "paths": root["paths"] });
        let (mut kept, mut places) = (Vec::new(), HashMap::new());
        let mut redirect = |reference: &str, kept: &mut Vec<Value>| {
            let is_cut_off = reference.starts_with("#/paths/") && target(&selected, reference).is_none();
            let part = target(&self.root, reference).filter(|_| is_cut_off)?;
            let place = *places.entry(reference.to_owned()).or_insert_with(|| {
                kept.push(part.clone());
                kept.len() - 1
            });
            Some(format!("#/x-referenced/{place}"))
        };
        rewrite_references(root, &mut |reference| redirect(reference, &mut kept));
        let mut done = 0;
        while let Some(mut part) = kept.get_mut(done).map(Value::take) {
            rewrite_references(&mut part, &mut |reference| redirect(reference, &mut kept));
            (kept[done], done) = (part, done + 1);
        }
        if !kept.is_empty() {
            root["x-referenced"] = kept.into();
        }
    }
}

fn rewrite_references(value: &mut Value, rewrite: &mut impl FnMut(&str) -> Option<String>) {
    if let Some(reference) = value["$ref"].as_str().and_then(&mut *rewrite) {
        value["$ref"] = reference.into();
    }
    match value {
        Value::Object(fields) => fields.values_mut().for_each(|field| rewrite_references(field, rewrite)),
        Value::Array(items) => items.iter_mut().for_each(|item| rewrite_references(item, rewrite)),
        _ => {}
    }
}

fn add_ops(root: &mut Value, routes: &[BuiltinRoute], are_at_the_root: bool) {
    for route in routes {
        let mut operation = json!({
            "tags": [OPS], "summary": route.summary(), "security": [], "responses": { "200": { "description": "OK" } }
        });
        if are_at_the_root {
            operation["servers"] = json!([{ "url": "/" }]);
        }
        let mut add = |path: &str, operation: &Value| {
            if root["paths"][path]["get"].is_null() {
                root["paths"][path]["get"] = operation.clone();
            }
        };
        add(route.path(), &operation);
        if let Some(path) = route.named_path() {
            operation["summary"] = format!("{}, for one check", route.summary()).into();
            operation["parameters"] =
                json!([{ "name": "name", "in": "path", "required": true, "schema": { "type": "string" } }]);
            add(path, &operation);
        }
    }
    if !routes.is_empty() && items(root, "tags").iter().all(|tag| tag["name"] != OPS) {
        let ops = json!({ "name": OPS, "description": "The service's own routes, for orchestrators and monitoring." });
        root["tags"] = items(root, "tags").iter().cloned().chain([ops]).collect();
    }
}
