//! A schema as a tree for people to read.

use askama::Template;
use serde_json::Value;

use super::{
    anchor,
    markdown::Markdown,
    plain,
    walk::{Merged, Property, Stop, Walk},
};

const FACTS: [(&str, &str); 15] = [
    ("const", "Always"),
    ("default", "Default"),
    ("minimum", "Minimum"),
    ("exclusiveMinimum", "Above"),
    ("maximum", "Maximum"),
    ("exclusiveMaximum", "Below"),
    ("multipleOf", "Multiple of"),
    ("minLength", "Min length"),
    ("maxLength", "Max length"),
    ("pattern", "Pattern"),
    ("minItems", "Min items"),
    ("maxItems", "Max items"),
    ("minProperties", "Min fields"),
    ("maxProperties", "Max fields"),
    ("contentMediaType", "Media type"),
];

/// A piece of a type's name, as in `array of` `User`.
pub(super) struct Word {
    text: String,
    anchor: Option<String>,
}

impl From<&str> for Word {
    fn from(text: &str) -> Self {
        Self { text: text.into(), anchor: None }
    }
}

#[derive(Default, Template)]
#[template(path = "schema.html")]
pub(super) struct Node<'a> {
    pub(super) name: String,
    kind: Vec<Word>,
    pub(super) flags: Vec<&'static str>,
    pub(super) description: Markdown<'a>,
    facts: Vec<(&'static str, Vec<String>)>,
    groups: Vec<Group<'a>>,
    /// Whether its groups show with no click.
    pub(super) is_open: bool,
}

struct Group<'a> {
    label: &'static str,
    nodes: Vec<Node<'a>>,
}

impl<'a> Node<'a> {
    pub(super) fn of(walk: &mut Walk<'_, 'a>, schema: &'a Value) -> Self {
        Self::of_all(walk, &[schema])
    }

