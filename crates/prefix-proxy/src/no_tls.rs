//! Stands in for `tls.rs` without its feature.

use std::{io, path::Path};

use layer_core::SettingError;
use tokio::net::TcpStream;

#[derive(Debug)]
pub(crate) enum Tls {}

impl Tls {
    pub(crate) fn new(_host: &str, _ca_file: Option<&Path>) -> Result<Self, SettingError> {
        Err(SettingError::new("upstreams", "https needs the `tls` feature of `prefix-proxy`, which is not compiled in"))
    }

    pub(crate) fn connect(&self, _: TcpStream, _is_http2: bool) -> std::future::Ready<io::Result<TcpStream>> {
        match *self {}
    }
}
