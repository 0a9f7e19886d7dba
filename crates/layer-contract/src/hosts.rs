//! The four hosts, each served on a loopback socket and called by a real client.

use std::{
    fmt::Debug,
    net::SocketAddr,
    task::{Context, Poll},
};

use axum::{Router, body::Body as AxumBody};
use bytes::Bytes;
use futures_util::{SinkExt, StreamExt, future::BoxFuture, stream};
use http::{Request, Response, Version, header};
use http_body::Body;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
    service::TowerToHyperService,
};
use tokio::net::{TcpListener, TcpStream};
use tonic::{Code, service::Routes, transport::server::TcpIncoming};
use tonic_health::{
    ServingStatus,
    pb::{HealthCheckRequest, health_client::HealthClient},
};
use tower::{BoxError, Service};

use crate::{
    App,
    app::echo_after_upgrade,
    support::{Client, get, read},
};

pub fn router() -> Router {
    Router::new().route_service("/{path}", App::infallible())
}

pub async fn axum(router: Router) {
    let (listener, addr) = listen().await;
    tokio::spawn(axum::serve(listener, router).into_future());
    exercise(addr).await;
}

pub async fn hyper<S, B>(layer: impl FnOnce(Proxy) -> S)
where
    S: Service<Request<Incoming>, Response = Response<B>, Error: Into<BoxError>, Future: Send> + Clone + Send + 'static,
    B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
{
    let upstream = serve(App::default()).await;
    exercise(serve(layer(Proxy(upstream))).await).await;
}

pub async fn tonic<F>(serve: impl FnOnce(Routes, TcpIncoming) -> F)
where
    F: Future<Output: Debug + Send> + Send + 'static,
{
    let (listener, addr) = listen().await;
    let (reporter, health) = tonic_health::server::health_reporter();
    tokio::spawn(serve(Routes::new(health), listener.into()));
    exercise_grpc(addr, reporter).await;
}

/// Checks that calls, errors and streams of the health service at `addr` come through.
pub async fn exercise_grpc(addr: SocketAddr, reporter: tonic_health::server::HealthReporter) {
    let channel = tonic::transport::Endpoint::from_shared(format!("http://{addr}")).unwrap().connect().await.unwrap();
    let mut client = HealthClient::new(channel);
    let ask = |service: &str| HealthCheckRequest { service: service.into() };
    assert_eq!(client.check(ask("")).await.unwrap().into_inner().status, 1);
    assert_eq!(client.check(ask("unknown")).await.unwrap_err().code(), Code::NotFound);

    let mut changes = client.watch(ask("")).await.unwrap().into_inner();
    assert_eq!(changes.message().await.unwrap().unwrap().status, 1);
    reporter.set_service_status("", ServingStatus::NotServing).await;
    assert_eq!(changes.message().await.unwrap().unwrap().status, 2);
}

async fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let addr = listener.local_addr().unwrap();
    (listener, addr)
}

/// Serves `service` over HTTP/1.1 and HTTP/2 on a free port.
pub async fn serve<S, B>(service: S) -> SocketAddr
where
    S: Service<Request<Incoming>, Response = Response<B>, Error: Into<BoxError>, Future: Send> + Clone + Send + 'static,
    B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
{
    let (listener, addr) = listen().await;
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            socket.set_nodelay(true).unwrap();
            let service = TowerToHyperService::new(service.clone());
            tokio::spawn(async move {
                let builder = auto::Builder::new(TokioExecutor::new());
                let _ = builder.serve_connection_with_upgrades(TokioIo::new(socket), service).await;
            });
        }
    });
    addr
}

/// Forwards to an [`App`], so that its response body is hyper's `Incoming`.
#[derive(Clone, Debug)]
pub struct Proxy(SocketAddr);

impl<B> Service<Request<B>> for Proxy
where
    B: Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<Incoming>;
    type Error = hyper::Error;
    type Future = BoxFuture<'static, hyper::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<hyper::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, mut request: Request<B>) -> Self::Future {
        if request.headers().contains_key(header::UPGRADE) {
            echo_after_upgrade(&mut request);
        }
        let (upstream, request) = (self.0, request.map(AxumBody::new));
        Box::pin(async move { Client::connect(upstream, request.version()).await.try_send(request).await })
    }
}

/// Checks that every kind of exchange with the [`App`] at `addr` comes through whole.
pub async fn exercise(addr: SocketAddr) {
    for version in [Version::HTTP_11, Version::HTTP_2] {
        let mut client = Client::connect(addr, version).await;
        let hello = read(client.send(get("/hello")).await).await;
        assert_eq!((hello.status().as_u16(), hello.body().as_str()), (200, "hello"));
        assert_eq!(hello.headers()[header::CONTENT_LENGTH], "5");

        let request = Request::get("/trailers").header(header::TE, "trailers").body(AxumBody::empty()).unwrap();
        let collected = client.send(request).await.into_body().collect().await.unwrap();
        assert_eq!(collected.trailers().expect("the trailers were lost")["x-sum"], "7");

        // Neither body ever ends, so a layer that buffers would hang here.
        let upload = stream::iter([Ok::<_, BoxError>("up")]).chain(stream::pending());
        let request = Request::post("/echo").body(AxumBody::from_stream(upload)).unwrap();
        assert_eq!(first_chunk(client.send(request).await).await, "up");
        assert_eq!(first_chunk(Client::connect(addr, version).await.send(get("/sse")).await).await, "data: 1\n\n");
    }

    let socket = TcpStream::connect(addr).await.unwrap();
    let (mut socket, _) = tokio_tungstenite::client_async(format!("ws://{addr}/ws"), socket).await.unwrap();
    socket.send("ping".into()).await.unwrap();
    assert_eq!(socket.next().await.unwrap().unwrap(), "ping".into());
}

async fn first_chunk(response: Response<Incoming>) -> Bytes {
    response.into_body().frame().await.unwrap().unwrap().into_data().unwrap()
}