    fn of_all(walk: &mut Walk<'_, 'a>, schemas: &[&'a Value]) -> Self {
        let schema = schemas[0];
        walk.enter(schemas, |walk, merged| {
            let mut node = Self { description: Markdown(merged.text("description")), ..Self::default() };
            node.add_constraints(merged);
            node.add_fields(walk, merged);
            node.add_references(merged, schema);
            let is_named = !node.kind.is_empty();
            let types = merged.types();
            if types.contains(&"array") {
                node.add_items(walk, merged);
            } else {
                node.add_types(merged, &types, is_named);
            }
            node.add_alternatives(walk, merged);
            if types.len() > 1 && types.contains(&"null") {
                node.flags.push("nullable");
            }
            if node.kind.is_empty() {
                node.kind.push(if schema == false { "never" } else { "any" }.into());
            }
            node
        })
    }

    pub(super) fn opened(self) -> Self {
        Self { is_open: true, ..self }
    }

    fn add_group(&mut self, label: &'static str, nodes: Vec<Self>) {
        if !nodes.is_empty() {
            self.groups.push(Group { label, nodes });
        }
    }

    fn add_constraints(&mut self, merged: &Merged<'a>) {
        let flags = [
            ("deprecated", "deprecated"),
            ("readOnly", "read-only"),
            ("writeOnly", "write-only"),
            ("uniqueItems", "unique"),
        ];
        self.flags.extend(flags.into_iter().filter(|(key, _)| merged.is(key)).map(|(_, flag)| flag));
        let shown = |value: &Value| if value == "" { value.to_string() } else { plain(value) };
        if let values @ [_, ..] = merged.list("enum") {
            self.facts.push(("One of", values.iter().map(shown).collect()));
        }
        for (key, label) in FACTS {
            // In 3.0, these two are flags on the bounds.
            let label = match key {
                "minimum" if merged.is("exclusiveMinimum") => "Above",
                "maximum" if merged.is("exclusiveMaximum") => "Below",
                _ => label,
            };
            let value = merged.get(key).filter(|value| !(key.starts_with("exclusive") && value.is_boolean()));
            self.facts.extend(value.map(|value| (label, vec![shown(value)])));
        }
        if let Some(field) = merged.get("discriminator").and_then(|by| by["propertyName"].as_str()) {
            self.facts.push(("Told apart by", vec![field.into()]));
        }
    }

    fn add_fields(&mut self, walk: &mut Walk<'_, 'a>, merged: &Merged<'a>) {
        let all = merged.properties().into_iter().chain(merged.other_properties("<any key>"));
        let field = |Property { name, schemas, is_required }| {
            let mut field = Self { name: name.into(), ..Self::of_all(walk, &schemas) };
            field.flags.splice(..0, is_required.then_some("required"));
            field
        };
        self.add_group("Fields", all.map(field).collect());
    }

    /// A reference of its own names it. Those of an `allOf` are its bases.
    fn add_references(&mut self, merged: &Merged<'a>, schema: &Value) {
        for (index, (reference, stop)) in merged.references.iter().enumerate() {
            if index > 0 && schema["$ref"].is_string() && stop.is_none() {
                continue;
            }
            self.kind.extend((!self.kind.is_empty()).then(|| "+".into()));
            let name = reference.strip_prefix("#/components/schemas/").filter(|name| !name.contains('/'));
            self.kind.push(match name.filter(|_| *stop != Some(Stop::Dangling)) {
                Some(name) => {
                    let name = percent_encoding::percent_decode_str(name).decode_utf8_lossy();
                    let text = name.replace("~1", "/").replace("~0", "~");
                    Word { anchor: Some(anchor("schema", &text)), text }
                }
                None => (*reference).into(),
            });
            match stop {
                Some(Stop::Dangling) => self.flags.push("unresolved"),
                Some(Stop::Recursive) => self.flags.push("recursive"),
                _ => {}
            }
        }
    }

    fn add_types(&mut self, merged: &Merged<'a>, types: &[&str], is_named: bool) {
        let shown = |kind: &&str| !(*kind == "null" && types.len() > 1 || *kind == "object" && is_named);
        let mut words = types.iter().copied().filter(shown).collect::<Vec<_>>().join(" or ");
        if let Some(Value::String(format)) = merged.get("format") {
            words += &format!(" ({format})");
        }
        self.kind.extend((!words.is_empty()).then(|| words.trim().into()));
    }

    /// A list reads best as its item, with `array of` in front.
    fn add_items(&mut self, walk: &mut Walk<'_, 'a>, merged: &Merged<'a>) {
        let place = |(index, schema)| Self { name: format!("[{index}]"), ..Self::of(walk, schema) };
        self.add_group("Items", merged.list("prefixItems").iter().enumerate().map(place).collect());
        let Some(item) = merged.get("items").filter(|item| item.is_object()) else {
            return self.kind.push("array".into());
        };
        self.kind.push("array of".into());
        let mut item = Self::of(walk, item);
        item.flags.iter_mut().filter(|flag| **flag == "nullable").for_each(|flag| *flag = "items may be null");
        self.absorb(item);
    }

    fn add_alternatives(&mut self, walk: &mut Walk<'_, 'a>, merged: &Merged<'a>) {
        for (key, label) in [("oneOf", "One of"), ("anyOf", "Any of")] {
            let (nulls, others): (Vec<_>, Vec<_>) =
                merged.alternatives(key).iter().partition(|option| option["type"] == "null");
            if !nulls.is_empty() {
                self.flags.push("nullable");
            }
            // This is how generators write an optional value.
            if let [only] = others[..] {
                self.absorb(Self::of(walk, only));
                continue;
            }
            if self.kind.is_empty() && !others.is_empty() {
                self.kind.push(label.to_lowercase().as_str().into());
            }
            let option = |schema: &'a Value| Self {
                name: schema["title"].as_str().unwrap_or_default().into(),
                ..Self::of(walk, schema)
            };
            self.add_group(label, others.into_iter().map(option).collect());
        }
        let excluded = merged.get("not").map(|schema| Self::of(walk, schema));
        self.add_group("Not", excluded.into_iter().collect());
    }

    fn absorb(&mut self, inner: Self) {
        self.kind.extend(inner.kind);
        self.flags.extend(inner.flags);
        self.facts.extend(inner.facts);
        self.groups.extend(inner.groups);
        if self.description.0.is_empty() {
            self.description = inner.description;
        }
    }
}
