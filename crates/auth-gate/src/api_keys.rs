//! Pairs of key and secret.

use std::collections::HashMap;

use http::HeaderValue;
use layer_core::{Identity, SettingError};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::ApiKeys;

/// Secrets are compared by digest, so that not even their length shows in the time.
pub(crate) struct Pairs(HashMap<Box<[u8]>, (Identity, [u8; 32])>);

impl Pairs {
    pub(crate) fn new(keys: &ApiKeys) -> Result<Self, SettingError> {
        let mut pairs = HashMap::new();
        for (key, secret) in keys {
            let (secret, wrong) =
                (secret.expose(), |problem| SettingError::new("apiKeys", format!("{key:?} {problem}")));
            let identity =
                Identity::new(key).ok_or_else(|| wrong("cannot be a key; use 1 to 256 bytes of plain text"))?;
            if secret.trim().is_empty() {
                return Err(wrong("has an empty secret"));
            }
            if secret.trim() != secret || HeaderValue::from_bytes(secret.as_bytes()).is_err() {
                return Err(wrong("has a secret that no header can carry; remove line breaks and outer spaces"));
            }
            pairs.insert(key.as_bytes().into(), (identity, Sha256::digest(secret).into()));
        }
        Ok(Self(pairs))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// An unknown key takes the same work as a wrong secret.
    pub(crate) fn check(&self, key: &[u8], secret: &[u8]) -> Option<Identity> {
        let (given, known) = (Sha256::digest(secret), self.0.get(key));
        let is_equal = bool::from(given.as_slice().ct_eq(known.map_or(&[0; 32], |(_, digest)| digest)));
        known.filter(|_| is_equal).map(|(identity, _)| identity.clone())
    }
}
