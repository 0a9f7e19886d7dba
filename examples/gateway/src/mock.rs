//! The customer service that the bundled config leads to.

use std::net::TcpListener;

use axum::{
    Json, Router,
    http::{HeaderMap, Method, Uri, header::CACHE_CONTROL},
    response::IntoResponse,
    routing::get,
};
use kit::{
    Kit,
    lifecycle::{Lifecycle, LifecycleOptions},
};
use serde_json::json;

/// It stops after the gateway has drained.
pub(crate) fn add_to(kit: Kit, listener: TcpListener) -> Kit {
    let gateway = kit.handle();
    kit.task("mock customer service", async move {
        let app = Router::new().route("/", get(list)).fallback(mirror);
        if let Some(addr) = gateway.addr().await {
            let port = addr.port();
            tracing::info!(
                "try curl -i -H 'x-api-key: key' -H 'x-api-secret: secret' http://localhost:{port}/customers/test/123"
            );
        }
        let exit = Lifecycle::new(LifecycleOptions::default())?.listener(listener).without_signals().serve(app).await;
        Err(exit.to_string().into())
    })
}

async fn list() -> impl IntoResponse {
    ([(CACHE_CONTROL, "public, max-age=10")], Json(json!({ "customers": [{ "id": 1 }, { "id": 2 }] })))
}

/// Shows what the gateway has made of a request.
async fn mirror(method: Method, uri: Uri, headers: HeaderMap) -> impl IntoResponse {
    let header = |name| headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()));
    Json(json!({
        "service": "customers",
        "method": method.as_str(),
        "path": uri.path(),
        "query": uri.query(),
        "client": header("x-forwarded-for"),
        "identity": header("x-identity"),
        "requestId": header("x-request-id"),
    }))
}
