//! Follows `$ref` and `allOf`, within bounds.

use std::{cell::RefCell, collections::HashMap};

use serde_json::Value;

use crate::document::{entries, items, resolve, target};

/// How much of other schemas, in bytes of JSON, one place on the page may repeat. Past it, a reference
/// is only a link, which keeps the page linear in the document however its schemas refer to each other.
const BUDGET: usize = 16 * 1024;

pub(super) struct Schemas<'a> {
    pub(super) root: &'a Value,
    sizes: RefCell<HashMap<&'a str, usize>>,
    /// The anchor of the first operation that used each large response or body.
    first_uses: RefCell<HashMap<&'a str, String>>,
}

impl<'a> Schemas<'a> {
    pub(super) fn new(root: &'a Value) -> Self {
        Self { root, sizes: RefCell::default(), first_uses: RefCell::default() }
    }

    fn size(&self, reference: &'a str, target: &Value) -> usize {
        *self.sizes.borrow_mut().entry(reference).or_insert_with(|| target.to_string().len())
    }

    /// Where a large, shared response or body is spelled out, if that is not at `anchor`.
    pub(super) fn shown_elsewhere(&self, given: &'a Value, anchor: &str) -> Option<String> {
        let reference =
            given["$ref"].as_str().filter(|reference| self.size(reference, resolve(self.root, given)) > BUDGET / 4)?;
        Some(self.first_uses.borrow_mut().entry(reference).or_insert_with(|| anchor.into()).clone())
            .filter(|first| first != anchor)
    }

    pub(super) fn walk(&self) -> Walk<'_, 'a> {
        Walk { schemas: self, trail: Vec::new(), budget: BUDGET, levels: 2 }
    }

    /// An example has no links to fall back on, and takes less room.
    pub(super) fn walk_for_example(&self) -> Walk<'_, 'a> {
        Walk { levels: 5, budget: 4 * BUDGET, ..self.walk() }
    }
}

/// One place's way through the schemas.
pub(super) struct Walk<'s, 'a> {
    schemas: &'s Schemas<'a>,
    /// The schemas that references have led into.
    trail: Vec<&'a Value>,
    budget: usize,
    /// How many more references may lie within each other.
    levels: usize,
}

/// Why a reference was not followed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stop {
    Dangling,
    Recursive,
    TooMuch,
}

/// A schema, with all that it takes in by `$ref` and `allOf`. The nearest part has the first word.
#[derive(Default)]
pub(super) struct Merged<'a> {
    parts: Vec<&'a Value>,
    /// What references led to, less the bases of an `allOf`. Many schemas share a base, so meeting one again is no recursion.
    names: Vec<&'a Value>,
    /// Whether a base lists this schema among its alternatives.
    is_an_alternative: bool,
    /// Each reference among the parts.
    pub(super) references: Vec<(&'a str, Option<Stop>)>,
}

impl<'a> Merged<'a> {
    pub(super) fn get(&self, key: &str) -> Option<&'a Value> {
        self.parts.iter().find_map(|part| part.get(key))
    }

    pub(super) fn text(&self, key: &str) -> &'a str {
        self.get(key).and_then(Value::as_str).unwrap_or_default()
    }

    pub(super) fn list(&self, key: &str) -> &'a [Value] {
        self.get(key).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    pub(super) fn is(&self, flag: &str) -> bool {
        self.get(flag).is_some_and(|value| value == true)
    }

    pub(super) fn is_cut(&self) -> bool {
        self.references.iter().any(|(_, stop)| stop.is_some())
    }

    /// Its types, said or implied.
    pub(super) fn types(&self) -> Vec<&'a str> {
        let mut types = match self.get("type") {
            Some(Value::Array(types)) => types.iter().filter_map(Value::as_str).collect(),
            Some(Value::String(single)) => vec![single.as_str()],
            _ if self.get("properties").or(self.get("additionalProperties")).is_some() => vec!["object"],
            _ if self.get("items").or(self.get("prefixItems")).is_some() => vec!["array"],
            _ => match self.get("const").or(self.list("enum").first()) {
                Some(Value::String(_)) => vec!["string"],
                Some(Value::Number(_)) => vec!["number"],
                _ => Vec::new(),
            },
        };
        types.extend(self.is("nullable").then_some("null"));
        types
    }

    /// Those of `oneOf` or `anyOf`. An alternative does not list its siblings.
    pub(super) fn alternatives(&self, key: &str) -> &'a [Value] {
        if self.is_an_alternative { items(self.parts[0], key) } else { self.list(key) }
    }

    /// The required ones come first.
    pub(super) fn properties(&self) -> Vec<Property<'a>> {
        let required = self.parts.iter().rev().flat_map(|part| items(part, "required")).filter_map(Value::as_str);
        let rank: HashMap<_, _> = required.zip(0..).collect();
        let (mut all, mut places) = (Vec::new(), HashMap::new());
        for (name, schema) in self.parts.iter().rev().flat_map(|part| entries(part, "properties")) {
            let place = *places.entry(name).or_insert_with(|| {
                all.push(Property { name, schemas: Vec::new(), is_required: rank.contains_key(name) });
                all.len() - 1
            });
            all[place].schemas.insert(0, schema);
        }
        all.sort_by_key(|property| rank.get(property.name).copied().unwrap_or(usize::MAX));
        all
    }

    /// Its `additionalProperties`, under a name of our choice.
    pub(super) fn other_properties(&self, name: &'a str) -> Option<Property<'a>> {
        let schema = self.get("additionalProperties").filter(|schema| schema.is_object())?;
        Some(Property { name, schemas: vec![schema], is_required: false })
    }
}

