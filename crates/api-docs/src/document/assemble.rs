//! Makes the document that is served.

use layer_core::BuiltinRoute;
use serde_json::{Value, json};

use super::{Document, METHODS, items, resolve, versions};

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
            if item["$ref"].is_string() {
                *item = resolve(&self.root, item).clone();
            }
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
                let own = versions::of(path, operation);
                version.is_none_or(|version| own.is_empty() || own.iter().any(|own| own == version))
            });
            item.len() == before || METHODS.iter().any(|method| item.contains_key(*method))
        });
        root["paths"] = paths.into();

        add_ops(&mut root, &self.additions.ops_routes);
        if !self.versions.is_empty() {
            root["x-versions"] = json!(self.versions);
        }
        root
    }
}

fn add_ops(root: &mut Value, routes: &[BuiltinRoute]) {
    for route in routes {
        let mut operation = json!({
            "tags": [OPS], "summary": route.summary(), "security": [], "responses": { "200": { "description": "OK" } }
        });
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
