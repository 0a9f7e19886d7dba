//! What the gateway stands in front of.

use std::{
    convert::Infallible,
    sync::{Arc, Mutex},
};

use axum::{
    Json, Router,
    body::{Body, Bytes},
    extract::Request,
    http::StatusCode,
    routing::{get, post},
};
use futures_util::{StreamExt, stream};
use layer_contract::support::spare_port;
use serde_json::{Value, json};
use tokio::{net::TcpListener, runtime::Runtime};

pub(crate) const MIB: usize = 1 << 20;

pub(crate) fn mebibytes(count: usize) -> Body {
    Body::from_stream(stream::repeat(Ok::<_, Infallible>(Bytes::from(vec![7; MIB]))).take(count))
}

pub(crate) async fn length(body: Body) -> String {
    body.into_data_stream().fold(0, async |sum, chunk| sum + chunk.unwrap().len()).await.to_string()
}

/// It has a runtime of its own, so that stopping it cuts its connections as a crash would.
pub(crate) struct Upstream {
    pub(crate) url: String,
    /// The method and the id of each request that reached the mirror.
    seen: Arc<Mutex<Vec<(String, String)>>>,
    port: u16,
    runtime: Option<Runtime>,
}

impl Upstream {
    pub(crate) async fn start() -> Self {
        let port = spare_port();
        let mut upstream = Self { url: format!("http://127.0.0.1:{port}"), seen: Arc::default(), port, runtime: None };
        upstream.resume().await;
        upstream
    }

    pub(crate) async fn resume(&mut self) {
        let seen = self.seen.clone();
        // Its query is the answer's `Cache-Control`.
        let mirror = async move |request: Request| {
            let headers: Value =
                request.headers().iter().map(|(name, value)| (name.as_str(), value.to_str().unwrap())).collect();
            let mut seen = seen.lock().unwrap();
            seen.push((request.method().to_string(), headers["x-request-id"].as_str().unwrap().into()));
            let answer = json!({ "call": seen.len(), "path": request.uri().path(), "headers": headers });
            ([("cache-control", request.uri().query().unwrap_or("no-store").to_owned())], Json(answer))
        };
        let app = Router::new()
            .route("/count", post(length))
            .route("/gibibyte", get(async || mebibytes(1024)))
            .route("/broken", get(async || (StatusCode::INTERNAL_SERVER_ERROR, "the upstream's own words")))
            .fallback(mirror);
        let runtime = self
            .runtime
            .insert(tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap());
        let listener = runtime.spawn(TcpListener::bind(("127.0.0.1", self.port))).await.unwrap().unwrap();
        runtime.spawn(axum::serve(listener, app).into_future());
    }

    pub(crate) async fn crash(&mut self) {
        let runtime = self.runtime.take();
        tokio::task::spawn_blocking(|| drop(runtime)).await.unwrap();
    }

    pub(crate) fn seen(&self) -> Vec<(String, String)> {
        self.seen.lock().unwrap().clone()
    }

    pub(crate) fn calls(&self) -> usize {
        self.seen.lock().unwrap().len()
    }

    /// The config of one route to it, with `more` keys.
    pub(crate) fn route(&self, prefix: &str, mut more: Value) -> Value {
        (more["prefix"], more["upstreams"]) = (prefix.into(), json!([self.url]));
        more
    }
}

impl Drop for Upstream {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
