use std::{fmt::Debug, pin::pin};

use axum::body::Body as AxumBody;
use futures_util::FutureExt;
use http::{HeaderValue, Request, Response, header};
use http_body::Body;
use http_body_util::BodyExt;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tower::{Layer, Service, ServiceExt, limit::ConcurrencyLimit};

use crate::{
    App, AppError, BufferedApp,
    support::{HttpService, call, get, read},
};

/// The layer keeps the inner error type, and can be cloned and shared.
pub async fn keeps_types<S>(service: S)
where
    S: HttpService + Service<Request<AxumBody>, Error = AppError> + Clone + Send + Sync + 'static,
{
    assert_eq!(call(service, get("/hello")).await.body(), "hello");
}

/// `ConcurrencyLimit` panics when an instance that was not readied is called.
pub async fn calls_the_readied_concurrency_limit<L>(layer: L)
where
    L: Layer<ConcurrencyLimit<App>, Service: HttpService>,
{
    calls_in_a_row(layer.layer(ConcurrencyLimit::new(App::default(), 1))).await;
}

/// `Buffer` panics when an instance that was not readied is called.
pub async fn calls_the_readied_buffer<L: Layer<BufferedApp, Service: HttpService>>(layer: L) {
    calls_in_a_row(layer.layer(BufferedApp::spawn())).await;
}

async fn calls_in_a_row(mut service: impl HttpService) {
    for _ in 0..3 {
        assert_eq!(read(service.respond(get("/hello")).await).await.body(), "hello");
    }
}

/// `size_hint` and `is_end_stream` are the inner body's.
pub async fn passes_body_hints_through<L: Layer<App, Service: HttpService>>(layer: L) {
    let mut service = layer.layer(App::default());
    for (path, expected) in [("/hello", (Some(5), false)), ("/empty", (Some(0), true)), ("/sse", (None, false))] {
        let body = service.respond(get(path)).await.into_body();
        assert_eq!((body.size_hint().exact(), body.is_end_stream()), expected, "{path}");
    }
}

/// No inner future, body or task outlives a dropped future or body.
pub async fn leaks_nothing_when_dropped<L: Layer<App, Service: HttpService>>(layer: L) {
    let app = App::default();
    let mut service = layer.layer(app.clone());
    let runtime = tokio::runtime::Handle::current().metrics();
    let census = || (app.alive(), runtime.num_alive_tasks());
    let before = census();
    drop_at_each_point(&mut service, |point| assert_eq!(census(), before, "after dropping {point}")).await;
}

/// `count` is the layer's number of open requests. Services made from one layer share it, and it
/// returns to zero wherever a request is dropped.
pub async fn counts_across_services_and_leaks_nothing<L>(layer: L, count: impl Fn() -> usize)
where
    L: Layer<App, Service: HttpService>,
{
    let (mut first, mut second) = (layer.layer(App::default()), layer.layer(App::default()));
    let streams = (first.respond(get("/sse")).await, second.respond(get("/sse")).await);
    assert_eq!(count(), 2);
    drop(streams);
    drop_at_each_point(&mut first, |point| assert_eq!(count(), 0, "after dropping {point}")).await;
}

async fn drop_at_each_point(service: &mut impl HttpService, check: impl Fn(&str)) {
    drop(service.start(get("/never")).await);
    check("a future that was never polled");

    assert!(service.start(get("/never")).await.now_or_never().is_none());
    check("a waiting future");

    drop(service.respond(get("/sse")).await);
    check("a body that was never polled");

    pin!(service.respond(get("/sse")).await.into_body()).frame().await.unwrap().unwrap();
    check("a body in mid-stream");

    read(service.respond(get("/hello")).await).await;
    check("a finished body");
}

/// Whatever a client can send gets an answer, not a panic.
pub async fn survives_odd_requests<L: Layer<App, Service: HttpService>>(layer: L) {
    const NAMES: [&str; 15] = [
        "accept",
        "access-control-request-headers",
        "access-control-request-method",
        "content-length",
        "content-type",
        "cookie",
        "forwarded",
        "host",
        "if-modified-since",
        "if-none-match",
        "origin",
        "traceparent",
        "x-forwarded-for",
        "x-request-id",
        "x-request-name",
    ];
    let long = "a".repeat(60_000);
    let values: [&[u8]; 8] = [b"", b",;=\"", b"\xff\xfe", b"://:", b"https://[", b"*/*;q=NaN", b"-1", long.as_bytes()];
    let targets = ["/", "//", "*", "/%ff/..?%", "/é", "example.com:443", "http://example.com"];

    let mut service = layer.layer(App::default());
    for (method, target) in ["GET", "HEAD", "OPTIONS", "PURGE"].into_iter().flat_map(|m| targets.map(|t| (m, t))) {
        for value in values {
            let mut request = Request::builder().method(method).uri(target);
            for name in NAMES.into_iter().chain(NAMES) {
                request = request.header(name, HeaderValue::from_bytes(value).unwrap());
            }
            let response = read(service.respond(request.body(AxumBody::empty()).unwrap()).await).await;
            assert!(!response.status().is_server_error(), "{method} {target} gave {response:?}");
        }
    }
}

/// After the layer has answered `request` by itself, the only permit inside it is free again.
pub async fn early_reply_frees_the_permit<L>(layer: L, request: Request<AxumBody>)
where
    L: Layer<ConcurrencyLimit<App>, Service: HttpService>,
{
    let mut limit = ConcurrencyLimit::new(App::default(), 1);
    let mut service = layer.layer(limit.clone());
    assert_ne!(read(service.respond(request).await).await.body(), "hello", "the request went inward");
    let permit = ServiceExt::<Request<AxumBody>>::ready(&mut limit).now_or_never();
    assert!(permit.is_some(), "the inner service still holds the permit");
}

/// The layer refuses `request`, sent as a gRPC call, with a trailers-only reply of status `code`.
pub async fn refuses_grpc_with<L>(layer: L, mut request: Request<AxumBody>, code: tonic::Code)
where
    L: Layer<App, Service: HttpService>,
{
    *request.method_mut() = http::Method::POST;
    request.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/grpc+proto"));
    assert_trailers_only(&layer.layer(App::default()).respond(request).await, code);
}

/// `response` is a trailers-only gRPC reply of status `code`.
pub fn assert_trailers_only(response: &Response<impl Body>, code: tonic::Code) {
    assert_eq!(response.status(), 200);
    assert_eq!(response.headers()[header::CONTENT_TYPE], "application/grpc");
    assert_eq!(tonic::Status::from_header_map(response.headers()).expect("no grpc-status").code(), code);
    assert!(response.body().is_end_stream());
}

/// `O` has exactly these camelCase `keys`, fills in its defaults, and refuses unknown keys.
pub fn options_are_one_serde_struct<O>(keys: &[&str])
where
    O: Serialize + DeserializeOwned + Default + PartialEq + Debug,
{
    let written = serde_json::to_value(O::default()).unwrap();
    let mut found: Vec<_> = written.as_object().unwrap().keys().collect();
    let mut expected = keys.to_vec();
    found.sort();
    expected.sort_unstable();
    assert_eq!(found, expected);

    let parse = |value: Value| serde_json::from_value::<O>(value);
    assert_eq!(parse(json!({})).unwrap(), O::default());
    assert_eq!(parse(written).unwrap(), O::default());
    assert!(parse(json!({ "noSuchKey": 1 })).unwrap_err().to_string().contains("noSuchKey"));
}
