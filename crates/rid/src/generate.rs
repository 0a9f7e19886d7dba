use std::{fmt, sync::Arc};

use bytes::Bytes;
use http::HeaderValue;
use layer_core::RequestId;
use uuid::{Uuid, fmt::Hyphenated};

/// The kind of UUID that new ids are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(rename_all = "camelCase"))]
#[non_exhaustive]
pub enum Generator {
    /// Random.
    V4,
    /// Sorts by time.
    V7,
}

#[derive(Clone)]
pub(crate) enum Source {
    Uuid(Generator),
    Closure(Arc<dyn Fn() -> String + Send + Sync>),
}

impl Source {
    pub(crate) fn generate(&self) -> RequestId {
        match self {
            Self::Uuid(Generator::V4) => from_uuid(Uuid::new_v4()),
            Self::Uuid(Generator::V7) => from_uuid(Uuid::now_v7()),
            Self::Closure(generate) => RequestId::new(generate()).unwrap_or_else(|| from_uuid(Uuid::new_v4())),
        }
    }
}

fn from_uuid(uuid: Uuid) -> RequestId {
    let mut text = [0; Hyphenated::LENGTH];
    uuid.hyphenated().encode_lower(&mut text);
    // One allocation that all clones share; a copied slice would take a second on its first clone.
    let value = HeaderValue::from_maybe_shared(Bytes::from_owner(text)).ok();
    value.and_then(RequestId::new).expect("a UUID is visible ASCII")
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Uuid(generator) => generator.fmt(f),
            Self::Closure(_) => f.write_str("Closure"),
        }
    }
}
