//! Stands in for `tls.rs` without its feature, so that a certificate in the config is an error and never plain HTTP.

use std::path::Path;

use crate::listener::{PlainSocket, Socket};

#[derive(Debug)]
pub(crate) enum Tls {}

impl Tls {
    pub(crate) fn load(_cert: &Path, _key: &Path) -> Result<Self, String> {
        Err("it needs the `tls` feature, which is not compiled in; remove the section, or add the feature".into())
    }

    pub(crate) fn wrap(&self, _: PlainSocket) -> Socket {
        match *self {}
    }
}
