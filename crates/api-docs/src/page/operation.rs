//! One operation, as the page shows it.

use askama::Template;
use http::StatusCode;
use serde_json::Value;

use super::{
    anchor, curl,
    example::{self, Direction},
    markdown::Markdown,
    outline::{ExternalLink, server_url},
    plain,
    schema::Node,
    security::Scheme,
    walk::Schemas,
};
use crate::document::{Endpoint, entries, items, resolve, text};

const PLACES: [(&str, &str); 4] =
    [("path", "Path parameters"), ("query", "Query parameters"), ("header", "Headers"), ("cookie", "Cookies")];

/// What stands for the page's own origin in a curl line, until its script puts that in.
pub(super) const OWN_ORIGIN: &str = "http://HOST";

#[derive(Template)]
#[template(path = "operation.html")]
pub(super) struct Operation<'a> {
    anchor: String,
    pub(super) method: &'static str,
    pub(super) path: &'a str,
    title: &'a str,
    description: Markdown<'a>,
    external: Option<ExternalLink<'a>>,
    is_deprecated: bool,
    /// A document with none does not say who may call what.
    has_schemes: bool,
    /// Any one of these will do. An empty one means no credential at all.
    security: Vec<Vec<Requirement<'a>>>,
    parameters: Vec<(&'static str, Vec<Node<'a>>)>,
    body: Option<Message<'a>>,
    responses: Vec<(&'a str, Message<'a>)>,
    pub(super) fields: Vec<Field<'a>>,
    /// The URL of each server, as JSON.
    servers: String,
    curl: Option<String>,
    has_form: bool,
}

struct Requirement<'a> {
    name: &'a str,
    anchor: String,
    scopes: Vec<String>,
}

/// A request's body, or a response.
struct Message<'a> {
    description: Markdown<'a>,
    is_required: bool,
    /// A reference that leads nowhere.
    unresolved: Option<&'a str>,
    headers: Vec<Node<'a>>,
    contents: Vec<Content<'a>>,
}

pub(super) struct Content<'a> {
    pub(super) media_type: &'a str,
    pub(super) kind: BodyKind,
    pub(super) example: String,
    schema: &'a Value,
    node: Option<Node<'a>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum BodyKind {
    Text,
    Form,
    Multipart,
    File,
}

/// Something that a caller fills in.
pub(super) struct Field<'a> {
    /// A parameter's `in`, or `form`.
    pub(super) place: &'a str,
    pub(super) name: &'a str,
    pub(super) example: String,
    pub(super) is_required: bool,
    pub(super) is_file: bool,
    /// Whether each of its comma-separated items is sent under the name.
    is_repeated: bool,
    choices: Vec<String>,
}

pub(super) fn anchor_of(at: Endpoint<'_>, is_webhook: bool) -> String {
    anchor(if is_webhook { "webhook" } else { "op" }, &format!("{}{}", at.method, at.path))
}

pub(super) fn title_of<'a>(at: Endpoint<'a>) -> &'a str {
    let titles = [text(at.operation, "summary"), text(at.path_item, "summary"), text(at.operation, "operationId")];
    titles.into_iter().find(|title| !title.is_empty()).unwrap_or(at.path)
}

