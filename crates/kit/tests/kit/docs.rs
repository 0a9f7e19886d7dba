//! The `api-docs` feature under the preset.

use axum::middleware::{Next, from_fn};
use http::StatusCode;
use kit::{Kit, Request};
use layer_contract::support::{Client, json, request};
use serde_json::{Value, json};

use crate::harness::{Running, kit, router};

const PATHS: [&str; 4] = ["/openapi.json", "/docs", "/docs/page.css", "/docs/page.js"];

fn documented(config: Value) -> Kit {
    kit(config).openapi(json!({ "openapi": "3.1.0", "paths": { "/hello": { "get": {} } } }))
}

fn without_id(mut envelope: Value) -> Value {
    envelope["requestId"].take();
    envelope
}

#[tokio::test]
async fn in_production_the_docs_are_the_ordinary_404() {
    let running = Running::start(documented(json!({}))).await;
    let ordinary = without_id(json(&running.get("/nowhere").await));
    for path in PATHS {
        let response = running.get(path).await;
        assert_eq!((response.status().as_u16(), without_id(json(&response))), (404, ordinary.clone()), "{path}");
    }
}

#[tokio::test]
async fn the_document_has_the_package_the_ops_routes_and_the_envelope_that_is_sent() {
    for (format, media_type) in [("envelope", "application/json"), ("problem", "application/problem+json")] {
        let config = json!({ "http.openapi.expose": "all", "http.error.format": format, "http.ping.path": "/live" });
        let running = Running::start(documented(config)).await;
        let document = json(&running.get("/openapi.json").await);
        assert_eq!(document["info"], json!({ "title": "kit", "version": env!("CARGO_PKG_VERSION") }));
        for path in ["/live", "/ready", "/health/{name}", "/status", "/metrics", "/robots.txt"] {
            assert_eq!(document["paths"][path]["get"]["tags"], json!(["ops"]), "{path}");
        }

        let reference = document["paths"]["/hello"]["get"]["responses"]["default"]["$ref"].as_str().unwrap();
        let schema = &document.pointer(&reference[1..]).unwrap()["content"][media_type]["schema"];
        let sent = running.get("/docs?version=none").await;
        assert_eq!((sent.status().as_u16(), sent.headers()["content-type"].to_str().unwrap()), (404, media_type));
        let sent = json(&sent);
        assert!(sent.as_object().unwrap().keys().all(|field| schema["properties"][field].is_object()), "{sent}");
        assert!(schema["required"].as_array().unwrap().iter().all(|field| !sent[field.as_str().unwrap()].is_null()));
    }
}

#[tokio::test]
async fn guards_and_a_layout_apply_while_the_gate_is_still_shut() {
    let guard = from_fn(async |request: Request, next: Next| match request.headers().contains_key("x-staff") {
        true => Ok(next.run(request).await),
        false => Err(StatusCode::UNAUTHORIZED),
    });
    let kit =
        documented(json!({ "http.openapi.expose": "production", "http.helmet.contentSecurityPolicy": "sandbox" }))
            .docs_guard(guard)
            .docs_layout_with(|page| format!("mine {}", page.title))
            .on_start("never ends", std::future::pending());
    let running = Running::start(kit).await;
    let as_staff = |path| Client::once(running.addr, request("GET", path, &[("x-staff", "1")]));
    for path in PATHS {
        assert_eq!(json(&running.get(path).await)["status"], 401, "{path}");
        assert_eq!(as_staff(path).await.status(), 200, "{path}");
    }
    let page = as_staff("/docs").await;
    assert_eq!(page.body(), "mine kit · API reference");
    assert!(page.headers()["content-security-policy"].to_str().unwrap().starts_with("default-src 'none'"));
    assert_eq!(running.get("/ping").await.status(), 200);
}

#[tokio::test]
async fn a_bad_document_scheme_or_path_stops_the_start() {
    for (kit, words) in [
        (
            kit(json!({})).openapi(json!({ "swagger": "2.0" })),
            "`Kit::openapi`: the document is not OpenAPI 3.0 or 3.1: it is Swagger",
        ),
        (documented(json!({ "http.openapi.securitySchemes.key.type": "http" })), "http.openapi.securitySchemes.key"),
        (documented(json!({ "http.openapi.expose": "all", "http.docs.path": "/ping" })), "http.docs.path"),
    ] {
        let exit = kit.serve(router()).await;
        assert!(exit.code() == 2 && exit.to_string().contains(words), "{exit}");
    }
}
