//! Walks lists, objects and enums for serde.

use std::collections::btree_map;

use serde::de::{self, DeserializeSeed, Deserializer, IntoDeserializer, Visitor};

use super::{Error, Reader};
use crate::{
    keys,
    node::{Map, Node, Value},
};

pub(super) struct Items<'a> {
    list: Reader<'a>,
    items: std::iter::Enumerate<std::slice::Iter<'a, Node>>,
}

impl<'a> Items<'a> {
    pub(super) fn visit<'de, V: Visitor<'de>>(
        list: Reader<'a>,
        items: &'a [Node],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let mut access = Self { list, items: items.iter().enumerate() };
        let value = visitor.visit_seq(&mut access)?;
        match access.items.next() {
            Some((taken, _)) => Err(Error::expected(format!("a list of {taken} items"))),
            None => Ok(value),
        }
    }
}

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        let Some((index, item)) = self.items.next() else { return Ok(None) };
        self.list.at(item, &format!("{}[{index}]", self.list.key)).feed(seed).map(Some)
    }
}

pub(super) struct Entries<'a> {
    object: Reader<'a>,
    /// None if the type is a map, which takes any key.
    fields: Option<&'static [&'static str]>,
    entries: btree_map::Iter<'a, String, Node>,
    pending: Option<(String, &'a Node)>,
}

impl<'a> Entries<'a> {
    pub(super) fn new(object: Reader<'a>, map: &'a Map, fields: Option<&'static [&'static str]>) -> Self {
        Self { object, fields, entries: map.iter(), pending: None }
    }
}

impl<'de> de::MapAccess<'de> for Entries<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        for (name, node) in &mut self.entries {
            let is_meant = |field: &&&str| **field == name || (node.has_loose_key && keys::alike(field, name));
            let field = self.fields.and_then(|fields| fields.iter().find(is_meant));
            // Many types share the top level.
            if field.is_none() && self.fields.is_some() && self.object.key.is_empty() {
                continue;
            }
            let name = field.copied().unwrap_or(name);
            let key = keys::join(self.object.key, name);
            let name = self.object.at(&Node::new(Value::Text(name.into()), &node.source), &key).feed(seed)?;
            self.pending = Some((key, node));
            return Ok(Some(name));
        }
        Ok(None)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        let (key, node) = self.pending.take().ok_or_else(|| Error::expected("a key before its value"))?;
        self.object.at(node, &key).feed(seed)
    }
}

pub(super) struct Variant<'a> {
    pub(super) name: &'a str,
    pub(super) content: Option<Reader<'a>>,
}

impl<'a> Variant<'a> {
    fn content(self) -> Result<Reader<'a>, Error> {
        self.content.ok_or_else(|| Error::expected("an object with this name as its one key"))
    }
}

impl<'de> de::EnumAccess<'de> for Variant<'_> {
    type Error = Error;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), Error> {
        Ok((seed.deserialize(IntoDeserializer::<Error>::into_deserializer(self.name))?, self))
    }
}

impl<'de> de::VariantAccess<'de> for Variant<'_> {
    type Error = Error;

    fn unit_variant(self) -> Result<(), Error> {
        Ok(())
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        self.content()?.feed(seed)
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        self.content()?.deserialize_seq(visitor)
    }

    fn struct_variant<V: Visitor<'de>>(self, fields: &'static [&'static str], visitor: V) -> Result<V::Value, Error> {
        self.content()?.deserialize_struct("", fields, visitor)
    }
}
