//! Opens a connection, and runs hyper on it.

use std::{
    future::poll_fn,
    io,
    path::Path,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use http::uri::{Authority, Scheme};
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use layer_core::SettingError;
use socket2::{SockRef, TcpKeepalive};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    sync::OwnedSemaphorePermit,
};

use crate::{request_body::Outgoing, tls::Tls};

/// Past this, or the upstream's own limit, another connection is opened, so that no call queues behind streams.
pub(crate) const MAX_STREAMS: usize = 100;

#[derive(Debug)]
pub(crate) enum Sender {
    Http1(http1::SendRequest<Outgoing>),
    Http2(http2::SendRequest<Outgoing>),
}

#[derive(Debug)]
pub(crate) struct Connector {
    host: String,
    port: u16,
    tls: Option<Tls>,
}

impl Connector {
    pub(crate) fn new(scheme: &Scheme, authority: &Authority, ca_file: Option<&Path>) -> Result<Self, SettingError> {
        let (host, is_tls) = (authority.host().trim_matches(['[', ']']), *scheme == Scheme::HTTPS);
        let tls = is_tls.then(|| Tls::new(host, ca_file)).transpose()?;
        Ok(Self { host: host.into(), port: authority.port_u16().unwrap_or(if is_tls { 443 } else { 80 }), tls })
    }

    /// The connection holds `place` until it closes or is upgraded, and lowers `most_streams` to the upstream's limit.
    pub(crate) async fn connect(
        &self,
        is_http2: bool,
        place: OwnedSemaphorePermit,
        most_streams: Arc<AtomicUsize>,
    ) -> io::Result<Sender> {
        let socket = TcpStream::connect((&*self.host, self.port)).await?;
        socket.set_nodelay(true)?;
        // It finds dead peers of silent streams.
        SockRef::from(&socket).set_tcp_keepalive(&TcpKeepalive::new().with_time(Duration::from_secs(60)))?;
        match &self.tls {
            Some(tls) => speak(tls.connect(socket, is_http2).await?, is_http2, place, most_streams).await,
            None => speak(socket, is_http2, place, most_streams).await,
        }
        .map_err(io::Error::other)
    }
}

/// A connection's error needs no report here, since its requests get it.
async fn speak(
    socket: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    is_http2: bool,
    place: OwnedSemaphorePermit,
    most_streams: Arc<AtomicUsize>,
) -> hyper::Result<Sender> {
    const MAX_HEAD_BYTES: usize = 64 * 1024;
    /// So that a few streams whose clients do not read cannot hold up the others.
    const HTTP2_WINDOWS: (u32, u32) = (512 * 1024, MAX_STREAMS as u32 * 512 * 1024);
    let io = TokioIo::new(socket);
    if is_http2 {
        let (sender, mut connection) = http2::Builder::new(TokioExecutor::new())
            .max_header_list_size(MAX_HEAD_BYTES as u32)
            .initial_stream_window_size(HTTP2_WINDOWS.0)
            .initial_connection_window_size(HTTP2_WINDOWS.1)
            .handshake(io)
            .await?;
        let running = poll_fn(move |cx| {
            most_streams.store(connection.current_max_send_streams().clamp(1, MAX_STREAMS), Relaxed);
            Pin::new(&mut connection).poll(cx)
        });
        tokio::spawn(async move { drop((running.await, place)) });
        return Ok(Sender::Http2(sender));
    }
    // A head then leaves by `send`, which is cheaper than `writev`.
    let (mut sender, connection) =
        http1::Builder::new().writev(false).max_header_size(MAX_HEAD_BYTES).handshake(io).await?;
    tokio::spawn(async move { drop((connection.with_upgrades().await, place)) });
    sender.ready().await.map(|()| Sender::Http1(sender))
}
