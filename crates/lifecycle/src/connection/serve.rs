//! Runs hyper on one connection.

use std::{
    cell::RefCell,
    fmt::Display,
    future::poll_fn,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use http::{Extensions, HeaderMap, Method, Request, Response, StatusCode};
use http_body::Body;
use hyper::{
    body::Incoming,
    server::conn::{http1, http2},
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use layer_core::{
    AlwaysReady, BoxError, ReadyThenCall, RequestContext,
    observe::{ObservedBody, ObservedFuture, Observer, Outcome, Watch},
};
use pin_project_lite::pin_project;
use tower_service::Service;

use super::{
    ClientBody,
    activity::{Connection, Side},
    io::Watched,
    response_body::{SentBody, Stream},
};
use crate::{
    ServerOptions,
    drain::ask_to_close,
    listener::{Socket, is_tls},
};

/// Any tower service that a [`Lifecycle`](crate::Lifecycle) can serve, taking requests with the body `B`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be served",
    note = "it must be a `Clone + Send` tower service from `http::Request<{B}>` to `http::Response`; an axum `Router` needs its state"
)]
pub trait Servable<B>:
    Service<Request<B>, Response = Response<Self::Body>, Error: Into<BoxError> + Send + 'static, Future: Send + 'static>
    + Clone
    + Send
    + 'static
{
    /// The body of its responses.
    type Body: Body<Data = Bytes, Error: Into<BoxError> + Display> + Send + 'static;
}

#[diagnostic::do_not_recommend]
impl<S, B, ResBody> Servable<B> for S
where
    S: Service<
            Request<B>,
            Response = Response<ResBody>,
            Error: Into<BoxError> + Send + 'static,
            Future: Send + 'static,
        >,
    S: Clone + Send + 'static,
    ResBody: Body<Data = Bytes, Error: Into<BoxError> + Display> + Send + 'static,
{
    type Body = ResBody;
}

/// A request extension: the connection came when there was no room for it.
#[derive(Clone, Copy)]
pub(crate) struct OverCapacity;

/// Starts a connection's task. The service's type ends here.
pub(crate) type Spawn = Box<dyn FnMut(Socket, Arc<Connection>) + Send>;

struct Protocols {
    http1: http1::Builder,
    http2: http2::Builder<TokioExecutor>,
}

pub(crate) fn spawner(service: impl Servable<ClientBody>, options: &ServerOptions) -> Spawn {
    /// hyper's own buffer limit, which would otherwise cap a larger header limit.
    const READ_BUFFER: usize = 408 * 1024;
    const MAX_STREAMS: u32 = 200;
    let max_head = options.max_header_bytes as usize;
    let (mut http1, mut http2) = (http1::Builder::new(), http2::Builder::new(TokioExecutor::new()));
    http1.max_header_size(max_head).max_buf_size(READ_BUFFER.max(max_head));
    http2.max_header_list_size(max_head as u32).max_concurrent_streams(MAX_STREAMS);
    let protocols = Arc::new(Protocols { http1, http2 });

    Box::new(move |socket, connection| {
        let is_tls = is_tls(&socket);
        let io = TokioIo::new(Watched::new(socket, connection.clone()));
        let service = RefCell::new(AlwaysReady::new(service.clone()));
        let requests = Requests { service, connection: connection.clone(), protocols: protocols.clone(), is_tls };
        // Built outside the task, whose future would otherwise have room for both the parts and the whole.
        let mut http1 = Some(protocols.http1.serve_connection(io, requests).with_upgrades());
        tokio::spawn(async move {
            let result = drive(Pin::new(http1.as_mut()?), &connection, |_| {}).await?;
            let http2 = into_http2(http1.take()?, &result.err()?)?;
            drive(Box::into_pin(http2).as_mut(), &connection, http2::Connection::graceful_shutdown).await.map(drop)
        });
    })
}

type Http2<S> = http2::Connection<TokioIo<Watched>, Requests<S>, TokioExecutor>;

