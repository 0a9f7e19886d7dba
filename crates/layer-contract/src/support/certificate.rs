use std::{fs, io, net::SocketAddr, path::PathBuf, sync::Arc};

use http::Version;
use rustls::{ClientConfig, RootCertStore, ServerConfig, crypto::aws_lc_rs, pki_types::PrivatePkcs8KeyDer};
use tempfile::TempDir;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::{TlsAcceptor, TlsConnector, client::TlsStream};

use super::Client;

/// A self-signed certificate for `localhost`, with its key.
#[derive(Debug)]
pub struct Certificate {
    /// Its PEM file.
    pub cert: PathBuf,
    /// The PEM file of its key.
    pub key: PathBuf,
    client: ClientConfig,
    server: ServerConfig,
    _folder: TempDir,
}

impl Certificate {
    /// Makes a new one.
    pub fn generate() -> Self {
        let (made, folder) =
            (rcgen::generate_simple_self_signed(["localhost".into()]).unwrap(), TempDir::new().unwrap());
        let (cert, key) = (folder.path().join("cert.pem"), folder.path().join("key.pem"));
        fs::write(&cert, made.cert.pem()).unwrap();
        fs::write(&key, made.signing_key.serialize_pem()).unwrap();

        let provider = Arc::new(aws_lc_rs::default_provider());
        let mut roots = RootCertStore::empty();
        roots.add(made.cert.der().clone()).unwrap();
        let client = ClientConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth();
        let private = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der()).into();
        let mut server = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![made.cert.der().clone()], private)
            .unwrap();
        server.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Self { cert, key, client, server, _folder: folder }
    }

    /// Shakes hands with the server at `addr`, trusting this certificate alone. The server must agree on `version`.
    pub async fn connect(&self, addr: SocketAddr, version: Version) -> io::Result<TlsStream<TcpStream>> {
        let protocol: &[u8] = if version == Version::HTTP_2 { b"h2" } else { b"http/1.1" };
        let mut config = self.client.clone();
        config.alpn_protocols = vec![protocol.into()];
        let socket = TcpStream::connect(addr).await?;
        let stream = TlsConnector::from(Arc::new(config)).connect("localhost".try_into().unwrap(), socket).await?;
        assert_eq!(stream.get_ref().1.alpn_protocol(), Some(protocol));
        Ok(stream)
    }

    /// A [`Client`] on such a connection.
    pub async fn client(&self, addr: SocketAddr, version: Version) -> Client {
        Client::through(self.connect(addr, version).await.unwrap(), version).await
    }

    /// Serves TLS with this certificate, in front of the plain server at `behind`.
    pub async fn in_front_of(&self, behind: SocketAddr) -> SocketAddr {
        let (listener, tls) =
            (TcpListener::bind("127.0.0.1:0").await.unwrap(), TlsAcceptor::from(Arc::new(self.server.clone())));
        let addr = listener.local_addr().unwrap();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let handshake = tls.accept(socket);
                tokio::spawn(async move {
                    tokio::io::copy_bidirectional(&mut handshake.await?, &mut TcpStream::connect(behind).await?).await
                });
            }
        });
        addr
    }
}
