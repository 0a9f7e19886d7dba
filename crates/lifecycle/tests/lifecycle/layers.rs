//! The two layers, with no server.

use std::{convert::Infallible, time::Duration};

use axum::body::Body;
use futures_util::{FutureExt, StreamExt, stream};
use http::{Request, Response, Version};
use http_body_util::BodyExt;
use layer_contract::{
    App, assert_trailers_only,
    support::{GrpcCode, HttpService, call, get},
};
use lifecycle::{Drain, LimitedBody, LimitsLayer, ServerOptions};
use tokio::time::{Instant, sleep};
use tower::{Layer, service_fn};

fn limits(options: ServerOptions) -> LimitsLayer {
    LimitsLayer::new(options).unwrap()
}

mod drain_layer {
    layer_contract::suite!(lifecycle::Drain::default().layer());
}

mod limits_layer {
    use super::*;

    layer_contract::suite!(limits(ServerOptions::default().max_in_flight(9).request_timeout(Duration::from_secs(60))));
}

#[tokio::test]
async fn a_drain_asks_http1_to_close_and_waits_for_bodies() {
    let drain = Drain::default();
    layer_contract::counts_across_services_and_leaks_nothing(drain.layer(), || drain.in_flight()).await;
    let mut service = drain.layer().layer(App::default());
    let stream = service.respond(get("/sse")).await;
    assert!(!stream.headers().contains_key("connection") && drain.started().now_or_never().is_none());

    drain.start();
    assert_eq!(service.respond(get("/")).await.headers()["connection"], "close");
    let http2 = Request::get("/").version(Version::HTTP_2).body(Body::empty()).unwrap();
    assert!(!service.respond(http2).await.headers().contains_key("connection"));
    let upgrade = Request::get("/ws").header("sec-websocket-key", "a").body(Body::empty()).unwrap();
    assert_eq!(service.respond(upgrade).await.headers()["connection"], "upgrade");

    let mut finished = Box::pin(drain.finished());
    assert!(finished.as_mut().now_or_never().is_none());
    drop(stream);
    assert!(finished.now_or_never().is_some());
}

#[tokio::test]
async fn requests_past_max_in_flight_are_shed() {
    let layer = limits(ServerOptions::default().max_in_flight(2));
    layer_contract::counts_across_services_and_leaks_nothing(layer.clone(), || layer.in_flight()).await;

    let mut service = layer.layer(App::default());
    let _open = (service.respond(get("/sse")).await, service.start(get("/never")).await);
    let shed = service.respond(get("/")).await;
    assert_eq!((shed.status().as_u16(), shed.headers()["retry-after"].as_bytes()), (503, &b"1"[..]));
    layer_contract::early_reply_frees_the_permit(layer.clone(), get("/")).await;
    layer_contract::refuses_grpc_with(layer, get("/"), GrpcCode::Unavailable).await;
}

#[tokio::test(start_paused = true)]
async fn the_request_timeout_runs_until_the_head() {
    let layer = limits(ServerOptions::default().request_timeout(Duration::from_secs(3)));
    let started = Instant::now();
    assert_eq!(call(layer.layer(App::default()), get("/never")).await.status(), 504);
    assert_eq!(started.elapsed(), Duration::from_secs(3));
    layer_contract::refuses_grpc_with(layer, get("/never"), GrpcCode::DeadlineExceeded).await;
}

/// Reads the body, and answers 200 whatever comes of that.
fn careless(layer: &LimitsLayer) -> impl HttpService + use<> {
    layer.layer(service_fn(async |request: Request<LimitedBody<Body>>| {
        let _ = request.into_body().collect().await;
        Ok::<_, Infallible>(Response::new(String::new()))
    }))
}

/// `count` bytes, each after `gap` seconds.
fn trickle(path: &str, count: usize, gap: u64) -> Request<Body> {
    let bytes = stream::repeat(())
        .take(count)
        .then(move |()| sleep(Duration::from_secs(gap)).map(|()| Ok::<_, Infallible>("x")));
    Request::post(path)
        .header("content-type", "text/event-stream")
        .header("upgrade", "websocket")
        .body(Body::from_stream(bytes))
        .unwrap()
}

#[tokio::test(start_paused = true)]
async fn bodies_are_bounded_except_on_streaming_paths() {
    let layer = limits(ServerOptions::default().max_body_bytes(5).streaming_paths(["/feed"]));
    for (path, count, gap, status) in [
        ("/", 5, 29, 200),
        ("/", 6, 0, 413),
        ("/", 1, 31, 408),
        ("/feed", 6, 31, 200),
        ("/feed/1", 6, 31, 200),
        ("/feedback", 6, 0, 413),
    ] {
        assert_eq!(call(careless(&layer), trickle(path, count, gap)).await.status(), status, "{path} {count} {gap}");
    }
    let declared = || Request::post("/").body(Body::from("123456")).unwrap();
    layer_contract::early_reply_frees_the_permit(layer.clone(), declared()).await;
    layer_contract::refuses_grpc_with(layer, declared(), GrpcCode::ResourceExhausted).await;
}

#[tokio::test(start_paused = true)]
async fn tonics_routes_earn_the_exemption_and_a_content_type_does_not() {
    let grpc_call = || {
        let mut request = trickle("/shop.Cart/Fill", 1, 7200);
        request.headers_mut().insert("content-type", "application/grpc".parse().unwrap());
        request
    };
    let for_tonic = limits(ServerOptions::default()).for_app::<tonic::body::Body>();
    assert!(call(careless(&for_tonic), grpc_call()).await.headers().is_empty());
    let for_axum = limits(ServerOptions::default()).for_app::<Body>();
    assert_trailers_only(&careless(&for_axum).respond(grpc_call()).await, GrpcCode::DeadlineExceeded);
}
