//! Which events a request leaves, and what is in them.

use std::{convert::Infallible, net::SocketAddr};

use axum::{Router, routing};
use futures_util::{FutureExt, StreamExt, stream};
use http::{Request, Response};
use layer_contract::{
    App,
    support::{Body, HttpService, Logs, call, get, request},
};
use layer_core::{Answer, BuiltinLayer, BuiltinRoute, Peer, RequestId, grpc};
use req_log::{LogLevel, RequestLogLayer, RequestLogOptions};
use serde_json::{Value, json};
use tower::{Layer, service_fn};

layer_contract::suite!(RequestLogLayer::new(RequestLogOptions::default().add_req(true)).unwrap());

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";

async fn logged(options: RequestLogOptions, request: Request<Body>) -> Logs {
    let logs = Logs::capture();
    call(RequestLogLayer::new(options).unwrap().layer(App::default()), request).await;
    logs
}

#[tokio::test]
async fn every_event_has_the_requests_fields_and_one_closes_it() {
    let logs = Logs::capture();
    let handler = async || {
        tracing::warn!("in the handler");
        Body::from_stream(stream::iter([Ok::<_, Infallible>("abc")]).inspect(|_| tracing::warn!("in the body")))
    };
    let traceparent = format!("00-{TRACE}-00f067aa0ba902b7-01");
    let headers = [("x-request-name", "checkout"), ("traceparent", &traceparent), ("authorization", "hunter2")];
    let mut request = request("GET", "/users/7?hunter2", &headers);
    request.extensions_mut().insert(RequestId::new("r-1").unwrap());
    request.extensions_mut().insert(Peer::from(SocketAddr::from(([10, 0, 0, 9], 1))));
    call(Router::new().route("/users/{id}", routing::get(handler)).layer(RequestLogLayer::default()), request).await;

    let mut events = logs.all();
    assert_eq!(events.iter().map(|event| &event["level"]).collect::<Vec<_>>(), ["DEBUG", "WARN", "WARN", "INFO"]);
    for event in &events {
        assert_eq!(
            event["span"],
            json!({ "name": "request", "reqId": "r-1", "reqName": "checkout", "traceId": TRACE })
        );
    }
    let closing = events[3].as_object_mut().unwrap();
    assert!(closing.remove("durationMs").unwrap().is_f64());
    closing.retain(|key, _| !["timestamp", "span", "spans", "level"].contains(&key.as_str()));
    assert_eq!(
        events[3],
        json!({
            "message": "request ended", "method": "GET", "path": "/users/7", "route": "/users/{id}", "status": 200,
            "bytes": 3, "clientIp": "10.0.0.9", "aborted": false, "target": "req_log",
        })
    );
}

#[tokio::test]
async fn an_invalid_traceparent_gives_no_trace_id() {
    let zeros = "0".repeat(32);
    for (traceparent, is_valid) in [
        (format!("01-{TRACE}-00f067aa0ba902b7-01-more"), true),
        (format!("00-{TRACE}-00f067aa0ba902b7-01-more"), false),
        (format!("ff-{TRACE}-00f067aa0ba902b7-01"), false),
        (format!("00-{zeros}-00f067aa0ba902b7-01"), false),
        (format!("00-{TRACE}-0000000000000000-01"), false),
        (format!("00-{}-00f067aa0ba902b7-01", TRACE.to_uppercase()), false),
        (format!("00-{TRACE}"), false),
    ] {
        let logs = logged(RequestLogOptions::default(), request("GET", "/", &[("traceparent", &traceparent)])).await;
        assert_eq!(logs.only("INFO")["span"].get("traceId").is_some(), is_valid, "{traceparent}");
    }
}

#[tokio::test]
async fn an_abandoned_request_is_logged_once_as_aborted() {
    let mut service = RequestLogLayer::default().layer(App::default());
    for path in ["/never", "/sse"] {
        let logs = Logs::capture();
        drop(service.start(get(path)).await.now_or_never());
        assert_eq!((&logs.only("INFO")["status"], &logs.only("INFO")["aborted"]), (&json!(499), &json!(true)));
    }
}

#[tokio::test]
async fn what_a_cancelled_handler_logs_as_it_drops_is_within_the_request() {
    struct Transaction;
    impl Drop for Transaction {
        fn drop(&mut self) {
            tracing::warn!("rolled back");
        }
    }
    let logs = Logs::capture();
    let app = Router::new().fallback(async || {
        let _open = Transaction;
        std::future::pending::<()>().await;
    });
    assert!(call(RequestLogLayer::default().layer(app), get("/")).now_or_never().is_none());
    tracing::error!("after it");
    assert_eq!((&logs.only("WARN")["span"]["name"], &logs.only("ERROR")["span"]), (&json!("request"), &json!(null)));
}

