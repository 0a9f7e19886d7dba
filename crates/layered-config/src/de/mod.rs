//! Reads a tree into serde types. The type says what it wants, and text is converted to that.

mod access;
mod error;

use std::{cell::RefCell, str::FromStr};

use layer_core::{secrets, units};
use serde::de::{DeserializeOwned, DeserializeSeed, Deserializer, Visitor, value::SeqDeserializer};

use self::{
    access::{Entries, Items, Variant},
    error::Error,
};
use crate::{
    ConfigError, Source, Sources, keys,
    node::{Node, Value},
};

/// Reads the value at `key`. Also gives the keys of the struct fields that it met.
pub(crate) fn read<T: DeserializeOwned>(
    node: Option<&Node>,
    key: &str,
    sources: &Sources,
) -> (Result<T, ConfigError>, Vec<String>) {
    let session = Session { sources, known_keys: RefCell::default() };
    let reader = Reader { node, key, session: &session };
    let value = T::deserialize(reader).map_err(|error| error.locate(reader));
    (value, session.known_keys.into_inner())
}

struct Session<'a> {
    sources: &'a Sources,
    known_keys: RefCell<Vec<String>>,
}

#[derive(Clone, Copy)]
struct Reader<'a> {
    /// None if the key is not set.
    node: Option<&'a Node>,
    key: &'a str,
    session: &'a Session<'a>,
}

impl<'a> Reader<'a> {
    /// Absent reads as null.
    fn value(&self) -> &'a Value {
        self.node.inspect(|node| node.mark_read()).map_or(&Value::Null, |node| &node.value)
    }

    fn at<'b>(&self, node: &'b Node, key: &'b str) -> Reader<'b>
    where
        'a: 'b,
    {
        Reader { node: Some(node), key, session: self.session }
    }

    /// Reads this value, and pins any error that is not yet located on it.
    fn feed<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self).map_err(|error| Error::Located(error.locate(self)))
    }

    fn number<T: FromStr>(&self) -> Option<T> {
        match self.value() {
            // Some tools write every number with a point.
            Value::Number(text) | Value::Text(text) => {
                text.trim().parse().ok().or_else(|| text.strip_suffix(".0")?.parse().ok())
            }
            _ => None,
        }
    }

    fn boolean(&self) -> Option<bool> {
        match self.value() {
            Value::Bool(value) => Some(*value),
            Value::Text(text) | Value::Number(text) => match text.trim().to_ascii_lowercase().as_str() {
                "true" | "1" | "yes" | "on" => Some(true),
                "false" | "0" | "no" | "off" => Some(false),
                _ => None,
            },
            _ => None,
        }
    }

    fn float(&self) -> Result<f64, Error> {
        self.number().filter(|number: &f64| number.is_finite()).ok_or_else(|| Error::expected("a number"))
    }

    /// A tree made from this node's text, as secret as that text is.
    fn derived(&self, json: serde_json::Value) -> Node {
        let tree = Node::from_json(json, self.node.map_or(&Source::Default, |node| &node.source));
        if self.node.is_some_and(Node::is_secret) {
            tree.mark_secret();
        }
        tree
    }

    fn parse_json(&self, text: &str, what: &str) -> Result<Node, Error> {
        serde_json::from_str(text)
            .map(|json| self.derived(json))
            .map_err(|_| Error::expected(format!("{what} in valid JSON")))
    }

    fn split_list(&self, text: &str) -> Result<Node, Error> {
        let text = text.trim();
        let items = || text.split(',').map(str::trim).filter(|item| !item.is_empty());
        // `[::1]` opens with a bracket too.
        let is_address =
            |item: &str| item.split(']').next().is_some_and(|start| start[1..].parse::<std::net::Ipv6Addr>().is_ok());
        if text.starts_with('[') && !is_address(text) {
            self.parse_json(text, "a list")
        } else {
            Ok(self.derived(items().collect()))
        }
    }

    fn visit_entries<'de, V: Visitor<'de>>(
        self,
        fields: Option<&'static [&'static str]>,
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self.value() {
            Value::Map(map) => visitor.visit_map(Entries::new(self, map, fields)),
            Value::Null => visitor.visit_map(Entries::new(self, &Default::default(), fields)),
            Value::Text(text) if text.trim_start().starts_with('{') => {
                self.at(&self.parse_json(text, "an object")?, self.key).visit_entries(fields, visitor)
            }
            _ => Err(Error::expected("an object")),
        }
    }
}

