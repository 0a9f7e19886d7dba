//! What a caller fills in. The form and the curl line are both made from these.

use serde_json::Value;

use super::{
    example::{self, Direction},
    message::{BodyKind, Content, given_example, schema_of},
    plain,
    walk::{Merged, Property, Schemas},
};
use crate::document::text;

pub(super) struct Field<'a> {
    /// A parameter's `in`, or `form`.
    pub(super) place: &'a str,
    pub(super) name: String,
    pub(super) example: String,
    pub(super) is_required: bool,
    pub(super) is_file: bool,
    /// Whether each of its comma-separated items is sent under the name.
    pub(super) is_repeated: bool,
    pub(super) choices: Vec<String>,
}

/// One field, or for an object that is spread over the query, one per property.
pub(super) fn of_parameter<'a>(schemas: &Schemas<'a>, parameter: &'a Value) -> Vec<Field<'a>> {
    let Some(name) = parameter["name"].as_str() else { return Vec::new() };
    let (place, style, schema) = (text(parameter, "in"), text(parameter, "style"), schema_of(parameter));
    let (given, is_required) =
        (given_example(schemas.root, parameter), parameter["required"] == true || place == "path");
    let explodes = parameter["explode"].as_bool().unwrap_or(matches!(style, "" | "form" | "deepObject"));
    let is_spread = place == "query" && explodes && parameter["content"].is_null();

    let mut fields = if is_spread { of_properties(schemas, place, schema, given) } else { Vec::new() };
    for field in &mut fields {
        field.is_required &= is_required;
        if style == "deepObject" {
            field.name = format!("{name}[{}]", field.name);
        }
    }
    if fields.is_empty() {
        let separator = match style {
            "pipeDelimited" if !explodes => "|",
            "spaceDelimited" if !explodes => " ",
            _ => ",",
        };
        let whole = Field::new(schemas, place, Property { name, schemas: vec![schema], is_required }, given, separator);
        fields.extend(whole.map(|field| Field { is_repeated: field.is_repeated && is_spread, ..field }));
    }
    fields
}

pub(super) fn of_form<'a>(schemas: &Schemas<'a>, content: &Content<'a>) -> Vec<Field<'a>> {
    if !matches!(content.kind, BodyKind::Form | BodyKind::Multipart) {
        return Vec::new();
    }
    of_properties(schemas, "form", &content.given["schema"], given_example(schemas.root, content.given))
}

fn of_properties<'a>(
    schemas: &Schemas<'a>,
    place: &'a str,
    schema: &'a Value,
    given: Option<&Value>,
) -> Vec<Field<'a>> {
    let field = |property: Property<'a>| {
        let given = given.and_then(|given| given.get(property.name));
        Field::new(schemas, place, property, given, ",")
    };
    schemas.walk().enter(&[schema], |_, merged| merged.properties()).into_iter().filter_map(field).collect()
}

impl<'a> Field<'a> {
    /// None if it is read-only.
    fn new(
        schemas: &Schemas<'a>,
        place: &'a str,
        property: Property<'a>,
        given: Option<&Value>,
        separator: &str,
    ) -> Option<Self> {
        let made_up = || example::of(&mut schemas.walk_for_example(), &property.schemas, Direction::Request);
        let example = match given.cloned().or_else(made_up) {
            Some(Value::Array(items)) => items.iter().map(plain).collect::<Vec<_>>().join(separator),
            Some(Value::Null) | None => String::new(),
            Some(value) => plain(&value),
        };
        let is_binary =
            |merged: &Merged<'_>| merged.text("format") == "binary" || merged.get("contentMediaType").is_some();
        schemas.walk().enter(&property.schemas, |walk, merged| {
            let (types, mut choices) = (merged.types(), Vec::from_iter(merged.list("enum").iter().map(plain)));
            if choices.is_empty() && types.contains(&"boolean") {
                choices.extend(["true", "false"].map(String::from));
            }
            let has_binary_items =
                merged.get("items").is_some_and(|item| walk.enter(&[item], |_, item| is_binary(item)));
            (place != "form" || !merged.is("readOnly")).then(|| Self {
                place,
                name: property.name.into(),
                example,
                is_required: property.is_required,
                is_file: place == "form" && (is_binary(merged) || has_binary_items),
                is_repeated: types.contains(&"array"),
                choices,
            })
        })
    }

    /// What is sent under its name, in the example.
    pub(super) fn values(&self) -> Vec<&str> {
        if self.is_repeated { self.example.split(',').collect() } else { vec![&self.example] }
    }

    pub(super) fn is_chosen(&self, choice: &str) -> bool {
        self.is_required && self.example == choice
    }
}
