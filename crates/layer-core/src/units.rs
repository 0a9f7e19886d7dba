//! Durations and sizes as people write them, for `#[serde(with = "…")]`.

use std::{fmt, marker::PhantomData, time::Duration};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A duration that needs its unit: `"1.5s"`, `"250ms"`, `"2h 30m"`. Only 0 may stand bare.
pub mod duration {
    use super::*;

    /// Reads the duration.
    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
        from.deserialize_any(Reader::<WithUnit>(PhantomData))
    }

    /// Writes the duration with its unit.
    pub fn serialize<S: Serializer>(value: &Duration, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(&humantime::format_duration(*value))
    }
}

/// A [`duration`], or null.
pub mod optional_duration {
    use super::*;

    #[derive(Serialize, Deserialize)]
    #[serde(transparent)]
    struct Present(#[serde(with = "duration")] Duration);

    /// Reads the duration, if there is one.
    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
        Ok(Option::<Present>::deserialize(from)?.map(|present| present.0))
    }

    /// Writes the duration with its unit, or null.
    pub fn serialize<S: Serializer>(value: &Option<Duration>, to: S) -> Result<S::Ok, S::Error> {
        value.map(Present).serialize(to)
    }
}

/// A [`duration`] in which a bare number means milliseconds.
pub mod millis {
    pub use super::duration::serialize;
    use super::*;

    /// Reads the duration.
    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
        from.deserialize_any(Reader::<Millis>(PhantomData))
    }
}

/// An [`optional_duration`] in which a bare number means seconds.
pub mod optional_seconds {
    pub use super::optional_duration::serialize;
    use super::*;

    #[derive(Deserialize)]
    #[serde(transparent)]
    struct Present(#[serde(deserialize_with = "seconds")] Duration);

    fn seconds<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
        from.deserialize_any(Reader::<Seconds>(PhantomData))
    }

    /// Reads the duration, if there is one.
    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
        Ok(Option::<Present>::deserialize(from)?.map(|present| present.0))
    }
}

/// A number of bytes: `1048576`, `"1MiB"`, `"64 KB"`.
pub mod size {
    use super::*;

    /// Reads the size.
    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<u64, D::Error> {
        from.deserialize_any(Reader::<Size>(PhantomData))
    }

    /// Writes the size in bytes.
    pub fn serialize<S: Serializer>(value: &u64, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_u64(*value)
    }
}

trait Quantity {
    type Value;
    const EXPECTED: &str;
    fn bare(number: u64) -> Option<Self::Value>;
    fn with_unit(text: &str) -> Option<Self::Value>;
}

struct WithUnit;
struct Millis;
struct Seconds;
struct Size;

impl Quantity for WithUnit {
    type Value = Duration;
    const EXPECTED: &str = "a duration with its unit, such as \"500ms\" or \"20s\"";

    fn bare(number: u64) -> Option<Duration> {
        (number == 0).then_some(Duration::ZERO)
    }

    fn with_unit(text: &str) -> Option<Duration> {
        humantime::parse_duration(text).ok()
    }
}

impl Quantity for Millis {
    type Value = Duration;
    const EXPECTED: &str = "whole milliseconds or a duration with its unit, such as 1500 or \"1.5s\"";

    fn bare(number: u64) -> Option<Duration> {
        Some(Duration::from_millis(number))
    }

    fn with_unit(text: &str) -> Option<Duration> {
        WithUnit::with_unit(text)
    }
}

impl Quantity for Seconds {
    type Value = Duration;
    const EXPECTED: &str = "whole seconds or a duration with its unit, such as 600 or \"10m\"";

    fn bare(number: u64) -> Option<Duration> {
        Some(Duration::from_secs(number))
    }

    fn with_unit(text: &str) -> Option<Duration> {
        WithUnit::with_unit(text)
    }
}

impl Quantity for Size {
    type Value = u64;
    const EXPECTED: &str = "whole bytes or a size with its unit, such as 1048576 or \"1MiB\"";

    fn bare(number: u64) -> Option<u64> {
        Some(number)
    }

    fn with_unit(text: &str) -> Option<u64> {
        text.ends_with(char::is_alphabetic).then(|| text.parse::<bytesize::ByteSize>().ok())?.map(|size| size.0)
    }
}

struct Reader<Q>(PhantomData<Q>);

impl<Q: Quantity> de::Visitor<'_> for Reader<Q> {
    type Value = Q::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Q::EXPECTED)
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Q::Value, E> {
        Q::bare(number).ok_or_else(|| E::invalid_value(de::Unexpected::Unsigned(number), &self))
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Q::Value, E> {
        match u64::try_from(number) {
            Ok(number) => self.visit_u64(number),
            Err(_) => Err(E::invalid_value(de::Unexpected::Signed(number), &self)),
        }
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Q::Value, E> {
        let trimmed = text.trim();
        trimmed
            .parse()
            .map_or_else(|_| Q::with_unit(trimmed), Q::bare)
            .ok_or_else(|| E::invalid_value(de::Unexpected::Str(text), &self))
    }
}
