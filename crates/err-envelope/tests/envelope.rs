//! Each kind of failure, and what the client and the log get to see of it.

use std::{
    convert::Infallible,
    future::{Ready, ready},
    io,
    task::{Context, Poll},
};

use axum::{
    Json, Router,
    response::IntoResponse,
    routing::{get as route_get, post},
};
use err_envelope::{ErrorFormat, ErrorLayer, ErrorOptions, Final, HttpError};
use futures_util::stream;
use http::{HeaderValue, Request, Response, StatusCode, header};
use layer_contract::{
    assert_trailers_only,
    support::{Body, GrpcCode, HttpService, Logs, call, get, json, request},
};
use layer_core::{ErrorCode, Refusal, RequestId};
use serde_json::{Value, json};
use tower::{Layer, Service, service_fn};

layer_contract::suite!(ErrorLayer::default());

fn layer(options: ErrorOptions) -> ErrorLayer {
    ErrorLayer::new(options).unwrap()
}

fn with_id(mut request: Request<Body>) -> Request<Body> {
    request.extensions_mut().insert(RequestId::new("r-1").unwrap());
    request
}

/// What the client gets when a router's handler returns `make()`.
async fn answer_to<R: IntoResponse + 'static>(
    request: Request<Body>,
    options: ErrorOptions,
    make: fn() -> R,
) -> Response<String> {
    let router = Router::new().route("/", axum::routing::any(move || async move { make() }));
    call(layer(options).layer(router), with_id(request)).await
}

async fn answer<R: IntoResponse + 'static>(make: fn() -> R) -> Response<String> {
    answer_to(get("/"), ErrorOptions::default(), make).await
}

fn on_fire() -> HttpError {
    HttpError::internal("On fire").data(json!({ "room": 4 })).source(io::Error::other("hunter2"))
}

fn hidden_500() -> Value {
    let reason = "Internal Server Error";
    json!({ "error": reason, "message": reason, "data": null, "status": 500, "statusCode": 500, "requestId": "r-1" })
}

#[tokio::test]
async fn an_http_error_is_the_envelope() {
    let logs = Logs::capture();
    let response = answer(|| {
        let error = HttpError::not_found("No \"such\" user").data(json!({ "id": 0 })).code("no_user");
        error.header("x-why", HeaderValue::from_static("gone")).source("hunter2")
    })
    .await;
    assert_eq!(
        response.body(),
        r#"{"error":"Not Found","message":"No \"such\" user","data":{"id":0},"status":404,"statusCode":404,"requestId":"r-1","code":"no_user"}"#
    );
    assert_eq!(response.headers()["content-type"], "application/json");
    assert_eq!(response.headers()["x-why"], "gone");
    assert_eq!(response.extensions().get(), Some(&ErrorCode("no_user".into())));
    assert!(logs.at("ERROR").is_empty());
}

#[tokio::test]
async fn a_question_mark_gives_a_hidden_and_logged_500() {
    let logs = Logs::capture();
    let response = answer(|| -> Result<(), HttpError> { Ok(Err(io::Error::other("hunter2"))?) }).await;
    assert_eq!(json(&response), hidden_500());
    let event = logs.only("ERROR");
    assert_eq!((&event["error"], &event["reqId"]), (&json!("hunter2"), &json!("r-1")));
}

