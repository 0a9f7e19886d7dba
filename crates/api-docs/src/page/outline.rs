//! The page as a whole: what is on it, and in which order.

use std::collections::HashMap;

use askama::Template;
use serde_json::Value;

use super::{
    Links, anchor,
    markdown::{Markdown, is_safe_link},
    operation::{OWN_ORIGIN, Operation, anchor_of, title_of},
    plain,
    schema::Node,
    security::Scheme,
    version_query,
    walk::Schemas,
};
use crate::document::{Endpoint, endpoints, entries, items, text};

#[derive(Template)]
#[template(path = "page.html")]
pub(super) struct Outline<'a> {
    root: &'a Value,
    schemas: Schemas<'a>,
    links: &'a Links,
    version: Option<&'a str>,
    groups: Vec<Group<'a>>,
    schemes: Vec<Scheme<'a>>,
}

/// The operations of one tag.
struct Group<'a> {
    name: &'a str,
    anchor: String,
    tag: &'a Value,
    endpoints: Vec<Endpoint<'a>>,
    is_webhooks: bool,
}

pub(super) struct ExternalLink<'a> {
    pub(super) url: &'a str,
    pub(super) label: &'a str,
}

impl<'a> ExternalLink<'a> {
    fn new(url: &'a str, label: &'a str) -> Option<Self> {
        (!url.is_empty() && is_safe_link(url))
            .then_some(Self { url, label: if label.is_empty() { url } else { label } })
    }

    pub(super) fn of(holder: &'a Value) -> Option<Self> {
        Self::new(text(&holder["externalDocs"], "url"), text(&holder["externalDocs"], "description"))
    }
}

/// With each variable's default in its place, and no final slash.
pub(super) fn server_url(server: &Value) -> String {
    let fill =
        |url: String, (name, variable): (&str, &Value)| url.replace(&format!("{{{name}}}"), text(variable, "default"));
    entries(server, "variables").fold(text(server, "url").into(), fill).trim_end_matches('/').into()
}

/// The declared tags in their order, then the others as they come, and `ops` last. An operation stands under its first tag.
fn groups(root: &Value) -> Vec<Group<'_>> {
    let (mut groups, mut places) = (Vec::new(), HashMap::new());
    let mut place_of = |groups: &mut Vec<_>, name, tag| {
        *places.entry(name).or_insert_with(|| {
            groups.push(Group { name, anchor: anchor("tag", name), tag, endpoints: Vec::new(), is_webhooks: false });
            groups.len() - 1
        })
    };
    for tag in items(root, "tags") {
        place_of(&mut groups, text(tag, "name"), tag);
    }
    for at in endpoints(root, "paths") {
        let place = place_of(&mut groups, at.operation["tags"][0].as_str().unwrap_or("Operations"), &Value::Null);
        groups[place].endpoints.push(at);
    }
    let endpoints = endpoints(root, "webhooks").collect();
    groups.push(Group { name: "Webhooks", anchor: "webhooks".into(), tag: &Value::Null, endpoints, is_webhooks: true });
    groups.retain(|group| !group.endpoints.is_empty());
    groups.sort_by_key(|group| group.name == "ops");
    groups
}

impl<'a> Outline<'a> {
    pub(super) fn new(root: &'a Value, version: Option<&'a str>, links: &'a Links) -> Self {
        let schemes =
            entries(&root["components"], "securitySchemes").map(|(name, _)| Scheme::new(root, name)).collect();
        Self { root, schemas: Schemas::new(root), links, version, groups: groups(root), schemes }
    }

    fn info(&self, key: &str) -> String {
        self.root["info"].get(key).map(plain).unwrap_or_default()
    }

    fn about(&self) -> Vec<ExternalLink<'a>> {
        let info = &self.root["info"];
        let named = |key| ExternalLink::new(text(&info[key], "url"), text(&info[key], "name"));
        let terms = ExternalLink::new(text(info, "termsOfService"), "Terms of service");
        [named("contact"), named("license"), terms, ExternalLink::of(self.root)].into_iter().flatten().collect()
    }

    /// Each version's name and link.
    fn versions(&self) -> Vec<(&'a str, String)> {
        items(self.root, "x-versions")
            .iter()
            .filter_map(Value::as_str)
            .map(|name| (name, version_query(name)))
            .collect()
    }

    fn is_current(&self, version: &str) -> bool {
        self.version == Some(version)
    }

    fn operation(&self, group: &Group<'a>, at: &Endpoint<'a>) -> Operation<'a> {
        Operation::new(&self.schemas, *at, group.is_webhooks, self.links.try_it)
    }

    fn models(&self) -> Vec<(&'a str, &'a Value)> {
        entries(&self.root["components"], "schemas").collect()
    }

    fn model(&self, schema: &'a Value) -> Node<'a> {
        Node::of(&mut self.schemas.walk().within(schema), schema).opened()
    }
}
