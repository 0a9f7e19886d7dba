//! One operation, as the page shows it.

use askama::Template;
use http::StatusCode;
use serde_json::Value;

use super::{
    anchor, curl,
    example::Direction,
    field::{self, Field},
    markdown::Markdown,
    message::{BodyKind, Content, Message, parameter_node},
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

pub(super) fn anchor_of(at: Endpoint<'_>, is_webhook: bool) -> String {
    anchor(if is_webhook { "webhook" } else { "op" }, &format!("{}{}", at.method, at.path))
}

pub(super) fn title_of<'a>(at: Endpoint<'a>) -> &'a str {
    let titles = [text(at.operation, "summary"), text(at.path_item, "summary"), text(at.operation, "operationId")];
    titles.into_iter().find(|title| !title.is_empty()).unwrap_or(at.path)
}

impl<'a> Operation<'a> {
    pub(super) fn new(schemas: &Schemas<'a>, at: Endpoint<'a>, is_webhook: bool, try_it: bool) -> Self {
        let (root, operation, id) = (schemas.root, at.operation, anchor_of(at, is_webhook));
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
            .map(|(status, response)| (status, Message::new(schemas, response, Direction::Response, &id)))
            .collect();
        responses.sort_by_key(|(status, _)| *status);
        let servers = [operation, at.path_item, root].map(|holder| items(holder, "servers"));
        let servers: Vec<_> =
            servers.into_iter().find(|list| !list.is_empty()).into_iter().flatten().map(server_url).collect();
        let body = operation.get("requestBody").map(|body| Message::new(schemas, body, Direction::Request, &id));
        let mut fields: Vec<_> =
            parameters.iter().flat_map(|parameter| field::of_parameter(schemas, parameter)).collect();
        fields.extend(
            body.iter().flat_map(|body| body.contents.first()).flat_map(|content| field::of_form(schemas, content)),
        );

        let mut made = Self {
            anchor: id,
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
            body,
            responses,
            fields,
            servers: Value::from(servers.clone()).to_string(),
            curl: None,
            has_form: try_it && !is_webhook,
        };
        if !is_webhook {
            let schemes: Vec<_> =
                made.security.iter().take(1).flatten().map(|need| Scheme::new(root, need.name)).collect();
            let server = match servers.first().map_or("", String::as_str) {
                whole if whole.contains("://") => whole.into(),
                relative => format!("{OWN_ORIGIN}/{}", relative.trim_start_matches(['.', '/'])),
            };
            made.curl = Some(curl::line(&made, server.trim_end_matches('/'), &schemes));
        }
        made
    }

    /// The one that the form and the curl line send.
    pub(super) fn sent_body(&self) -> Option<&Content<'a>> {
        self.body.as_ref()?.contents.first()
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
