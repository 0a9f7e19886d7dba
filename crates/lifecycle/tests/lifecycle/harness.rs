use std::{
    convert::Infallible,
    future::pending,
    net::SocketAddr,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    Router,
    body::{Body, Bytes},
    routing::{get, post},
};
use futures_util::stream;
use layer_contract::{App, support::soon};
use lifecycle::{Exit, Handle, Lifecycle, LifecycleOptions, ServerOptions, TaskResult};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    task::JoinHandle,
};
use tower::ServiceExt;

pub(crate) const SHORT: Duration = Duration::from_millis(100);
pub(crate) const FOREVER: Duration = Duration::from_secs(3600);
pub(crate) const HELLO: &str = "GET /hello HTTP/1.1\r\nhost: x\r\n\r\n";

/// No timeout fires unless a test shortens it, so a test that ends has shown which one did.
pub(crate) fn patient() -> ServerOptions {
    ServerOptions::default().header_timeout(FOREVER).idle_timeout(FOREVER).body_timeout(FOREVER).send_timeout(FOREVER)
}

pub(crate) fn options() -> LifecycleOptions {
    LifecycleOptions::development().port(0).drain_timeout(FOREVER).server(patient())
}

pub(crate) fn lifecycle(options: LifecycleOptions) -> Lifecycle {
    Lifecycle::new(options).unwrap().without_signals()
}

pub(crate) fn app() -> Router {
    let flood = || Body::from_stream(stream::repeat(Ok::<_, Infallible>(Bytes::from(vec![0; 1 << 16]))));
    Router::new()
        .route("/upload", post(async |body: Bytes| body.len().to_string()))
        .route("/flood", get(async move || flood()))
        .route("/big", get(async || vec![0; 1 << 20]))
        .route("/hang", get(pending::<()>))
        .fallback_service(ServiceExt::<axum::extract::Request>::map_err(App::default(), |_| -> Infallible {
            unreachable!()
        }))
}

pub(crate) struct Running {
    pub(crate) addr: SocketAddr,
    pub(crate) handle: Handle,
    pub(crate) exit: JoinHandle<Exit>,
}

impl Running {
    pub(crate) async fn start(lifecycle: Lifecycle) -> Self {
        Self::serving(lifecycle, app()).await
    }

    pub(crate) async fn with(server: ServerOptions) -> Self {
        Self::start(lifecycle(options().server(server))).await
    }

    pub(crate) async fn serving(lifecycle: Lifecycle, app: Router) -> Self {
        let handle = lifecycle.handle();
        let exit = tokio::spawn(lifecycle.serve(app));
        Self { addr: handle.addr().await.unwrap(), handle, exit }
    }

    pub(crate) async fn stop(self) -> Exit {
        self.handle.stop();
        soon(self.exit).await.unwrap()
    }

    /// Opens a connection and writes `bytes`.
    pub(crate) async fn send(&self, bytes: &str) -> TcpStream {
        let mut socket = TcpStream::connect(self.addr).await.unwrap();
        socket.write_all(bytes.as_bytes()).await.unwrap();
        socket
    }

    /// A keep-alive connection that has made one request.
    pub(crate) async fn idle_connection(&self) -> TcpStream {
        let mut socket = self.send(HELLO).await;
        read_until(&mut socket, "hello").await;
        socket
    }
}

pub(crate) async fn read_until(socket: &mut (impl AsyncReadExt + Unpin), end: &str) -> String {
    let mut text = String::new();
    while !text.ends_with(end) {
        text.push(soon(socket.read_u8()).await.unwrap_or_else(|error| panic!("{error} after {text:?}")).into());
    }
    text
}

/// What the server sends until it closes the connection.
pub(crate) async fn read_to_close(socket: &mut TcpStream) -> String {
    let mut bytes = Vec::new();
    let _ = soon(socket.read_to_end(&mut bytes)).await;
    String::from_utf8_lossy(&bytes).into_owned()
}

/// What happened, in order.
#[derive(Clone, Default)]
pub(crate) struct Journal(Arc<Mutex<Vec<String>>>);

impl Journal {
    pub(crate) fn note(&self, event: impl Into<String>) {
        self.0.lock().unwrap().push(event.into());
    }

    /// A hook that notes `event`.
    pub(crate) fn hook(&self, event: &'static str) -> impl Future<Output = TaskResult> + use<> {
        let journal = self.clone();
        async move {
            journal.note(event);
            Ok(())
        }
    }

    pub(crate) fn events(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }
}