#[tokio::test]
async fn a_5xx_is_logged_and_sent_only_when_exposed_or_public() {
    let logs = Logs::capture();
    assert_eq!(json(&answer(on_fire).await), hidden_500());
    assert_eq!(logs.only("ERROR")["error"], "On fire: hunter2");
    assert_eq!(logs.only("ERROR")["data"], r#"{"room":4}"#);

    let exposed = || ErrorOptions::default().is_server_error_exposed(true);
    for response in [answer(|| on_fire().public()).await, answer_to(get("/"), exposed(), on_fire).await] {
        assert_eq!((&json(&response)["message"], &json(&response)["data"]), (&json!("On fire"), &json!({ "room": 4 })));
        assert!(!response.body().contains("hunter2"));
    }
    assert_eq!(json(&answer_to(get("/"), exposed(), || HttpError::from("disk full")).await)["message"], "disk full");
}

#[tokio::test]
async fn without_the_layer_an_http_error_is_still_a_safe_envelope() {
    let response = call(Router::new().fallback(|| async { on_fire() }), get("/")).await;
    assert_eq!(json(&response)["message"], "Internal Server Error");
    assert_eq!(HttpError::new(StatusCode::OK, "fine").status(), 500);
}

#[tokio::test]
async fn the_routers_rejections_are_wrapped() {
    let router = Router::new().route("/echo", post(|Json(value): Json<Value>| async { Json(value) }));
    let app = ErrorLayer::default().layer(router);

    assert_eq!(json(&call(app.clone(), get("/nowhere")).await)["message"], "Not Found");
    let wrong_method = call(app.clone(), get("/echo")).await;
    assert_eq!(
        (json(&wrong_method)["status"].as_u64(), &wrong_method.headers()["allow"]),
        (Some(405), &"POST".parse().unwrap())
    );
    let broken = call(app, request("POST", "/echo", &[("content-type", "application/json")])).await;
    assert!(json(&broken)["message"].as_str().unwrap().starts_with("Failed to parse the request body"));
}

#[tokio::test]
async fn wrapping_keeps_the_headers_that_are_not_about_the_body() {
    let response = answer(|| {
        let kept = [("www-authenticate", "Bearer"), ("retry-after", "3"), ("set-cookie", "a=1")];
        (StatusCode::UNAUTHORIZED, kept, [("etag", "\"1\""), ("content-encoding", "gzip")], "\u{1f}not text")
    })
    .await;
    let mut names: Vec<_> = response.headers().keys().map(|name| name.as_str()).collect();
    names.sort_unstable();
    assert_eq!(names, ["content-type", "retry-after", "set-cookie", "www-authenticate"]);
    assert_eq!(json(&response)["message"], "Unauthorized", "an encoded body is never read");
}

#[tokio::test]
async fn only_8_kib_of_an_endless_text_are_read() {
    let response = answer(|| {
        let endless = Body::from_stream(stream::repeat(Ok::<_, Infallible>("abc")));
        (StatusCode::BAD_REQUEST, [("content-type", "Text/Plain")], endless)
    })
    .await;
    assert_eq!(json(&response)["message"].as_str().unwrap().len(), 8192);
}

#[tokio::test]
async fn the_text_of_a_5xx_is_logged_and_not_sent() {
    let logs = Logs::capture();
    assert_eq!(json(&answer(|| (StatusCode::INTERNAL_SERVER_ERROR, "hunter2")).await), hidden_500());
    assert_eq!(logs.only("ERROR")["error"], "hunter2");

    let stalled = || Body::from_stream(stream::pending::<io::Result<&str>>());
    let app =
        Router::new().fallback(async move || (StatusCode::BAD_GATEWAY, [("content-type", "text/plain")], stalled()));
    assert_eq!(json(&call(ErrorLayer::default().layer(app), get("/")).await)["message"], "Bad Gateway");
}

#[tokio::test]
async fn other_bodies_and_final_replies_are_untouched() {
    let logs = Logs::capture();
    assert_eq!(answer(|| (StatusCode::BAD_REQUEST, Json(7))).await.body(), "7");
    assert_eq!(answer(|| (StatusCode::GONE, [("content-type", "application/problem+json")], "{}")).await.body(), "{}");
    assert_eq!(answer(|| (StatusCode::BAD_GATEWAY, axum::Extension(Final), "upstream's")).await.body(), "upstream's");
    assert!(logs.at("ERROR").is_empty());
    assert_eq!(answer(|| (StatusCode::BAD_GATEWAY, axum::response::Html("<p>"))).await.body(), "<p>");
    assert_eq!(logs.only("ERROR")["status"], 502);
}

#[tokio::test]
async fn head_gets_the_headers_of_get_and_no_body() {
    let head = || request("HEAD", "/", &[]);
    let missing = || HttpError::not_found("No such user");
    let response = answer_to(head(), ErrorOptions::default(), missing).await;
    assert_eq!(response.headers()["content-length"], answer(missing).await.body().len().to_string());
    assert_eq!(response.body(), "");

    let text = answer_to(head(), ErrorOptions::default(), || (StatusCode::BAD_REQUEST, "why")).await;
    assert_eq!(text.headers()["content-type"], "application/json");
    assert!(!text.headers().contains_key("content-length"));

    let html =
        answer_to(head(), ErrorOptions::default(), || (StatusCode::NOT_FOUND, axum::response::Html("<p>"))).await;
    assert_eq!(html.headers()["content-type"], "text/html; charset=utf-8");
}

#[derive(Clone)]
struct NeverReady;

impl Service<Request<Body>> for NeverReady {
    type Response = Response<Body>;
    type Error = io::Error;
    type Future = Ready<io::Result<Response<Body>>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Err(io::Error::other("hunter2")))
    }

    fn call(&mut self, _: Request<Body>) -> Self::Future {
        unreachable!("called although it was not ready")
    }
}