pub(super) struct Property<'a> {
    pub(super) name: &'a str,
    /// From each part that has it, the nearest first.
    pub(super) schemas: Vec<&'a Value>,
    pub(super) is_required: bool,
}

impl<'a> Walk<'_, 'a> {
    /// A reference back to `schema` is recursion.
    pub(super) fn within(mut self, schema: &'a Value) -> Self {
        self.trail.push(schema);
        self
    }

    /// Lends `work` the merger of `schemas`. Meanwhile, a reference to it is recursion.
    pub(super) fn enter<T>(&mut self, schemas: &[&'a Value], work: impl FnOnce(&mut Self, &Merged<'a>) -> T) -> T {
        let (depth, levels, mut merged) = (self.trail.len(), self.levels, Merged::default());
        schemas.iter().for_each(|schema| self.merge(schema, &mut merged, false));
        let mut options = merged.list("oneOf").iter().chain(merged.list("anyOf"));
        merged.is_an_alternative = options
            .any(|option| option["$ref"].is_string() && holds(&merged.parts, resolve(self.schemas.root, option)));
        self.trail.extend(&merged.names);
        self.levels = levels.saturating_sub(usize::from(!merged.references.is_empty()));
        let result = work(self, &merged);
        self.levels = levels;
        self.trail.truncate(depth);
        result
    }

    fn merge(&mut self, schema: &'a Value, merged: &mut Merged<'a>, is_base: bool) {
        merged.parts.push(schema);
        if let Some(reference) = schema["$ref"].as_str() {
            let followed = match target(self.schemas.root, reference) {
                None => Err(Stop::Dangling),
                Some(target) if !is_base && holds(&self.trail, target) => Err(Stop::Recursive),
                // Two parts of an `allOf` may share a base.
                Some(target) if holds(&merged.parts, target) => return,
                Some(target) => self.pay_for(reference, target, merged).map(|()| target),
            };
            merged.references.push((reference, followed.err()));
            if let Ok(target) = followed {
                merged.names.extend((!is_base).then_some(target));
                self.merge(target, merged, is_base);
            }
        }
        // Later parts refine earlier ones. An `allOf` of one part and no fields only wraps a reference.
        let parts = items(schema, "allOf");
        let is_base = is_base || parts.len() > 1 || schema.get("properties").is_some();
        parts.iter().rev().for_each(|part| self.merge(part, merged, is_base));
    }

    fn pay_for(&mut self, reference: &'a str, target: &Value, merged: &Merged<'a>) -> Result<(), Stop> {
        const MAX_PARTS: usize = 256;
        // A named enum or string nests no further.
        let is_scalar = matches!(target["type"].as_str(), Some("string" | "integer" | "number" | "boolean"));
        let may_go_on = (self.levels > 0 || is_scalar) && merged.parts.len() < MAX_PARTS;
        self.budget =
            self.budget.checked_sub(self.schemas.size(reference, target)).filter(|_| may_go_on).ok_or(Stop::TooMuch)?;
        Ok(())
    }
}

/// By identity.
fn holds(schemas: &[&Value], schema: &Value) -> bool {
    schemas.iter().any(|held| std::ptr::eq(*held, schema))
}
