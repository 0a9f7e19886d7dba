//! Turns a JSON or TOML file, and the files that it imports, into a tree.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use jsonc_parser::{CollectOptions, ParseOptions, ast, common::Ranged};
use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use crate::{
    ConfigError, Source,
    disk::Disk,
    keys,
    node::{MAX_DEPTH, Map, Node, Value},
};

/// Standard JSON, with comments and trailing commas. The parser's own defaults forgive a missing comma.
const JSON_WITH_COMMENTS: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

pub(crate) fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|given| given.eq_ignore_ascii_case(extension))
}

/// Reads a file whose top level is an object.
pub(crate) fn read_config(disk: &mut Disk, path: &Path) -> Result<Node, ConfigError> {
    let text = read_text(disk, path).map_err(|problem| ConfigError::in_source(&Source::file(path), problem))?;
    let tree = Document::new(disk, path, &text, &[]).parse(Place { key: "", depth: 0 })?;
    match tree.map() {
        Some(_) => Ok(tree),
        None => {
            Err(ConfigError::in_source(&tree.source, "expected an object at the top level, as in { \"port\": 8080 }"))
        }
    }
}

fn read_text(disk: &mut Disk, path: &Path) -> Result<String, String> {
    let text = disk.read(path)?.ok_or("it is not valid UTF-8; save it in that encoding")?;
    // TOML keeps the line ends inside a multi-line string.
    Ok(text.replace("\r\n", "\n"))
}

#[derive(Clone, Copy)]
struct Place<'a> {
    key: &'a str,
    depth: usize,
}

impl Place<'_> {
    fn inside<'k>(&self, key: &'k str) -> Place<'k> {
        Place { key, depth: self.depth + 1 }
    }
}

struct Document<'a> {
    disk: &'a mut Disk,
    path: Arc<Path>,
    text: &'a str,
    line_ends: Vec<usize>,
    /// This file and those that led to it.
    chain: Vec<PathBuf>,
}

impl<'a> Document<'a> {
    fn new(disk: &'a mut Disk, path: &Path, text: &'a str, importers: &[PathBuf]) -> Self {
        let line_ends = text.match_indices('\n').map(|(at, _)| at).collect();
        let chain = importers.iter().cloned().chain(path.canonicalize()).collect();
        Self { disk, path: path.into(), text, line_ends, chain }
    }

    fn source(&self, offset: usize) -> Source {
        Source::File(self.path.clone(), Some(self.line_ends.partition_point(|end| *end < offset) + 1))
    }

    /// No error quotes the file, where a secret may stand.
    fn parse(mut self, place: Place<'_>) -> Result<Node, ConfigError> {
        if has_extension(&self.path, "toml") {
            let table = DeTable::parse(self.text).map_err(|error| {
                let span = error.span().unwrap_or_default();
                let key = self.text.get(span.clone()).filter(|_| error.message().starts_with("duplicate key"));
                ConfigError::new(
                    key.unwrap_or_default(),
                    Some(&self.source(span.start)),
                    format!("not valid TOML: {}", error.message()),
                )
            })?;
            return self.toml(Spanned::new(table.span(), DeValue::Table(table.into_inner())), place);
        }
        let parsed = jsonc_parser::parse_to_ast(self.text, &CollectOptions::default(), &JSON_WITH_COMMENTS).map_err(
            |error| {
                let problem = format!("not valid JSON at column {}: {}", error.column_display(), error.kind());
                ConfigError::in_source(&self.source(error.range().start), problem)
            },
        )?;
        parsed.value.map_or(Ok(Node::empty(&self.source(0))), |value| self.json(value, place))
    }

    fn enter(&self, offset: usize, place: Place<'_>) -> Result<Source, ConfigError> {
        let source = self.source(offset);
        if place.depth > MAX_DEPTH {
            return Err(ConfigError::in_source(&source, format!("it is nested over the limit of {MAX_DEPTH} levels")));
        }
        Ok(source)
    }

    fn json(&mut self, value: ast::Value<'_>, place: Place<'_>) -> Result<Node, ConfigError> {
        let source = self.enter(value.start(), place)?;
        let value = match value {
            ast::Value::NullKeyword(_) => Value::Null,
            ast::Value::BooleanLit(literal) => Value::Bool(literal.value),
            ast::Value::NumberLit(literal) => Value::Number(literal.value.into()),
            ast::Value::StringLit(literal) => return self.text(&literal.value, &source, place),
            ast::Value::Array(array) => Value::List(
                array
                    .elements
                    .into_iter()
                    .map(|item| self.json(item, place.inside(place.key)))
                    .collect::<Result<_, _>>()?,
            ),
            ast::Value::Object(object) => {
                let mut map = Map::new();
                for ast::ObjectProp { name, value, .. } in object.properties {
                    let key = keys::join(place.key, name.as_str());
                    if let Some(first) = map.get(name.as_str()) {
                        let problem =
                            format!("the key is set twice in one object, first at {}; keep one", first.source);
                        return Err(ConfigError::new(&key, Some(&self.source(name.start())), problem));
                    }
                    map.insert(name.into_string(), self.json(value, place.inside(&key))?);
                }
                Value::Map(map)
            }
        };
        Ok(Node::new(value, &source))
    }

    fn toml(&mut self, value: Spanned<DeValue<'_>>, place: Place<'_>) -> Result<Node, ConfigError> {
        let source = self.enter(value.span().start, place)?;
        let value = match value.into_inner() {
            DeValue::Boolean(value) => Value::Bool(value),
            DeValue::Integer(number) => Value::Number(
                i128::from_str_radix(number.as_str(), number.radix())
                    .map_or_else(|_| number.to_string(), |number| number.to_string()),
            ),
            DeValue::Float(number) => Value::Number(number.as_str().into()),
            DeValue::Datetime(date) => Value::Text(date.to_string()),
            DeValue::String(text) => return self.text(&text, &source, place),
            DeValue::Array(items) => Value::List(
                items.into_iter().map(|item| self.toml(item, place.inside(place.key))).collect::<Result<_, _>>()?,
            ),
            DeValue::Table(table) => {
                let entries = table.into_iter().map(|(name, value)| {
                    let name = name.into_inner().into_owned();
                    self.toml(value, place.inside(&keys::join(place.key, &name))).map(|node| (name, node))
                });
                Value::Map(entries.collect::<Result<_, _>>()?)
            }
        };
        Ok(Node::new(value, &source))
    }

    fn text(&mut self, text: &str, source: &Source, place: Place<'_>) -> Result<Node, ConfigError> {
        if let Some(target) = text.strip_prefix("config:") {
            return Ok(Node::new(Value::Reference { target: target.trim().into(), overlays: Vec::new() }, source));
        }
        let Some(relative) = text.strip_prefix("import:") else {
            return Ok(Node::new(Value::Text(text.into()), source));
        };
        let path: PathBuf = self.path.with_file_name(relative.trim()).components().collect();
        let refuse =
            |why: &str| ConfigError::new(place.key, Some(source), format!("it imports {}, but {why}", path.display()));
        if path.canonicalize().is_ok_and(|path| self.chain.contains(&path)) {
            return Err(refuse("that makes a cycle; remove one of the imports"));
        }
        let text = read_text(self.disk, &path).map_err(|problem| refuse(&problem))?;
        Document::new(self.disk, &path, &text, &self.chain).parse(place.inside(place.key))
    }
}
