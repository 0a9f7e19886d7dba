//! Makes up a value that fits a schema.

use serde_json::{Value, json};

use super::walk::{Merged, Walk};
use crate::Object;

/// Which way the value travels. Each leaves out the fields that only the other has.
#[derive(Clone, Copy)]
pub(super) enum Direction {
    Request,
    Response,
}

/// None where there is nothing to show: a recursion, a dangling reference, or a field of the other direction.
pub(super) fn of<'a>(walk: &mut Walk<'_, 'a>, schemas: &[&'a Value], direction: Direction) -> Option<Value> {
    walk.enter(schemas, |walk, merged| {
        let is_left_out = merged.is(match direction {
            Direction::Request => "readOnly",
            Direction::Response => "writeOnly",
        });
        if is_left_out {
            return None;
        }
        given(merged).cloned().or_else(|| made_up(walk, merged, direction))
    })
}

fn given<'a>(merged: &Merged<'a>) -> Option<&'a Value> {
    let default = || merged.get("default").filter(|value| !value.is_null());
    (merged.get("example").or(merged.list("examples").first()).or(merged.get("const")))
        .or_else(default)
        .or(merged.list("enum").first())
}

fn made_up<'a>(walk: &mut Walk<'_, 'a>, merged: &Merged<'a>, direction: Direction) -> Option<Value> {
    let options = merged.alternatives("oneOf").iter().chain(merged.alternatives("anyOf"));
    let option = options.filter(|option| option["type"] != "null").find_map(|option| of(walk, &[option], direction));
    Some(match merged.types().into_iter().find(|kind| *kind != "null") {
        Some("object") => {
            let all = merged.properties().into_iter().chain(merged.other_properties("key"));
            let mut fields: Object =
                all.filter_map(|field| Some((field.name.into(), of(walk, &field.schemas, direction)?))).collect();
            if let Some(Value::Object(more)) = option {
                fields.extend(more);
            }
            fields.into()
        }
        _ if option.is_some() => return option,
        Some("array") => {
            let items = merged.list("prefixItems").iter().chain(merged.get("items").filter(|item| item.is_object()));
            items.filter_map(|item| of(walk, &[item], direction)).collect()
        }
        Some("string") => text(merged.text("format")).into(),
        Some("integer" | "number") => number(merged),
        Some("boolean") => true.into(),
        _ if merged.is_cut() => return None,
        _ => Value::Null,
    })
}

fn text(format: &str) -> &'static str {
    match format {
        "date-time" => "2025-01-31T09:30:00Z",
        "date" => "2025-01-31",
        "time" => "09:30:00Z",
        "duration" => "PT5M",
        "email" => "user@example.com",
        "uuid" => "3f2b8c1e-7a4d-4e6b-9c05-1d8e2f6a7b90",
        "uri" | "url" => "https://example.com/",
        "hostname" => "example.com",
        "ipv4" => "192.0.2.1",
        "ipv6" => "2001:db8::1",
        "byte" => "c3RyaW5n",
        _ => "string",
    }
}

/// 1, unless that is out of bounds.
fn number(merged: &Merged<'_>) -> Value {
    let bound = |inclusive, exclusive, step: f64| match merged.get(exclusive).and_then(Value::as_f64) {
        Some(bound) => Some(bound + step),
        None => Some(merged.get(inclusive)?.as_f64()? + if merged.is(exclusive) { step } else { 0.0 }),
    };
    let within = |step: f64| {
        (
            bound("minimum", "exclusiveMinimum", step).unwrap_or(f64::MIN),
            bound("maximum", "exclusiveMaximum", -step).unwrap_or(f64::MAX),
        )
    };
    let ((low, high), (floor, ceiling)) =
        (within(if merged.types().contains(&"integer") { 1.0 } else { 0.5 }), within(0.0));
    let value = if low <= high { 1.0_f64.clamp(low, high) } else { floor.midpoint(ceiling) };
    if value.fract() == 0.0 { json!(value as i64) } else { json!(value) }
}