impl<'a> Operation<'a> {
    pub(super) fn new(schemas: &Schemas<'a>, at: Endpoint<'a>, is_webhook: bool, try_it: bool) -> Self {
        let (root, operation) = (schemas.root, at.operation);
        let parameters = parameters_of(root, at);
        let group = |(place, label): (&str, &'static str)| {
            // One that cannot be found has no place, and goes with the query.
            let here = parameters.iter().filter(|parameter| parameter["in"].as_str().unwrap_or("query") == place);
            let nodes: Vec<_> =
                here.map(|parameter| parameter_node(schemas, text(parameter, "name"), parameter)).collect();
            (!nodes.is_empty()).then_some((label, nodes))
        };
        let mut responses: Vec<_> = entries(operation, "responses")
            .filter(|(status, _)| !status.starts_with("x-"))
            .map(|(status, response)| (status, Message::new(schemas, response, Direction::Response)))
            .collect();
        responses.sort_by_key(|(status, _)| *status);
        let servers = [operation, at.path_item, root].map(|holder| items(holder, "servers"));
        let servers: Vec<_> =
            servers.into_iter().find(|list| !list.is_empty()).into_iter().flatten().map(server_url).collect();
        let field =
            |parameter: &&'a Value| Field::new(schemas, text(parameter, "in"), text(parameter, "name"), parameter);

        let mut made = Self {
            anchor: anchor_of(at, is_webhook),
            method: at.method,
            path: at.path,
            title: title_of(at),
            description: Markdown(operation["description"].as_str().unwrap_or(text(at.path_item, "description"))),
            external: ExternalLink::of(operation),
            has_schemes: entries(&root["components"], "securitySchemes").next().is_some(),
            is_deprecated: operation["deprecated"] == true,
            security: items(if operation["security"].is_null() { root } else { operation }, "security")
                .iter()
                .map(requirements)
                .collect(),
            parameters: PLACES.into_iter().filter_map(group).collect(),
            body: operation.get("requestBody").map(|body| Message::new(schemas, body, Direction::Request)),
            responses,
            fields: parameters.iter().filter(|parameter| parameter["name"].is_string()).map(field).collect(),
            servers: Value::from(servers.clone()).to_string(),
            curl: None,
            has_form: try_it && !is_webhook,
        };
        made.add_form_fields(schemas);
        if !is_webhook {
            let schemes: Vec<_> =
                made.security.iter().take(1).flatten().map(|need| Scheme::new(root, need.name)).collect();
            let server = servers.first().map_or("", String::as_str);
            let origin = if server.starts_with("http://") || server.starts_with("https://") { "" } else { OWN_ORIGIN };
            made.curl = Some(curl::line(&made, &format!("{origin}{server}"), &schemes));
        }
        made
    }

    /// The one that the form and the curl line send.
    pub(super) fn sent_body(&self) -> Option<&Content<'a>> {
        self.body.as_ref()?.contents.first()
    }

    fn add_form_fields(&mut self, schemas: &Schemas<'a>) {
        let Some(body) = self.sent_body().filter(|body| matches!(body.kind, BodyKind::Form | BodyKind::Multipart))
        else {
            return;
        };
        let properties = schemas.walk().enter(body.schema, |_, merged| merged.properties());
        let field = |(name, schema, is_required)| Field {
            is_required,
            ..Field::of_schema(schemas, "form", name, schema, None)
        };
        self.fields.extend(properties.into_iter().map(field));
    }

    /// The names of each way to authenticate, as JSON.
    fn schemes(&self) -> String {
        Value::from_iter(self.security.iter().map(|all| Value::from_iter(all.iter().map(|need| need.name)))).to_string()
    }

    fn is_public(&self) -> bool {
        self.security.iter().all(Vec::is_empty)
    }

    /// Of the first success that has one.
    fn response_example(&self) -> Option<(&str, &Content<'a>)> {
        let mut successes = self.responses.iter().filter(|(status, _)| status.starts_with('2'));
        successes.find_map(|(status, message)| {
            Some((*status, message.contents.iter().find(|content| !content.example.is_empty())?))
        })
    }

    fn reason(status: &str) -> &str {
        StatusCode::from_bytes(status.as_bytes()).ok().and_then(|status| status.canonical_reason()).unwrap_or_default()
    }

    fn status_class(status: &str) -> &'static str {
        match status.as_bytes().first() {
            Some(b'2') => "good",
            Some(b'4' | b'5') => "bad",
            _ => "other",
        }
    }
}

fn requirements(all: &Value) -> Vec<Requirement<'_>> {
    let names = all.as_object().into_iter().flat_map(|all| all.keys());
    names
        .map(|name| Requirement {
            name,
            anchor: anchor("auth", name),
            scopes: items(all, name).iter().map(plain).collect(),
        })
        .collect()
}

/// The path's own parameters, unless the operation has one of the same name and place.
fn parameters_of<'a>(root: &'a Value, at: Endpoint<'a>) -> Vec<&'a Value> {
    let of = |holder| items(holder, "parameters").iter().map(|parameter| resolve(root, parameter));
    let key = |parameter: &'a Value| (text(parameter, "name"), text(parameter, "in"));
    let own: std::collections::HashSet<_> = of(at.operation).map(key).collect();
    of(at.path_item).filter(|shared| !own.contains(&key(shared))).chain(of(at.operation)).collect()
}

