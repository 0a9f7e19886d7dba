use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use axum::Router;
use kit::event_dispatch::{Schemas, handler};
use layer_contract::support::{Body, Client, Logs, json, request};
use serde_json::json;

use crate::harness::*;

#[test]
fn memory_is_the_default_only_in_development_and_test() {
    for (mode, settings, is_usable) in [
        ("development", json!({}), true),
        ("test", json!({}), true),
        ("production", json!({}), false),
        ("staging", json!({}), false),
        ("production", json!({ "events.broker": "memory" }), true),
        ("development", json!({ "events.broker": "redis" }), false),
    ] {
        let bus = kit_from(settings, |sources| sources.vars([("APP_ENV", mode)])).events();
        assert_eq!(
            bus.map(drop).map_err(|exit| exit.to_string().contains("set `redis.url`")),
            if is_usable { Ok(()) } else { Err(true) }
        );
    }
}

#[tokio::test]
async fn a_posted_event_carries_its_request_id_is_counted_and_is_handled_before_the_stop() {
    let (logs, handled) = (Logs::capture(), Arc::new(AtomicUsize::new(0)));
    let kit = kit(json!({ "events.broker": "memory", "http.auth.apiKeys.shop": "hunter2" }));
    let (bus, schemas) = (kit.events().unwrap(), Schemas::default().event("order", "create", json!(true)).unwrap());
    let (counted, stopping) = (handled.clone(), kit.shutdown_token());
    let slow = handler(async move |_| {
        stopping.cancelled().await;
        tracing::info!(count = counted.fetch_add(1, SeqCst), "in the handler");
        Ok(())
    });
    let app = Router::new().route_service("/events", bus.intake(schemas.clone()));
    let kit = kit.dispatch(schemas).consume(bus.consumer("mail", ["order"]).unwrap().concurrency(1), slow);
    let server = Running::serving(kit, app).await;

    let headers = [
        ("content-type", "application/json"),
        ("x-api-key", "shop"),
        ("x-api-secret", "hunter2"),
        ("x-request-id", "r-1"),
    ];
    for _ in 0..20 {
        let post = request("POST", "/events", &headers)
            .map(|_| Body::from(r#"{"name":"order","operation":"create","data":1}"#));
        assert_eq!(Client::once(server.addr, post).await.status(), 202);
    }
    for sample in ["events_published_total 20", "events_routed_total 20", "events_backlog{queue=\"dead\"} 0.0"] {
        server.has_sample(sample).await;
    }
    assert_eq!(json(&server.get("/health/events").await)["status"], "ok");

    server.handle.stop();
    assert_eq!((server.ended().await.code(), handled.load(SeqCst)), (0, 20));
    let line = logs.all().into_iter().find(|line| line["message"] == "in the handler").unwrap();
    assert_eq!([&line["span"]["reqId"], &line["span"]["from"]], ["r-1", "shop"]);
}

#[tokio::test]
async fn a_broker_that_is_away_degrades_the_service_and_leaves_it_ready() {
    let kit = kit(json!({ "redis.url": format!("redis://127.0.0.1:{}", layer_contract::support::spare_port()) }));
    let consumer = kit.events().unwrap().consumer("mail", ["order"]).unwrap();
    let server = Running::start(kit.consume(consumer, handler(async |_| Ok(())))).await;
    server.readiness_turns("ready").await;
    assert_eq!(json(&server.get("/health").await)["status"], "degraded");
    server.handle.stop();
    assert_eq!(server.ended().await.code(), 0);
}
