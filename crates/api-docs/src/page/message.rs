//! Bodies, responses and parameters, as the page shows them.

use serde_json::Value;

use super::{
    example::{self, Direction},
    markdown::Markdown,
    schema::Node,
    walk::Schemas,
};
use crate::document::{entries, resolve, text};

/// A request's body, or a response.
pub(super) struct Message<'a> {
    pub(super) description: Markdown<'a>,
    pub(super) is_required: bool,
    /// A reference that leads nowhere.
    pub(super) unresolved: Option<&'a str>,
    /// The anchor of the operation that spells it out, if this one does not.
    pub(super) shown_at: Option<String>,
    pub(super) headers: Vec<Node<'a>>,
    pub(super) contents: Vec<Content<'a>>,
}

pub(super) struct Content<'a> {
    pub(super) media_type: &'a str,
    pub(super) kind: BodyKind,
    pub(super) example: String,
    pub(super) given: &'a Value,
    pub(super) node: Option<Node<'a>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum BodyKind {
    Text,
    Form,
    Multipart,
    File,
}

impl<'a> Message<'a> {
    pub(super) fn new(schemas: &Schemas<'a>, given: &'a Value, direction: Direction, anchor: &str) -> Self {
        let (message, shown_at) = (resolve(schemas.root, given), schemas.shown_elsewhere(given, anchor));
        let if_here = |value| if shown_at.is_none() { value } else { &Value::Null };
        let header = |(name, header)| parameter_node(schemas, name, resolve(schemas.root, header));
        let content = |(media_type, content)| Content::new(schemas, media_type, if_here(content), direction);
        let mut contents: Vec<_> = entries(message, "content").map(content).collect();
        contents.sort_by_key(|content| !content.media_type.contains("json"));
        Self {
            description: Markdown(given["description"].as_str().unwrap_or(text(if_here(message), "description"))),
            is_required: message["required"] == true,
            unresolved: message["$ref"].as_str(),
            headers: entries(if_here(message), "headers").map(header).collect(),
            contents,
            shown_at,
        }
    }

    pub(super) fn is_bare(&self) -> bool {
        self.contents.is_empty() && self.headers.is_empty() && self.unresolved.is_none() && self.shown_at.is_none()
    }
}

impl<'a> Content<'a> {
    fn new(schemas: &Schemas<'a>, media_type: &'a str, given: &'a Value, direction: Direction) -> Self {
        let (schema, is_json) = (&given["schema"], media_type.contains("json"));
        let kind = match media_type {
            _ if is_json || media_type.starts_with("text/") || media_type.contains("xml") => BodyKind::Text,
            _ if media_type.starts_with("application/x-www-form-urlencoded") => BodyKind::Form,
            _ if media_type.starts_with("multipart/") => BodyKind::Multipart,
            _ => BodyKind::File,
        };
        let value = given_example(schemas.root, given)
            .cloned()
            .or_else(|| example::of(&mut schemas.walk_for_example(), &[schema], direction));
        let example = match value {
            Some(Value::Null) | None => String::new(),
            Some(value) if is_json => format!("{value:#}"),
            Some(Value::String(text)) if kind == BodyKind::Text => text,
            Some(_) => String::new(),
        };
        let node = (!schema.is_null()).then(|| Node::of(&mut schemas.walk(), schema).opened());
        Self { media_type, kind, example, given, node }
    }
}

/// Its own, or that of its one media type. A dangling reference is its own schema, and shows as such.
pub(super) fn schema_of(parameter: &Value) -> &Value {
    let of_content = entries(parameter, "content").next().map(|(_, content)| &content["schema"]);
    let dangling = parameter.get("$ref").map(|_| parameter);
    parameter.get("schema").or(of_content).or(dangling).unwrap_or(&Value::Null)
}

pub(super) fn parameter_node<'a>(schemas: &Schemas<'a>, name: &str, parameter: &'a Value) -> Node<'a> {
    let mut node = Node::of(&mut schemas.walk(), schema_of(parameter));
    node.name = name.into();
    node.flags.splice(..0, ["required", "deprecated"].into_iter().filter(|flag| parameter[flag] == true));
    node.description = parameter["description"].as_str().map_or(node.description, Markdown);
    node
}

/// That of a parameter or a media type, before its schema is asked.
pub(super) fn given_example<'a>(root: &'a Value, holder: &'a Value) -> Option<&'a Value> {
    let named = || entries(holder, "examples").find_map(|(_, example)| resolve(root, example).get("value"));
    holder.get("example").or_else(named)
}
