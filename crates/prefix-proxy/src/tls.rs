//! Verified TLS to an upstream.

use std::{
    io,
    path::Path,
    sync::{Arc, LazyLock},
};

use layer_core::SettingError;
use rustls::{
    ClientConfig, RootCertStore,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, ServerName, pem::PemObject},
};
use tokio::net::TcpStream;
use tokio_rustls::{TlsConnector, client::TlsStream};

#[derive(Debug)]
pub(crate) struct Tls {
    name: ServerName<'static>,
    config: Arc<ClientConfig>,
}

fn store(certificates: Vec<CertificateDer<'_>>) -> Option<Arc<RootCertStore>> {
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(certificates);
    (!store.is_empty()).then(|| Arc::new(store))
}

fn roots(ca_file: Option<&Path>) -> Result<Arc<RootCertStore>, String> {
    static SYSTEM: LazyLock<Option<Arc<RootCertStore>>> =
        LazyLock::new(|| store(rustls_native_certs::load_native_certs().certs));
    let Some(file) = ca_file else {
        return SYSTEM
            .clone()
            .ok_or("this system has no certificates to verify https with; install them, or name a file".into());
    };
    let pem = layer_core::read_text_file(file).map_err(|error| format!("cannot read {}: {error}", file.display()))?;
    store(CertificateDer::pem_slice_iter(&pem).flatten().collect())
        .ok_or_else(|| format!("{} has no PEM certificate", file.display()))
}

impl Tls {
    pub(crate) fn new(host: &str, ca_file: Option<&Path>) -> Result<Self, SettingError> {
        let roots = roots(ca_file).map_err(|problem| SettingError::new("caFile", problem))?;
        let wrong = |error: &dyn std::fmt::Display| SettingError::new("upstreams", format!("{host}: {error}"));
        let config = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .map_err(|error| wrong(&error))?
            .with_root_certificates(roots)
            .with_no_client_auth();
        Ok(Self {
            name: ServerName::try_from(host.to_owned()).map_err(|error| wrong(&error))?,
            config: Arc::new(config),
        })
    }

    pub(crate) async fn connect(&self, socket: TcpStream, is_http2: bool) -> io::Result<TlsStream<TcpStream>> {
        let protocol = if is_http2 { "h2" } else { "http/1.1" };
        let connector = TlsConnector::from(self.config.clone());
        connector.with_alpn(vec![protocol.into()]).connect(self.name.clone(), socket).await.map_err(|error| {
            let advice = match error.to_string() {
                text if text.contains("CaUsedAsEndEntity") => {
                    "; its certificate is marked as a CA's, so issue one with CA:FALSE"
                }
                text if text.contains("InvalidContentType") => "; it does not seem to speak TLS",
                _ => return error,
            };
            io::Error::new(error.kind(), format!("{error}{advice}"))
        })
    }
}
