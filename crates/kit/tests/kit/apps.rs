//! What `serve` takes.

use std::{net::SocketAddr, time::Duration};

use axum::{Router, extract::ConnectInfo, routing};
use http::Response;
use kit::{HttpError, Request, delay_gate::Limit};
use layer_contract::support::json;
use serde_json::json;
use tonic::{Code, service::Routes, transport::Endpoint};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};
use tower::{service_fn, util::BoxCloneService};

use crate::harness::*;

#[tokio::test]
async fn a_router_gets_connect_info() {
    let app = Router::new()
        .route("/", routing::get(async |ConnectInfo(peer): ConnectInfo<SocketAddr>| peer.ip().to_string()));
    assert_eq!(Running::serving(kit(json!({})), app).await.get("/").await.body(), "127.0.0.1");
}

#[tokio::test]
async fn any_tower_service_is_served_and_its_errors_are_envelopes() {
    let app = service_fn(async |request: Request| match request.uri().path() {
        "/" => Ok(Response::new(String::from("plain"))),
        _ => Err(HttpError::not_found("No such page")),
    });
    let not_sync = BoxCloneService::new(app);
    let server = Running::serving(kit(json!({})), not_sync).await;
    assert_eq!(server.get("/").await.body(), "plain");
    assert_eq!(json(&server.get("/other").await)["message"], "No such page");
}

#[tokio::test]
async fn tonics_routes_are_served_labelled_by_method_and_exempt_from_the_body_limit() {
    let (_reporter, health) = tonic_health::server::health_reporter();
    let server = Running::serving(kit(json!({ "server.maxBodyBytes": 1 })), Routes::new(health)).await;
    let endpoint = Endpoint::from_shared(format!("http://{}", server.addr)).unwrap().timeout(Duration::from_secs(30));
    let mut client = HealthClient::new(endpoint.connect().await.unwrap());
    let ask = |service: &str| HealthCheckRequest { service: service.into() };
    client.check(ask("")).await.unwrap();
    assert_eq!(client.check(ask("unknown")).await.unwrap_err().code(), Code::NotFound);
    for statuses in [r#"status="200",grpc_status="0""#, r#"status="404",grpc_status="5""#] {
        server
            .has_sample(&format!(
                r#"http_requests_total{{method="POST",route="/grpc.health.v1.Health/Check",{statuses}}} 1"#
            ))
            .await;
    }
}

#[tokio::test]
async fn closures_reach_the_layers() {
    let kit = kit(json!({ "http.gate.maxRequest": 0 }))
        .request_ids_with(|| "mine".into())
        .gate_refusals_with(|limit: Limit| Response::new(format!("{limit:?}")))
        .on_start("endless", std::future::pending());
    let response = Running::start(kit).await.get("/hello").await;
    assert_eq!(
        (response.headers()["x-request-id"].to_str().unwrap(), response.body().as_str()),
        ("mine", "MaxRequest")
    );
}
