//! What the layers that show values need to know of secrets.

use std::fmt;

/// A value that never prints.
///
/// ```
/// let token = layer_core::Secret::new("hunter2");
/// assert_eq!(format!("{token:?}"), "***");
/// assert_eq!(*token.expose(), "hunter2");
/// ```
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Secret<T = String>(T);

/// What stands in for a secret wherever one would be shown.
pub const MASK: &str = "***";

/// Whether a key, header or parameter of this name is likely to hold a secret.
pub fn is_suggested_by(name: &str) -> bool {
    // These give a secret away anywhere in a path of keys.
    const SIGNS: [&str; 9] =
        ["secret", "passw", "passphrase", "token", "credential", "apikey", "privatekey", "authorization", "cookie"];
    // These only as a word of its last key.
    const WORDS: [&str; 12] = ["auth", "dsn", "jwt", "key", "keys", "otp", "pass", "pin", "pw", "pwd", "salt", "sig"];
    let squashed = name.to_lowercase().replace(['_', '-'], "");
    let mut follows_lower_case = false;
    let mut spaced = String::new();
    for letter in name.rsplit('.').next().unwrap_or_default().chars() {
        spaced.extend(
            (std::mem::replace(&mut follows_lower_case, letter.is_lowercase()) && letter.is_uppercase()).then_some(' '),
        );
        spaced.push(letter.to_ascii_lowercase());
    }
    SIGNS.iter().any(|sign| squashed.contains(sign))
        || spaced.split(|letter: char| !letter.is_alphabetic()).any(|word| WORDS.contains(&word))
}

/// The newtype name under which a secret asks a deserializer for its value, so that the
/// deserializer can keep that value out of its errors.
pub const SERDE_NAME: &str = "$layer_core::Secret";

impl<T> Secret<T> {
    /// Wraps `value`.
    pub fn new(value: T) -> Self {
        Self(value)
    }

    /// The value itself.
    pub fn expose(&self) -> &T {
        &self.0
    }
}

impl<T> fmt::Debug for Secret<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(MASK)
    }
}

#[cfg(feature = "serde")]
mod with_serde {
    use std::{fmt, marker::PhantomData};

    use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Visitor};

    use super::{MASK, SERDE_NAME, Secret};

    impl<T> Serialize for Secret<T> {
        fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
            to.serialize_str(MASK)
        }
    }

    impl<'de, T: Deserialize<'de>> Deserialize<'de> for Secret<T> {
        fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
            from.deserialize_newtype_struct(SERDE_NAME, Wrap(PhantomData))
        }
    }

    struct Wrap<T>(PhantomData<T>);

    impl<'de, T: Deserialize<'de>> Visitor<'de> for Wrap<T> {
        type Value = Secret<T>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a secret")
        }

        fn visit_newtype_struct<D: Deserializer<'de>>(self, from: D) -> Result<Secret<T>, D::Error> {
            T::deserialize(from).map(Secret)
        }
    }
}
