//! Who a request counts for.

use std::{
    fmt,
    net::{IpAddr, Ipv6Addr},
    sync::Arc,
};

use http::{HeaderName, request::Parts};
use layer_core::{ClientAddr, Identity, SettingError, settings};
use sha2::{Digest, Sha256};

/// What tells one client from another.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(rename_all = "camelCase"))]
#[non_exhaustive]
pub enum Key {
    /// Its address; for IPv6, the /64.
    Address,
    /// The identity in the request's extensions.
    Identity,
    /// The value of this header. In config: `{ "header": "x-tenant" }`.
    Header(String),
}

pub(crate) type KeyFn = Arc<dyn Fn(&Parts) -> Option<String> + Send + Sync>;

#[derive(Clone)]
pub(crate) enum Source {
    Address,
    Identity,
    Header(HeaderName),
    Closure(KeyFn),
}

impl Source {
    pub(crate) fn new(key: &Key) -> Result<Self, SettingError> {
        Ok(match key {
            Key::Address => Self::Address,
            Key::Identity => Self::Identity,
            Key::Header(name) => Self::Header(settings::header_name("key", name)?),
        })
    }

    #[inline]
    pub(crate) fn client(&self, head: &Parts) -> Client {
        let named = match self {
            Self::Address => None,
            Self::Identity => head.extensions.get::<Identity>().and_then(|who| Client::named(who.header_value())),
            // With several lines, an upstream might read another one than we count.
            Self::Header(name) => layer_core::headers::only(&head.headers, name).and_then(Client::named),
            Self::Closure(key_of) => key_of(head).and_then(Client::named),
        };
        named.unwrap_or_else(|| match ClientAddr::of(&head.extensions) {
            Some(ClientAddr(IpAddr::V6(ip))) => Client::Address(Ipv6Addr::from(ip.to_bits() >> 64 << 64).into()),
            Some(ClientAddr(ip)) => Client::Address(ip),
            None => Client::Unknown,
        })
    }
}

/// Of a fixed size, and never a credential.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Client {
    Address(IpAddr),
    Digest([u8; 16]),
    Unknown,
}

impl Client {
    fn named(name: impl AsRef<[u8]>) -> Option<Self> {
        let name = Some(name.as_ref()).filter(|name| !name.is_empty())?;
        Sha256::digest(name).first_chunk().copied().map(Self::Digest)
    }
}

impl fmt::Display for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Address(ip) => ip.fmt(f),
            Self::Digest(digest) => write!(f, "{:032x}", u128::from_be_bytes(*digest)),
            Self::Unknown => f.write_str("unknown"),
        }
    }
}
