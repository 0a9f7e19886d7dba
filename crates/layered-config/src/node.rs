//! The tree of values, each of which knows its source.

use std::{
    collections::BTreeMap,
    fmt,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use crate::keys::{self, SEPARATORS};

pub(crate) const MAX_DEPTH: usize = 64;

/// Where a value came from.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// A default in code.
    Default,
    /// A file, and the line in it if that is known.
    File(Arc<Path>, Option<usize>),
    /// An environment variable.
    Variable(Arc<str>),
    /// An assignment, as from `--set`.
    Assignment,
    /// An override in code.
    Code,
}

impl Source {
    pub(crate) fn file(path: &Path) -> Self {
        Self::File(path.into(), None)
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => f.write_str("the defaults"),
            Self::File(path, Some(line)) => write!(f, "{}:{line}", path.display()),
            Self::File(path, None) => path.display().fmt(f),
            Self::Variable(name) => write!(f, "the variable {}", name.escape_debug()),
            Self::Assignment => f.write_str("--set"),
            Self::Code => f.write_str("an override in code"),
        }
    }
}

pub(crate) type Map = BTreeMap<String, Node>;

/// No `Debug`, so that no secret can be printed by accident.
#[derive(Clone)]
pub(crate) enum Value {
    Null,
    Bool(bool),
    /// As written, so that the reading type decides its range.
    Number(String),
    Text(String),
    /// A secret file that is not text. It is an error only for whoever reads it.
    Binary,
    List(Vec<Node>),
    Map(Map),
    /// `config:<target>`, and the objects that later sources have laid over it.
    Reference {
        target: String,
        overlays: Vec<Node>,
    },
}

#[derive(Clone)]
pub(crate) struct Node {
    pub(crate) value: Value,
    pub(crate) source: Source,
    /// Its key came from a variable's name, so it matches any case style.
    pub(crate) has_loose_key: bool,
    /// Shared with the copies that `config:` makes.
    marks: Arc<Marks>,
}

#[derive(Default)]
struct Marks {
    is_secret: AtomicBool,
    was_read: AtomicBool,
    /// It was read as one of a fixed set of words, so it is no secret whatever its key is called.
    is_choice: AtomicBool,
}

impl Node {
    pub(crate) fn new(value: Value, source: &Source) -> Self {
        Self { value, source: source.clone(), has_loose_key: false, marks: Arc::default() }
    }

    pub(crate) fn empty(source: &Source) -> Self {
        Self::new(Value::Map(Map::new()), source)
    }

    pub(crate) fn from_json(json: serde_json::Value, source: &Source) -> Self {
        use serde_json::Value as Json;
        let value = match json {
            Json::Null => Value::Null,
            Json::Bool(value) => Value::Bool(value),
            Json::Number(number) => Value::Number(number.to_string()),
            Json::String(text) => Value::Text(text),
            Json::Array(items) => Value::List(items.into_iter().map(|item| Self::from_json(item, source)).collect()),
            Json::Object(map) => {
                Value::Map(map.into_iter().map(|(key, item)| (key, Self::from_json(item, source))).collect())
            }
        };
        Self::new(value, source)
    }

