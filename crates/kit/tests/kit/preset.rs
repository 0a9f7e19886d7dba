//! The preset as a layer. It erases types, so it has its own error type and the contract's clauses are called singly.

use std::future::pending;

use axum::Router;
use futures_util::FutureExt;
use kit::PresetLayer;
use layer_contract::{
    App, hosts,
    support::{GrpcCode, HttpService, call, get, json, soon},
};
use serde_json::json;
use tower::Layer;

use crate::harness::*;

fn preset() -> PresetLayer {
    kit(json!({ "http.cors.origins": [SITE] })).into_layer().unwrap()
}

#[tokio::test]
async fn it_works_in_all_four_hosts() {
    soon(hosts::axum(hosts::router().layer(preset()))).await;
    soon(hosts::axum(Router::new().fallback_service(preset().layer(hosts::router())))).await;
    soon(hosts::hyper(|proxy| preset().layer(proxy))).await;
    soon(hosts::tonic(|routes, incoming| {
        tonic::transport::Server::builder().layer(preset()).add_routes(routes).serve_with_incoming(incoming)
    }))
    .await;
}

#[tokio::test]
async fn it_keeps_the_other_clauses() {
    layer_contract::calls_the_readied_concurrency_limit(preset()).await;
    layer_contract::calls_the_readied_buffer(preset()).await;
    layer_contract::passes_body_hints_through(preset()).await;
    layer_contract::leaks_nothing_when_dropped(preset()).await;
    layer_contract::survives_odd_requests(preset()).await;
    layer_contract::early_reply_frees_the_permit(preset(), get("/ping")).await;

    let shut = kit(json!({ "http.gate.maxRequest": 0 }));
    let _hold = shut.gate().hold();
    layer_contract::refuses_grpc_with(shut.into_layer().unwrap(), get("/a.B/C"), GrpcCode::Unavailable).await;
}

#[tokio::test]
async fn it_drains() {
    let kit = kit(json!({}));
    let (token, preset) = (kit.shutdown_token(), kit.into_layer().unwrap());
    let mut app = preset.layer(App::default());
    assert_eq!(call(app.clone(), get("/ready")).await.status(), 200);
    let stream = app.respond(get("/sse")).await;

    let mut draining = Box::pin(preset.drain());
    tokio::select! {
        () = &mut draining => panic!("a stream is still open"),
        () = token.cancelled() => assert!(draining.as_mut().now_or_never().is_none()),
    }
    let response = call(app, get("/ready")).await;
    assert_eq!(
        (&json(&response)["status"], response.headers()["connection"].as_bytes()),
        (&json!("draining"), &b"close"[..])
    );
    drop(stream);
    soon(draining).await;
}

#[tokio::test]
async fn what_only_serve_can_do_is_an_error() {
    for kit in [
        kit(json!({})).on_start("hook", pending()),
        kit(json!({ "adminPort": 0 })),
        kit(json!({ "shutdownOnChange": true })),
    ] {
        assert_eq!(kit.into_layer().unwrap_err().code(), 2);
    }
}