/// HTTP/1 gives up on the HTTP/2 preface with an error of its own. Boxed, so that HTTP/1 does not pay for its size.
fn into_http2<S: Servable<ClientBody>>(
    http1: http1::UpgradeableConnection<TokioIo<Watched>, Requests<S>>,
    error: &hyper::Error,
) -> Option<Box<Http2<S>>> {
    let http1::Parts { mut io, read_buf, service, .. } = http1.into_parts()?;
    if !error.is_parse_version_h2() || io.inner().has_written {
        tracing::debug!(%error, "a connection failed");
        return None;
    }
    io.inner_mut().replay = Bytes::copy_from_slice(&read_buf);
    service.connection.became_http2();
    Some(Box::new(service.protocols.clone().http2.serve_connection(io, service)))
}

/// Polls hyper, and does what falls due. None if the connection is to be closed.
async fn drive<F: Future>(
    mut hyper: Pin<&mut F>,
    connection: &Connection,
    send_away: fn(Pin<&mut F>),
) -> Option<F::Output> {
    poll_fn(|cx| {
        connection.listen(Side::Read, cx.waker());
        while !connection.is_closed() {
            if let Poll::Ready(result) = hyper.as_mut().poll(cx) {
                return Poll::Ready(Some(result));
            }
            connection.settle();
            match connection.due() {
                None => return Poll::Pending,
                Some(action) if action.is_polite => send_away(hyper.as_mut()),
                Some(_) => {}
            }
        }
        Poll::Ready(None)
    })
    .await
}

/// The app, cloned once for this connection.
struct Requests<S> {
    service: RefCell<AlwaysReady<S>>,
    connection: Arc<Connection>,
    protocols: Arc<Protocols>,
    is_tls: bool,
}

impl<S: Servable<ClientBody>> hyper::service::Service<Request<Incoming>> for Requests<S> {
    type Response = Response<SentBody<ObservedBody<S::Body, OpenRequest>>>;
    type Error = S::Error;
    type Future = SendFuture<ObservedFuture<ReadyThenCall<S, Request<ClientBody>>, OpenRequest>>;

    #[inline]
    fn call(&self, mut request: Request<Incoming>) -> Self::Future {
        layer_core::make_room(request.extensions_mut());
        let connection = &self.connection;
        connection.request_started();
        let watch = Watch::new(
            OpenRequest { connection: connection.clone(), is_connect: request.method() == Method::CONNECT },
            &request,
        );

        let mut request = ClientBody::wrap(request, connection);
        request.extensions_mut().insert(RequestContext::new(connection.peer, self.is_tls));
        if connection.is_over_capacity {
            request.extensions_mut().insert(OverCapacity);
        }
        let future = watch.follow(self.service.borrow_mut().call(request));
        SendFuture { future, http2: connection.is_http2().then(|| connection.clone()) }
    }
}

struct OpenRequest {
    connection: Arc<Connection>,
    is_connect: bool,
}

impl Observer for OpenRequest {
    #[inline]
    fn on_head(&mut self, status: StatusCode, headers: &mut HeaderMap, _: &Extensions) {
        let is_upgrade = status == StatusCode::SWITCHING_PROTOCOLS || (self.is_connect && status.is_success());
        match (self.connection.is_http2(), is_upgrade) {
            (false, true) => self.connection.became_upgraded(),
            (false, false) if self.connection.is_last_request() => ask_to_close(headers),
            _ => {}
        }
    }

    #[inline]
    fn on_end(self, _: &Outcome) {
        self.connection.request_ended();
    }
}

pin_project! {
    struct SendFuture<F> {
        #[pin]
        future: F,
        http2: Option<Arc<Connection>>,
    }
}

impl<F: Future<Output = Result<Response<B>, E>>, B, E> Future for SendFuture<F> {
    type Output = Result<Response<SentBody<B>>, E>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        this.future
            .poll(cx)
            .map_ok(|response| response.map(|body| SentBody { body, http2: this.http2.take().map(Stream::of) }))
    }
}