#[tokio::test]
async fn a_body_that_fails_logs_its_cause() {
    let logs = Logs::capture();
    let app = Router::new().fallback(async || Body::from_stream(stream::iter([Err::<&str, _>("disk gone")])));
    let response = tower::ServiceExt::oneshot(RequestLogLayer::default().layer(app), get("/")).await.unwrap();
    axum::body::to_bytes(Body::new(response.into_body()), 9).await.unwrap_err();
    assert_eq!((&logs.only("ERROR")["error"], &logs.only("INFO")["status"]), (&json!("disk gone"), &json!(500)));
}

#[tokio::test]
async fn a_grpc_call_shows_its_status() {
    let logs = Logs::capture();
    let app = service_fn(async |_| Ok::<_, Infallible>(grpc::trailers_only(5, "").map(Body::from)));
    call(RequestLogLayer::default().layer(app), request("POST", "/a.B/C", &[("content-type", "application/grpc")]))
        .await;
    assert_eq!((&logs.only("INFO")["grpcStatus"], &logs.only("INFO")["status"]), (&json!(5), &json!(404)));
}

#[tokio::test]
async fn a_probe_is_logged_at_debug_unless_it_fails() {
    for (status, closing_events) in [(200, 0), (503, 1)] {
        let answer =
            move |_: layer_core::Asked<'_>| Answer::Now(Response::builder().status(status).body("".into()).unwrap());
        let probe = BuiltinLayer::new([BuiltinRoute::new("path", "/ready", answer).unwrap().operational()]).unwrap();
        let logs = Logs::capture();
        call(RequestLogLayer::default().layer(probe.layer(App::default())), get("/ready")).await;
        assert_eq!((logs.at("INFO").len(), logs.all().len()), (closing_events, 2));
    }
}

#[tokio::test]
async fn add_req_adds_the_query_and_headers_redacted() {
    let key = "hunter2hunter2hunter2";
    let headers = [
        ("accept", "application/vnd.api+json"),
        ("authorization", "hunter2"),
        ("cookie", "a=hunter2"),
        ("x-api-key", "hunter2"),
        ("x-custom", key),
        ("x-other", "Bearer hunter2"),
        ("x-upstream", "https://me:hunter2@example.com"),
        ("referer", "https://example.com/a?hunter2"),
    ];
    let path = format!(
        "/?page=2&access_token=hunter2&Password=hunter2&user[pass]=hunter2&pw=hunter2&code=hunter2&%74oken=hunter2&x={key}&{key}&{key}==&next=/a%3Ft%3Dhunter2"
    );
    let logs = logged(RequestLogOptions::default().add_req(true), request("GET", &path, &headers)).await;
    let span = &logs.only("INFO")["span"];
    assert!(!Value::from(logs.all()).to_string().contains("hunter2"), "{span}");
    assert!(span["query"].as_str().unwrap().starts_with("page=2&access_token=***&"));
    let shown = span["headers"].as_str().unwrap();
    assert!(
        shown.starts_with("accept: application/vnd.api+json | authorization: *** | ")
            && shown.ends_with("https://example.com/a")
    );
}

#[tokio::test]
async fn the_options_change_the_closing_event() {
    let options = RequestLogOptions::default().level(LogLevel::Warn).use_dev(true).req_name_header("x-job");
    let closing = logged(options.clone(), request("GET", "/a?b", &[("x-job", &"j".repeat(200))])).await.only("WARN");
    let message = closing["message"].as_str().unwrap();
    assert!(
        message.starts_with("GET /a 200 ") && message.ends_with("ms 5B") && closing.get("path").is_none(),
        "{closing}"
    );
    assert_eq!(closing["span"]["reqName"], "j".repeat(128));
    assert!(logged(options.disable(true), get("/")).await.all().is_empty());
    assert_eq!(
        RequestLogLayer::new(RequestLogOptions::default().req_name_header("")).unwrap_err().setting(),
        "reqNameHeader"
    );
}

#[cfg(feature = "serde")]
#[test]
fn options_are_one_serde_struct() {
    layer_contract::options_are_one_serde_struct::<RequestLogOptions>(&[
        "disable",
        "level",
        "addReq",
        "useDev",
        "reqNameHeader",
    ]);
}