macro_rules! whole_numbers {
    ($($method:ident $visit:ident $type:ty),*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            let expected = || match (<$type>::MIN, <$type>::BITS) {
                (0, 64..) => Error::expected("a whole number, 0 or more"),
                (_, 64..) => Error::expected("a whole number"),
                (min, _) => Error::expected(format!("a whole number from {min} to {}", <$type>::MAX)),
            };
            visitor.$visit(self.number::<$type>().ok_or_else(expected)?)
        }
    )*};
}

macro_rules! forward {
    ($target:ident: $($method:ident($($unused:ty),*)),*) => {$(
        fn $method<V: Visitor<'de>>(self, $(_: $unused,)* visitor: V) -> Result<V::Value, Error> {
            self.$target(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for Reader<'_> {
    type Error = Error;

    whole_numbers! {
        deserialize_u8 visit_u8 u8, deserialize_u16 visit_u16 u16, deserialize_u32 visit_u32 u32,
        deserialize_u64 visit_u64 u64, deserialize_u128 visit_u128 u128,
        deserialize_i8 visit_i8 i8, deserialize_i16 visit_i16 i16, deserialize_i32 visit_i32 i32,
        deserialize_i64 visit_i64 i64, deserialize_i128 visit_i128 i128
    }
    forward!(deserialize_f64: deserialize_f32());
    forward!(deserialize_str: deserialize_string(), deserialize_char(), deserialize_identifier());
    forward!(deserialize_seq: deserialize_tuple(usize), deserialize_tuple_struct(&'static str, usize));
    forward!(deserialize_any: deserialize_bytes(), deserialize_byte_buf(), deserialize_unit(), deserialize_unit_struct(&'static str));

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.value() {
            Value::Null => visitor.visit_unit(),
            Value::Bool(value) => visitor.visit_bool(*value),
            Value::Text(text) => visitor.visit_str(text),
            Value::Number(text) if text.contains('.') => visitor.visit_f64(self.float()?),
            Value::Number(_) => match (self.number(), self.number()) {
                (Some(unsigned), _) => visitor.visit_u64(unsigned),
                (None, Some(signed)) => visitor.visit_i64(signed),
                (None, None) => visitor.visit_f64(self.float()?),
            },
            Value::List(_) => self.deserialize_seq(visitor),
            Value::Map(_) => self.deserialize_map(visitor),
            Value::Binary | Value::Reference { .. } => Err(Error::expected("text")),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_bool(self.boolean().ok_or_else(|| Error::expected("true or false"))?)
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_f64(self.float()?)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.value() {
            Value::Text(text) => visitor.visit_str(text),
            Value::Number(_) | Value::Bool(_) => Err(Error::expected("text in quotes")),
            _ => Err(Error::expected("text")),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        // A variable cannot say null.
        let is_all_text = self.node.is_some_and(|node| matches!(node.source, Source::Variable(_) | Source::Assignment));
        match self.value() {
            Value::Null => visitor.visit_none(),
            Value::Text(text) if text.is_empty() && is_all_text => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Result<V::Value, Error> {
        if name == secrets::SERDE_NAME {
            self.node.inspect(|node| node.mark_secret());
        }
        match self.boolean().filter(|_| name == crate::switch::SERDE_NAME) {
            Some(is_on) => visitor.visit_bool(is_on),
            None => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.value() {
            Value::List(items) => Items::visit(self, items, visitor),
            Value::Null => Items::visit(self, &[], visitor),
            Value::Text(text) => self.at(&self.split_list(text)?, self.key).deserialize_seq(visitor),
            _ => Err(Error::expected("a list")),
        }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.visit_entries(None, visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        if (name, fields) == ("Duration", &["secs", "nanos"]) && !matches!(self.value(), Value::Map(_)) {
            let duration = units::duration::deserialize(self)?;
            return visitor
                .visit_seq(SeqDeserializer::new([duration.as_secs(), duration.subsec_nanos().into()].into_iter()));
        }
        self.session.known_keys.borrow_mut().extend(fields.iter().map(|field| keys::join(self.key, field)));
        self.visit_entries(Some(fields), visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let (name, content) = match self.value() {
            Value::Text(name) => (name.trim(), None),
            Value::Map(map) if map.len() == 1 => {
                map.iter().map(|(name, node)| (name.as_str(), Some(node))).next().unwrap_or_default()
            }
            _ => return Err(Error::one_of(variants)),
        };
        let known = variants
            .iter()
            .find(|known| **known == name)
            .or_else(|| variants.iter().find(|known| keys::alike(known, name)));
        self.node.filter(|_| known.is_some()).inspect(|node| node.mark_choice());
        let key = keys::join(self.key, name);
        visitor.visit_enum(Variant { name: known.unwrap_or(&name), content: content.map(|node| self.at(node, &key)) })
    }

    /// Leaves the value unread, so that it gets a warning.
    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }
}
