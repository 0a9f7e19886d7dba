//! TLS under the connection's deadlines: the handshake happens within the first read, so it counts as part of the head.

use std::{
    io::{self, IoSlice},
    path::Path,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use layer_core::Reloading;
use rustls::{
    ServerConfig,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_rustls::{Accept, TlsAcceptor, server::TlsStream};
use tokio_util::either::Either;

use crate::listener::{PlainSocket, Socket};

#[derive(Debug)]
pub(crate) struct Tls(Reloading<ServerConfig>);

impl Tls {
    pub(crate) fn load(cert: &Path, key: &Path) -> Result<Self, String> {
        let files = vec![("tls.cert", cert.into()), ("tls.key", key.into())];
        Reloading::new(files, |pems| server_config(&pems[0], &pems[1])).map(Self)
    }

    pub(crate) fn wrap(&self, socket: PlainSocket) -> Socket {
        Either::Right(Box::new(TlsSocket::Greeting(TlsAcceptor::from(self.0.get()).accept(socket))))
    }
}

fn server_config(cert: &[u8], key: &[u8]) -> Result<ServerConfig, String> {
    let chain = CertificateDer::pem_slice_iter(cert).collect::<Result<Vec<_>, _>>();
    let chain = chain.ok().filter(|chain| !chain.is_empty()).ok_or("the file of `tls.cert` has no PEM certificate")?;
    let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| "the file of `tls.key` has no unencrypted PEM key")?;
    let mut config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
        .map_err(|error| format!("`tls.cert` and `tls.key` are not a usable pair: {error}"))?;
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(config)
}

pub(crate) enum TlsSocket {
    Greeting(Accept<PlainSocket>),
    Open(TlsStream<PlainSocket>),
    Failed,
}

impl TlsSocket {
    pub(crate) fn plain(&self) -> Option<&PlainSocket> {
        match self {
            Self::Open(stream) => Some(stream.get_ref().0),
            _ => None,
        }
    }

    fn poll_open(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Pin<&mut TlsStream<PlainSocket>>>> {
        if let Self::Greeting(handshake) = self {
            *self = Self::Open(ready!(Pin::new(handshake).poll(cx)).inspect_err(|_| *self = Self::Failed)?);
        }
        Poll::Ready(match self {
            Self::Open(stream) => Ok(Pin::new(stream)),
            _ => Err(io::ErrorKind::NotConnected.into()),
        })
    }
}

impl AsyncRead for TlsSocket {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        ready!(self.get_mut().poll_open(cx))?.poll_read(cx, buffer)
    }
}

impl AsyncWrite for TlsSocket {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        ready!(self.get_mut().poll_open(cx))?.poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        ready!(self.get_mut().poll_open(cx))?.poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Self::Open(stream) = self.get_mut() else { return Poll::Ready(Ok(())) };
        Pin::new(stream).poll_flush(cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Self::Open(stream) = self.get_mut() else { return Poll::Ready(Ok(())) };
        Pin::new(stream).poll_shutdown(cx)
    }
}
