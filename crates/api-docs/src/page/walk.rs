//! Follows `$ref` and `allOf`, within bounds.

use std::{cell::RefCell, collections::HashMap};

use serde_json::Value;

use crate::document::{entries, items, target};

/// How much of other schemas, in bytes of JSON, one place on the page may repeat. Past it, a reference
/// is only a link, which keeps the page linear in the document however its schemas refer to each other.
const BUDGET: usize = 16 * 1024;

pub(super) struct Schemas<'a> {
    pub(super) root: &'a Value,
    sizes: RefCell<HashMap<&'a str, usize>>,
}

impl<'a> Schemas<'a> {
    pub(super) fn new(root: &'a Value) -> Self {
        Self { root, sizes: RefCell::default() }
    }

    pub(super) fn walk(&self) -> Walk<'_, 'a> {
        Walk { schemas: self, trail: Vec::new(), budget: BUDGET, levels: 2 }
    }

    /// An example has no links to fall back on, and takes less room.
    pub(super) fn walk_for_example(&self) -> Walk<'_, 'a> {
        Walk { levels: 5, ..self.walk() }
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
            _ => Vec::new(),
        };
        types.extend(self.is("nullable").then_some("null"));
        types
    }

    /// Each name, schema and whether it is required. The required ones come first.
    pub(super) fn properties(&self) -> Vec<(&'a str, &'a Value, bool)> {
        let required = self.parts.iter().flat_map(|part| items(part, "required")).filter_map(Value::as_str);
        let rank: HashMap<_, _> = required.zip(0..).collect();
        let mut seen = std::collections::HashSet::new();
        let all = self.parts.iter().flat_map(|part| entries(part, "properties")).filter(|(name, _)| seen.insert(*name));
        let mut all: Vec<_> = all.map(|(name, schema)| (name, schema, rank.contains_key(name))).collect();
        all.sort_by_key(|(name, ..)| rank.get(name).copied().unwrap_or(usize::MAX));
        all
    }
}

impl<'a> Walk<'_, 'a> {
    /// A reference back to `schema` is recursion.
    pub(super) fn within(mut self, schema: &'a Value) -> Self {
        self.trail.push(schema);
        self
    }

    /// Lends `work` the merged `schema`. Meanwhile, a reference to one of its parts is recursion.
    pub(super) fn enter<T>(&mut self, schema: &'a Value, work: impl FnOnce(&mut Self, &Merged<'a>) -> T) -> T {
        let (depth, mut merged) = (self.trail.len(), Merged::default());
        self.merge(schema, &mut merged);
        let levels = self.levels;
        self.levels = levels.saturating_sub(usize::from(self.trail.len() > depth));
        let result = work(self, &merged);
        self.levels = levels;
        self.trail.truncate(depth);
        result
    }

    fn merge(&mut self, schema: &'a Value, merged: &mut Merged<'a>) {
        merged.parts.push(schema);
        if let Some(reference) = schema["$ref"].as_str() {
            match self.follow(reference) {
                Ok(target) => {
                    merged.references.push((reference, None));
                    self.merge(target, merged);
                }
                // Two parts of an `allOf` may share a base.
                Err(Stop::Recursive) if merged.references.contains(&(reference, None)) => {}
                Err(stop) => merged.references.push((reference, Some(stop))),
            }
        }
        items(schema, "allOf").iter().for_each(|part| self.merge(part, merged));
    }

    fn follow(&mut self, reference: &'a str) -> Result<&'a Value, Stop> {
        let target = target(self.schemas.root, reference).ok_or(Stop::Dangling)?;
        if self.trail.iter().any(|entered| std::ptr::eq(*entered, target)) {
            return Err(Stop::Recursive);
        }
        let size = *self.schemas.sizes.borrow_mut().entry(reference).or_insert_with(|| target.to_string().len());
        // A named enum or string nests no further.
        let may_go_on =
            self.levels > 0 || matches!(target["type"].as_str(), Some("string" | "integer" | "number" | "boolean"));
        self.budget = self.budget.checked_sub(size).filter(|_| may_go_on).ok_or(Stop::TooMuch)?;
        self.trail.push(target);
        Ok(target)
    }
}
