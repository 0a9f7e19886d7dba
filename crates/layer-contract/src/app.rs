use std::{
    convert::Infallible,
    fmt,
    future::{pending, ready},
    marker::PhantomData,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use futures_util::{SinkExt, StreamExt, future::BoxFuture, stream};
use http::{HeaderMap, Request, Response, StatusCode, header};
use http_body::{Body, Frame, SizeHint};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper_util::rt::TokioIo;
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{handshake::derive_accept_key, protocol::Role},
};
use tower::{
    BoxError, Service,
    buffer::{Buffer, future::ResponseFuture},
};

/// The inner service of the suite.
///
/// | Path | Answer |
/// |---|---|
/// | `/echo` | The request's body, frame by frame |
/// | `/sse` | One event, and then silence |
/// | `/trailers` | A body with a trailer |
/// | `/empty` | 204 |
/// | `/never` | None |
/// | `/ws` | A WebSocket that echoes |
/// | any other | `hello` |
pub struct App<E = AppError> {
    alive: Arc<()>,
    error: PhantomData<fn() -> E>,
}

/// An error type that no layer could know, to show that layers keep the inner one.
#[derive(Debug)]
pub struct AppError;

impl fmt::Display for AppError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the app failed")
    }
}

impl std::error::Error for AppError {}

impl Default for App {
    fn default() -> Self {
        Self { alive: Arc::default(), error: PhantomData }
    }
}

impl App {
    pub(crate) fn infallible() -> App<Infallible> {
        App { alive: Arc::default(), error: PhantomData }
    }

    /// How many clones, futures and bodies of this app exist.
    pub(crate) fn alive(&self) -> usize {
        Arc::strong_count(&self.alive)
    }
}

impl<E> Clone for App<E> {
    fn clone(&self) -> Self {
        Self { alive: self.alive.clone(), error: PhantomData }
    }
}

impl<E> fmt::Debug for App<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("App")
    }
}

impl<B, E> Service<Request<B>> for App<E>
where
    B: Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<AppBody>;
    type Error = E;
    type Future = BoxFuture<'static, Result<Self::Response, E>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), E>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let alive = self.alive.clone();
        let request = request.map(|body| body.map_err(Into::into).boxed_unsync());
        Box::pin(async move { Ok(answer(request).await.map(|body| AppBody { body, _alive: alive })) })
    }
}

type AppFuture = BoxFuture<'static, Result<Response<AppBody>, AppError>>;

/// [`App`] behind a `Buffer` with room for one request.
#[derive(Clone)]
pub struct BufferedApp(Buffer<Request<AnyBody>, AppFuture>);

impl BufferedApp {
    pub(crate) fn spawn() -> Self {
        Self(Buffer::new(App::default(), 1))
    }
}

impl fmt::Debug for BufferedApp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("BufferedApp")
    }
}

impl<B> Service<Request<B>> for BufferedApp
where
    B: Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<AppBody>;
    type Error = BoxError;
    type Future = ResponseFuture<AppFuture>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.0.poll_ready(cx)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        self.0.call(request.map(|body| body.map_err(Into::into).boxed_unsync()))
    }
}

type AnyBody = UnsyncBoxBody<Bytes, BoxError>;

async fn answer(mut request: Request<AnyBody>) -> Response<AnyBody> {
    let full = |text| Full::new(Bytes::from_static(text)).map_err(BoxError::from).boxed_unsync();
    let data = |text| Ok(Frame::data(Bytes::from_static(text)));
    let response = Response::builder();
    match request.uri().path() {
        "/echo" => response.body(request.into_body()),
        "/sse" => {
            let events = stream::once(ready(data(b"data: 1\n\n"))).chain(stream::pending());
            response.header(header::CONTENT_TYPE, "text/event-stream").body(StreamBody::new(events).boxed_unsync())
        }
        "/trailers" => {
            let trailers = HeaderMap::from_iter([("x-sum".parse().unwrap(), 7.into())]);
            let frames = stream::iter([data(b"counted"), Ok(Frame::trailers(trailers))]);
            response.header(header::TRAILER, "x-sum").body(StreamBody::new(frames).boxed_unsync())
        }
        "/empty" => response.status(StatusCode::NO_CONTENT).body(full(b"")),
        "/never" => pending().await,
        "/ws" => {
            echo_after_upgrade(&mut request);
            response
                .status(StatusCode::SWITCHING_PROTOCOLS)
                .header(header::CONNECTION, "upgrade")
                .header(header::UPGRADE, "websocket")
                .header(
                    header::SEC_WEBSOCKET_ACCEPT,
                    derive_accept_key(request.headers()[header::SEC_WEBSOCKET_KEY].as_bytes()),
                )
                .body(full(b""))
        }
        _ => response.body(full(b"hello")),
    }
    .unwrap()
}

pub(crate) fn echo_after_upgrade<B>(request: &mut Request<B>) {
    let upgrade = hyper::upgrade::on(request);
    tokio::spawn(async move {
        let Ok(upgraded) = upgrade.await else { return };
        let mut socket = WebSocketStream::from_raw_socket(TokioIo::new(upgraded), Role::Server, None).await;
        while let Some(Ok(message)) = socket.next().await {
            let _ = socket.send(message).await;
        }
    });
}

/// The body of [`App`]. Like hyper's and tonic's, it lacks `Default`, `From<Bytes>` or `Sync`.
#[derive(Debug)]
pub struct AppBody {
    body: AnyBody,
    _alive: Arc<()>,
}

impl Body for AppBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        Pin::new(&mut self.body).poll_frame(cx)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
