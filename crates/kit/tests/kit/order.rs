//! Each test is a reason for a layer's place.

use std::future::pending;

use http::{Request, Version};
use kit::Body;
use layer_contract::support::{Client, Logs, get, json, request, until};
use serde_json::{Value, json};
use tower::limit::ConcurrencyLimit;

use crate::harness::*;

#[tokio::test]
async fn every_reply_has_an_id_a_time_a_log_line_a_count_and_its_headers() {
    let kit = kit(json!({ "http.cors.origins": [SITE], "http.gate.maxRequest": 0, "server.maxBodyBytes": 1 }));
    let gate = kit.gate().clone();
    let server = Running::start(kit).await;
    server.readiness_turns("ready").await;
    let from_site = |method, path| request(method, path, &[("origin", SITE)]);
    let too_large = Request::post("/hello").header("origin", SITE).body(Body::from("12")).unwrap();
    let preflight = request("OPTIONS", "/hello", &[("origin", SITE), ("access-control-request-method", "PUT")]);
    for (request, route, status) in [
        (from_site("GET", "/hello"), "/hello", 200),
        (from_site("GET", "/nowhere"), "unmatched", 404),
        (from_site("GET", "/fail/1"), "/fail/{id}", 500),
        (from_site("GET", "/panic/1"), "/panic/{id}", 500),
        (from_site("GET", "/robots.txt"), "/robots.txt", 200),
        (from_site("GET", "/health"), "/health", 200),
        (too_large, "unmatched", 413),
        (preflight, "unmatched", 204),
        (from_site("PUT", "/hello"), "unmatched", 503),
    ] {
        let (method, _shut) = (request.method().clone(), (status == 503).then(|| gate.hold()));
        let logs = Logs::capture();
        let response = Client::once(server.addr, request).await;
        let headers = response.headers();
        assert_eq!(
            (response.status().as_u16(), &headers["access-control-allow-origin"]),
            (status, &SITE.parse().unwrap())
        );
        assert!(headers.contains_key("x-response-time") && headers.contains_key("x-frame-options"), "{response:?}");
        let closes_it = |event: &&Value| {
            event["message"] == "request ended" && event["span"]["reqId"] == headers["x-request-id"].to_str().unwrap()
        };
        assert_eq!(logs.all().iter().filter(closes_it).map(|event| &event["status"]).collect::<Vec<_>>(), [status]);
        if status >= 400 {
            assert_eq!(json(&response)["requestId"], headers["x-request-id"].to_str().unwrap());
            assert_eq!(headers["access-control-expose-headers"], "x-request-id");
        }
        server
            .has_sample(&format!(r#"http_requests_total{{method="{method}",route="{route}",status="{status}"}} 1"#))
            .await;
    }
}

#[tokio::test]
async fn a_panic_is_one_event_with_its_place_and_id_and_the_connection_lives_on() {
    let (logs, server) = (Logs::capture(), Running::start(kit(json!({}))).await);
    let mut client = Client::connect(server.addr, Version::HTTP_11).await;
    let response = layer_contract::support::read(client.send(get("/panic/1")).await).await;
    assert!(!response.body().contains("hunter2"));
    let event = logs.only("ERROR");
    assert_eq!(event["reqId"], json(&response)["requestId"]);
    assert!(event["error"].as_str().unwrap().contains("harness.rs:"), "{event}");
    assert_eq!(client.send(get("/hello")).await.status(), 200);
}

async fn assert_built_in_routes_answer(server: &Running) {
    for path in ["/ping", "/health", "/status", "/metrics", "/robots.txt"] {
        assert_eq!(server.get(path).await.status(), 200, "{path}");
    }
}

#[tokio::test]
async fn probes_do_not_wait_for_the_gate() {
    let server = Running::start(kit(json!({})).on_start("endless", pending())).await;
    assert_built_in_routes_answer(&server).await;
}

#[tokio::test]
async fn probes_do_not_wait_for_a_saturated_app_nor_use_up_a_limit() {
    let server = Running::serving(kit(json!({ "server.maxInFlight": 3 })), ConcurrencyLimit::new(router(), 1)).await;
    let addr = server.addr;
    let _stuck = [(); 3].map(|()| tokio::spawn(Client::get(addr, "/never")));
    server.has_sample("http_requests_in_flight 3").await;
    assert_eq!(json(&server.get("/hello").await)["code"], "overloaded");
    assert_built_in_routes_answer(&server).await;
}

#[tokio::test]
async fn probes_answer_when_active_requests_fill_every_connection() {
    let server = Running::start(kit(json!({ "server.maxConnections": 2 }))).await;
    let addr = server.addr;
    let _stuck = [(); 2].map(|()| tokio::spawn(Client::get(addr, "/never")));
    until(async || server.handle.connections().open == 2).await;
    assert_eq!(server.get("/hello").await.status(), 503);
    assert_built_in_routes_answer(&server).await;
}

#[tokio::test]
async fn metrics_and_status_look_like_any_unknown_path_from_behind_a_proxy() {
    let server = Running::start(kit(json!({ "http.status.access": "public" }))).await;
    let proxied = async |path| {
        Client::once(server.addr, request("GET", path, &[("x-forwarded-for", "10.0.0.1"), ("x-request-id", "1")])).await
    };
    assert_eq!(proxied("/metrics").await.body(), proxied("/nowhere").await.body());
    assert_eq!(proxied("/status").await.status(), 200);
}

#[tokio::test]
async fn an_admin_port_takes_the_operational_routes_and_opens_them() {
    let logs = Logs::capture();
    let server = Running::start(kit(json!({ "adminPort": 0 }))).await;
    let admin = server.handle.admin_addr().await.unwrap();
    for path in ["/ping", "/ready", "/health", "/status", "/metrics"] {
        assert_eq!(server.get(path).await.status(), 404);
        assert_eq!(Client::once(admin, request("GET", path, &[("x-forwarded-for", "10.0.0.1")])).await.status(), 200);
    }
    assert_eq!(
        (Client::get(admin, "/hello").await.status().as_u16(), server.get("/robots.txt").await.status().as_u16()),
        (404, 200)
    );
    let starting = &logs.at("INFO")[0];
    assert_eq!(
        (&starting["paths"], &starting["adminPaths"]),
        (&json!("/robots.txt"), &json!("/ping /ready /metrics /health /status"))
    );
}

#[tokio::test]
async fn the_log_and_the_app_see_the_client_behind_a_trusted_proxy() {
    let logs = Logs::capture();
    let kit = kit(json!({ "http.trustedProxies": ["127.0.0.1"], "http.clientIpHeader": "x-real-ip" }));
    let app = axum::Router::new().fallback(async |kit::ClientAddr(ip): kit::ClientAddr| ip.to_string());
    let server = Running::serving(kit, app).await;
    assert_eq!(Client::once(server.addr, request("GET", "/", &[("x-real-ip", "192.0.2.1")])).await.body(), "192.0.2.1");
    assert_eq!(logs.at("INFO").last().unwrap()["clientIp"], "192.0.2.1");
}

#[tokio::test]
async fn fixed_routes_and_the_app_can_be_304_with_their_cors_headers_and_probes_cannot() {
    let server = Running::start(kit(json!({ "http.cors.origins": [SITE] }))).await;
    for (path, status) in [("/hello", 304), ("/robots.txt", 304), ("/ping", 200), ("/metrics", 200), ("/nowhere", 404)]
    {
        let response =
            Client::once(server.addr, request("GET", path, &[("if-none-match", "*"), ("origin", SITE)])).await;
        assert_eq!(
            (response.status().as_u16(), response.headers().contains_key("etag")),
            (status, status == 304),
            "{path}"
        );
        assert_eq!([&response.headers()["access-control-allow-origin"], &response.headers()["vary"]], [SITE, "Origin"]);
    }
    server.has_sample("http_not_modified_total 2").await;
}

#[cfg(feature = "compression")]
#[tokio::test]
async fn compression_is_off_by_default_and_comes_after_the_envelope_and_the_tag() {
    let ask = async |server: &Running, path, header| {
        Client::once(server.addr, request("GET", path, &[("accept-encoding", "gzip"), header])).await
    };
    let plain = Running::start(kit(json!({ "http.root.data": "x".repeat(999) }))).await;
    let identity = ask(&plain, "/", ("accept", "*/*")).await;
    assert!(!identity.headers().contains_key("content-encoding"));

    for on in [json!(true), json!({ "disable": false })] {
        let server = Running::start(kit(json!({ "http.root.data": "x".repeat(999), "http.compression": on }))).await;
        for path in ["/", "/nowhere"] {
            assert_eq!(ask(&server, path, ("accept", "*/*")).await.headers()["content-encoding"], "gzip");
        }
        let cached = ask(&server, "/", ("if-none-match", identity.headers()["etag"].to_str().unwrap())).await;
        assert_eq!((cached.status().as_u16(), cached.headers()["vary"].as_bytes()), (304, &b"accept-encoding"[..]));
    }
}

#[cfg(feature = "brotli")]
#[tokio::test]
async fn compression_leaves_statuses_and_304s_alone_and_weakens_tags() {
    let app = axum::Router::new().fallback(async || ([("etag", "\"v1\"")], "x".repeat(999)));
    let server = Running::serving(kit(json!({ "http.compression": true })), app).await;
    let mut client = Client::connect(server.addr, Version::HTTP_2).await;
    for (headers, expected) in [
        (&[("accept-encoding", "gzip, br")][..], (200, Some("br"), "W/\"v1\"")),
        (&[("accept-encoding", "br"), ("if-none-match", "W/\"v1\"")], (304, None, "\"v1\"")),
        (&[("accept-encoding", "identity;q=0, gzip;q=0")], (200, None, "\"v1\"")),
    ] {
        let response = layer_contract::support::read(client.send(request("GET", "/", headers)).await).await;
        let header = |name| response.headers().get(name).map(|value| value.to_str().unwrap());
        assert_eq!((response.status().as_u16(), header("content-encoding"), header("etag").unwrap()), expected);
        assert_eq!(header("vary"), Some("accept-encoding"));
    }
}

#[tokio::test]
async fn values_are_built_only_for_requests_that_reach_the_app() {
    use std::sync::{
        Arc,
        atomic::{AtomicU8, Ordering::Relaxed},
    };

    let kit = kit(json!({})).shared(Arc::new(AtomicU8::new(0))).per_request(|head, id| {
        format!("{} {}", head.extensions.get::<Arc<AtomicU8>>().unwrap().fetch_add(1, Relaxed), id.unwrap())
    });
    let server = Running::serving(
        kit,
        axum::Router::new().fallback(async |axum::Extension(value): axum::Extension<String>| value),
    )
    .await;
    assert_built_in_routes_answer(&server).await;
    assert_eq!(Client::once(server.addr, request("GET", "/", &[("x-request-id", "r-1")])).await.body(), "0 r-1");
}