/// Its own, or that of its one media type. A dangling reference is its own schema, and shows as such.
fn schema_of(parameter: &Value) -> &Value {
    let of_content = || entries(parameter, "content").next().map(|(_, content)| &content["schema"]);
    parameter.get("schema").or_else(of_content).unwrap_or(if parameter["$ref"].is_string() {
        parameter
    } else {
        &Value::Null
    })
}

fn parameter_node<'a>(schemas: &Schemas<'a>, name: &str, parameter: &'a Value) -> Node<'a> {
    let mut node = Node::of(&mut schemas.walk(), schema_of(parameter));
    node.name = name.into();
    node.flags.splice(..0, ["required", "deprecated"].into_iter().filter(|flag| parameter[flag] == true));
    node.description = parameter["description"].as_str().map_or(node.description, Markdown);
    node
}

/// That of a parameter or a media type, before its schema is asked.
fn given_example<'a>(root: &'a Value, holder: &'a Value) -> Option<&'a Value> {
    holder
        .get("example")
        .or_else(|| entries(holder, "examples").find_map(|(_, example)| resolve(root, example).get("value")))
}

impl<'a> Message<'a> {
    fn new(schemas: &Schemas<'a>, given: &'a Value, direction: Direction) -> Self {
        let message = resolve(schemas.root, given);
        let header = |(name, header)| parameter_node(schemas, name, resolve(schemas.root, header));
        let content = |(media_type, content)| Content::new(schemas, media_type, content, direction);
        let mut contents: Vec<_> = entries(message, "content").map(content).collect();
        contents.sort_by_key(|content| !content.media_type.contains("json"));
        Self {
            description: Markdown(given["description"].as_str().unwrap_or(text(message, "description"))),
            is_required: message["required"] == true,
            unresolved: message["$ref"].as_str(),
            headers: entries(message, "headers").map(header).collect(),
            contents,
        }
    }
}

impl<'a> Content<'a> {
    fn new(schemas: &Schemas<'a>, media_type: &'a str, content: &'a Value, direction: Direction) -> Self {
        let (schema, is_json) = (&content["schema"], media_type.contains("json"));
        let kind = match media_type {
            _ if is_json || media_type.starts_with("text/") || media_type.contains("xml") => BodyKind::Text,
            _ if media_type.starts_with("application/x-www-form-urlencoded") => BodyKind::Form,
            _ if media_type.starts_with("multipart/") => BodyKind::Multipart,
            _ => BodyKind::File,
        };
        let value = given_example(schemas.root, content)
            .cloned()
            .or_else(|| example::of(&mut schemas.walk_for_example(), schema, direction));
        let example = match value {
            Some(Value::Null) | None => String::new(),
            Some(value) if is_json => format!("{value:#}"),
            Some(Value::String(text)) if kind == BodyKind::Text => text,
            Some(_) => String::new(),
        };
        let node = (!schema.is_null()).then(|| Node::of(&mut schemas.walk(), schema).opened());
        Self { media_type, kind, example, schema, node }
    }
}

impl<'a> Field<'a> {
    fn new(schemas: &Schemas<'a>, place: &'a str, name: &'a str, parameter: &'a Value) -> Self {
        let field = Self::of_schema(schemas, place, name, schema_of(parameter), given_example(schemas.root, parameter));
        let is_repeated = field.is_repeated && place == "query" && parameter["explode"] != false;
        Self { is_required: parameter["required"] == true || place == "path", is_repeated, ..field }
    }

    fn of_schema(
        schemas: &Schemas<'a>,
        place: &'a str,
        name: &'a str,
        schema: &'a Value,
        given: Option<&Value>,
    ) -> Self {
        let example =
            match given.cloned().or_else(|| example::of(&mut schemas.walk_for_example(), schema, Direction::Request)) {
                Some(Value::Array(items)) => items.iter().map(plain).collect::<Vec<_>>().join(","),
                Some(Value::Null) | None => String::new(),
                Some(value) => plain(&value),
            };
        schemas.walk().enter(schema, |_, merged| {
            let (types, mut choices) = (merged.types(), Vec::from_iter(merged.list("enum").iter().map(plain)));
            if choices.is_empty() && types.contains(&"boolean") {
                choices.extend(["true", "false"].map(String::from));
            }
            let is_file =
                place == "form" && (merged.text("format") == "binary" || merged.get("contentMediaType").is_some());
            Self { place, name, example, is_required: false, is_file, is_repeated: types.contains(&"array"), choices }
        })
    }
}