async fn logged_cause_of_500(mut app: impl HttpService) -> String {
    let logs = Logs::capture();
    let response = layer_contract::support::read(app.respond(with_id(get("/"))).await).await;
    assert_eq!(json(&response), hidden_500());
    assert_eq!(logs.only("ERROR")["reqId"], "r-1");
    logs.only("ERROR")["error"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn service_errors_and_panics_are_one_500_and_one_event() {
    err_envelope::install_panic_hook();
    type Reply = io::Result<Response<Body>>;
    let layer = ErrorLayer::default();

    let failing = service_fn(|_| ready(Reply::Err(io::Error::other("hunter2"))));
    assert_eq!(logged_cause_of_500(layer.layer(failing)).await, "hunter2");
    assert_eq!(logged_cause_of_500(layer.layer(NeverReady)).await, "hunter2");

    let in_call = logged_cause_of_500(layer.layer(service_fn(|_| -> Ready<Reply> { panic!("hunter2") }))).await;
    let in_future = logged_cause_of_500(layer.layer(service_fn(async |_| -> Reply { panic!("hunter{}", 2) }))).await;
    for cause in [in_call, in_future] {
        assert!(cause.contains("envelope.rs:") && cause.ends_with(": hunter2"), "{cause}");
    }
}

#[tokio::test]
async fn a_refusal_is_public_and_not_logged() {
    let logs = Logs::capture();
    let shut = || Refusal::new("gate", StatusCode::SERVICE_UNAVAILABLE, "shut", "Not yet").reply(false).map(Body::from);
    let body = json(&answer(shut).await);
    assert_eq!((&body["message"], &body["code"]), (&json!("Not yet"), &json!("shut")));
    assert!(logs.at("ERROR").is_empty());
}

#[tokio::test]
async fn the_problem_format_is_rfc_9457() {
    let options = ErrorOptions::default().format(ErrorFormat::Problem);
    let response = answer_to(get("/"), options, || HttpError::bad_request("Too young").code("age")).await;
    assert_eq!(response.headers()[header::CONTENT_TYPE], "application/problem+json");
    assert_eq!(
        response.body(),
        r#"{"type":"about:blank","title":"Bad Request","status":400,"detail":"Too young","requestId":"r-1","code":"age"}"#
    );
}

#[tokio::test]
async fn logging_and_the_envelope_turn_off_separately() {
    let logs = Logs::capture();
    let text = || (StatusCode::INTERNAL_SERVER_ERROR, "as it was");
    assert_eq!(json(&answer_to(get("/"), ErrorOptions::default().is_logged(false), text).await), hidden_500());
    assert!(logs.at("ERROR").is_empty());

    let disabled = || ErrorOptions::default().disable(true);
    assert_eq!(answer_to(get("/"), disabled(), text).await.body(), "as it was");
    let panicked = answer_to(get("/"), disabled(), || -> String { panic!("hunter2") }).await;
    assert_eq!((panicked.status().as_u16(), panicked.body().as_str()), (500, ""));
    assert_eq!(logs.at("ERROR").len(), 2);
}

#[tokio::test]
async fn a_grpc_call_gets_a_grpc_status() {
    let router = Router::new()
        .route("/panic", post(async || -> String { panic!("hunter2") }))
        .route("/missing", post(async || HttpError::not_found("No such user")))
        .route("/get", route_get(async || ""));
    let mut app = ErrorLayer::default().layer(router);
    for (path, code, message) in [
        ("/panic", GrpcCode::Internal, "Internal Server Error"),
        ("/missing", GrpcCode::NotFound, "No such user"),
        ("/unrouted", GrpcCode::Unimplemented, "Not Found"),
        ("/get", GrpcCode::Unimplemented, "Method Not Allowed"),
    ] {
        let response = app.respond(request("POST", path, &[("content-type", "application/grpc")])).await;
        assert_trailers_only(&response, code);
        assert_eq!(response.headers()["grpc-message"], message);
    }
}

#[cfg(feature = "serde")]
#[test]
fn options_are_one_serde_struct() {
    layer_contract::options_are_one_serde_struct::<ErrorOptions>(&[
        "disable",
        "isLogged",
        "isServerErrorExposed",
        "format",
    ]);
}