    /// This node at `path` in an otherwise empty tree.
    pub(crate) fn at<'a>(self, path: impl DoubleEndedIterator<Item = &'a str>, has_loose_keys: bool) -> Self {
        path.rev().fold(self, |mut inner, key| {
            inner.has_loose_key = has_loose_keys;
            let source = inner.source.clone();
            Self::new(Value::Map(Map::from([(key.into(), inner)])), &source)
        })
    }

    pub(crate) fn map(&self) -> Option<&Map> {
        if let Value::Map(map) = &self.value { Some(map) } else { None }
    }

    pub(crate) fn children(&self) -> impl Iterator<Item = &Node> {
        let items = if let Value::List(items) = &self.value { &items[..] } else { &[] };
        items.iter().chain(self.map().into_iter().flat_map(Map::values))
    }

    /// Calls `visit` on this node and all below it.
    pub(crate) fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Node)) {
        visit(self);
        self.children().for_each(|child| child.walk(visit));
    }

    /// Calls `visit` with the key of each value that is not an object with entries. Lists are single values.
    pub(crate) fn leaves<'a>(&'a self, key: &str, visit: &mut impl FnMut(&str, &'a Node)) {
        match self.map() {
            Some(map) if !map.is_empty() || key.is_empty() => {
                map.iter().for_each(|(name, child)| child.leaves(&keys::join(key, name), visit))
            }
            _ => visit(key, self),
        }
    }

    pub(crate) fn is_secret(&self) -> bool {
        self.marks.is_secret.load(Relaxed)
    }

    pub(crate) fn mark_secret(&self) {
        self.walk(&mut |node| node.marks.is_secret.store(true, Relaxed));
    }

    pub(crate) fn is_choice(&self) -> bool {
        self.marks.is_choice.load(Relaxed)
    }

    pub(crate) fn mark_choice(&self) {
        self.marks.is_choice.store(true, Relaxed);
    }

    pub(crate) fn was_read(&self) -> bool {
        self.marks.was_read.load(Relaxed)
    }

    pub(crate) fn mark_read(&self) {
        if !self.was_read() {
            self.marks.was_read.store(true, Relaxed);
        }
    }

    /// Whether both hold the same data, wherever it came from.
    pub(crate) fn same_as(&self, other: &Self) -> bool {
        let same_shape = match (&self.value, &other.value) {
            (Value::Null, Value::Null) | (Value::Binary, Value::Binary) => true,
            (Value::Bool(a), Value::Bool(b)) => a == b,
            (Value::Number(a), Value::Number(b)) | (Value::Text(a), Value::Text(b)) => a == b,
            (Value::List(a), Value::List(b)) => a.len() == b.len(),
            (Value::Map(a), Value::Map(b)) => a.keys().eq(b.keys()),
            _ => false,
        };
        same_shape && self.children().zip(other.children()).all(|(a, b)| a.same_as(b))
    }

    fn child(&self, key: &str) -> Option<&Node> {
        let item = || {
            let (list, index) = key.strip_suffix(']')?.rsplit_once('[')?;
            self.plain_child(list)?.plain_child(index)
        };
        self.plain_child(key).or_else(item)
    }

    fn plain_child(&self, key: &str) -> Option<&Node> {
        match &self.value {
            Value::List(items) => items.get(key.parse::<usize>().ok()?),
            Value::Map(map) => map.get(key).or_else(|| {
                map.iter().find(|(name, child)| child.has_loose_key && keys::alike(name, key)).map(|(_, child)| child)
            }),
            _ => None,
        }
    }

    /// The node at `path`, or a reference on the way to it with the rest of the path.
    ///
    /// A key may itself hold a separator, as the secret `tls.key` does.
    pub(crate) fn find<'p>(&self, path: &'p str) -> Option<(&Node, &'p str)> {
        if path.is_empty() || matches!(self.value, Value::Reference { .. }) {
            return Some((self, path));
        }
        let splits = path.match_indices(SEPARATORS).map(|(at, _)| (&path[..at], &path[at + 1..]));
        splits.chain([(path, "")]).find_map(|(key, rest)| self.child(key)?.find(rest))
    }

    /// Lays `later` over this node.
    pub(crate) fn merge(&mut self, later: Node) {
        match (&mut self.value, later.value) {
            (Value::Map(map), Value::Map(entries)) => {
                merge_maps(map, entries);
                self.source = later.source;
            }
            (Value::Reference { overlays, .. }, value @ Value::Map(_)) => overlays.push(Node { value, ..later }),
            (_, value) => *self = Node { value, has_loose_key: self.has_loose_key, ..later },
        }
    }
}

fn merge_maps(map: &mut Map, entries: Map) {
    let loose: Vec<String> = map.iter().filter(|(_, node)| node.has_loose_key).map(|(key, _)| key.clone()).collect();
    for (mut key, later) in entries {
        let twin = match map.contains_key(&key) {
            true => Some(key.clone()),
            false if later.has_loose_key => map.keys().find(|known| keys::alike(known, &key)).cloned(),
            false => loose.iter().find(|known| keys::alike(known, &key)).cloned(),
        };
        let Some((spelling, mut earlier)) = twin.and_then(|twin| map.remove_entry(&twin)) else {
            map.insert(key, later);
            continue;
        };
        // The spelling of a file or of code beats that of a variable.
        if later.has_loose_key {
            key = spelling;
        }
        earlier.has_loose_key &= later.has_loose_key;
        earlier.merge(later);
        map.insert(key, earlier);
    }
}
