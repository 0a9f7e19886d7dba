use std::{fmt, marker::PhantomData};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// The newtype name under which a [`Switch`] asks to be told whether its value is a boolean.
pub(crate) const SERDE_NAME: &str = "$layered_config::Switch";

/// A section that is off unless it is given: `false` or null is off, `true` is its defaults, and an object is itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Switch<T>(pub Option<T>);

impl<T> Default for Switch<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T: Serialize> Serialize for Switch<T> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            Some(section) => section.serialize(to),
            None => to.serialize_bool(false),
        }
    }
}

impl<'de, T: Deserialize<'de> + Default> Deserialize<'de> for Switch<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_newtype_struct(SERDE_NAME, Reader(PhantomData))
    }
}

struct Reader<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de> + Default> de::Visitor<'de> for Reader<T> {
    type Value = Switch<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("true, false or an object")
    }

    fn visit_bool<E>(self, is_on: bool) -> Result<Switch<T>, E> {
        Ok(Switch(is_on.then(T::default)))
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, from: D) -> Result<Switch<T>, D::Error> {
        Option::deserialize(from).map(Switch)
    }
}
