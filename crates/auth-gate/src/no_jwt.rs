//! Stands in for `jwt.rs` without its feature.

use layer_core::{Identity, SettingError};

use crate::JwtOptions;

pub(crate) enum Jwt {}

impl Jwt {
    pub(crate) fn new(_: &JwtOptions) -> Result<Self, SettingError> {
        Err(SettingError::new("jwt", "it needs the `jwt` feature of `auth-gate`, which is not compiled in"))
    }

    pub(crate) fn check(&self, _token: &[u8]) -> Option<Identity> {
        match *self {}
    }
}
