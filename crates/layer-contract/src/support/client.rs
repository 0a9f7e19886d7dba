use std::net::SocketAddr;

use axum::body::Body;
use http::{HeaderValue, Request, Response, Version, header::HOST};
use hyper::{
    body::Incoming,
    client::conn::{http1, http2},
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    task::JoinHandle,
};

use super::{get, read};

/// One connection to a server. It never reconnects or retries, so tests see what the server did.
#[derive(Debug)]
pub struct Client {
    sender: Sender,
    connection: JoinHandle<hyper::Result<()>>,
}

#[derive(Debug)]
enum Sender {
    Http1(http1::SendRequest<Body>),
    Http2(http2::SendRequest<Body>),
}

impl Client {
    /// Connects, and speaks `version` with no negotiation.
    pub async fn connect(addr: SocketAddr, version: Version) -> Self {
        Self::over(TcpStream::connect(addr).await.unwrap(), version).await
    }

    /// Speaks `version` over `socket`.
    pub async fn over(socket: TcpStream, version: Version) -> Self {
        let _ = socket.set_nodelay(true);
        Self::through(socket, version).await
    }

    pub(super) async fn through(
        socket: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        version: Version,
    ) -> Self {
        let io = TokioIo::new(socket);
        if version == Version::HTTP_2 {
            let (sender, connection) = http2::handshake(TokioExecutor::new(), io).await.unwrap();
            Self { sender: Sender::Http2(sender), connection: tokio::spawn(connection) }
        } else {
            let (sender, connection) = http1::handshake(io).await.unwrap();
            Self { sender: Sender::Http1(sender), connection: tokio::spawn(connection) }
        }
    }

    /// Sends `request` on a new HTTP/1.1 connection and reads the whole response.
    pub async fn once(addr: SocketAddr, request: Request<Body>) -> Response<String> {
        read(Self::connect(addr, Version::HTTP_11).await.send(request).await).await
    }

    /// [`once`](Self::once), for a plain GET.
    pub async fn get(addr: SocketAddr, path: &str) -> Response<String> {
        Self::once(addr, get(path)).await
    }

    /// Waits for the response head.
    pub async fn send(&mut self, request: Request<Body>) -> Response<Incoming> {
        self.try_send(request).await.unwrap()
    }

    /// Waits for the response head, or for the connection to fail.
    pub async fn try_send(&mut self, mut request: Request<Body>) -> hyper::Result<Response<Incoming>> {
        match &mut self.sender {
            Sender::Http1(sender) => {
                request.headers_mut().entry(HOST).or_insert(HeaderValue::from_static("localhost"));
                sender.ready().await?;
                sender.send_request(request).await
            }
            Sender::Http2(sender) => {
                let target = request.uri().path_and_query().unwrap();
                *request.uri_mut() = format!("http://localhost{target}").parse().unwrap();
                sender.send_request(request).await
            }
        }
    }

    /// Waits until the server ends the connection.
    pub async fn closed(self) -> hyper::Result<()> {
        self.connection.await.unwrap()
    }
}
