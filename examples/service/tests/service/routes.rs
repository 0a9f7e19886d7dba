use http::Request;
use layer_contract::support::{Body, Client, json, until};
use serde_json::json;

use crate::service;

#[tokio::test]
async fn the_routes_answer_as_documented() {
    let service = service().ready().await;
    assert_eq!(service.get("/hello").await.body(), r#"{"hello":"world"}"#);
    assert_eq!(json(&service.get("/users/7").await)["id"], 7);
    let missing = json(&service.get("/users/0").await);
    assert_eq!((&missing["status"], &missing["data"]), (&json!(404), &json!({ "id": 0 })));
    assert!(service.get("/metrics").await.body().contains(r#"app_user_lookups_total{result="found"} 1"#));
    assert_eq!(json(&service.get("/slow?ms=1").await)["ms"], 1);
    let in_german = layer_contract::support::request("GET", "/whoami", &[("accept-language", "de,en;q=0.5")]);
    assert_eq!(
        json(&Client::once(service.addr, in_german).await),
        json!({ "ip": "127.0.0.1", "language": "de", "hasToken": false })
    );

    let echo = |text: &'static str| {
        Request::post("/echo").header("content-type", "application/json").body(Body::from(text)).unwrap()
    };
    assert_eq!(Client::once(service.addr, echo("[\"é\"]")).await.body(), "[\"é\"]");
    assert_eq!(json(&Client::once(service.addr, echo("[")).await)["error"], "Bad Request");
    service.prints(&format!("try http://localhost:{}/hello", service.addr.port())).await;
}

#[tokio::test]
async fn the_cause_of_a_500_is_logged_once_and_never_sent() {
    let service = service().ready().await;
    for path in ["/fail", "/panic"] {
        let response = service.get(path).await;
        assert!(response.status() == 500 && !response.body().contains("hunter2"), "{response:?}");
    }
    let ended = service.terminate().await;
    assert_eq!((ended.stdout.matches("hunter2").count(), ended.stderr.as_str()), (2, ""));
}

#[tokio::test]
async fn a_failing_check_unreadies_the_service_and_leaves_it_alive() {
    let service = service().env("APP_DEMO__DB_DOWN_FILE", ".down").ready().await;
    std::fs::write(service.path(".down"), "").unwrap();
    until(async || service.get("/ready").await.status() == 503).await;
    assert_eq!(
        (service.get("/health/db").await.status().as_u16(), service.get("/ping").await.status().as_u16()),
        (503, 200)
    );
    std::fs::remove_file(service.path(".down")).unwrap();
    until(async || service.get("/ready").await.status() == 200).await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
#[ignore = "needs a release build, which `cargo xtask ci` makes"]
async fn the_idle_release_build_takes_under_10_mb() {
    // Most of it is mapped code, and how much gets mapped varies with each start's random addresses.
    let mut sizes = Vec::new();
    for _ in 0..5 {
        let service = layer_contract::support::Launch::new(std::env::var_os("RELEASE_SERVICE").unwrap()).ready().await;
        for path in ["/hello", "/metrics"] {
            assert_eq!(service.get(path).await.status(), 200);
        }
        sizes.push(service.resident_kb());
    }
    sizes.sort_unstable();
    assert!(sizes[2] * 1024 < 10_000_000, "{sizes:?} kB");
}

#[tokio::test]
async fn the_docs_exist_in_development_only() {
    let production = service().env("APP_ENV", "production").ready().await;
    let development = service().env("APP_ENV", "development").ready().await;
    for path in ["/openapi.json", "/docs", "/docs/page.css", "/docs/page.js", "/docs/try-it.js"] {
        assert_eq!([production.get(path).await.status(), development.get(path).await.status()], [404, 200], "{path}");
    }
    let document = json(&development.get("/openapi.json").await);
    assert_eq!(
        [&document["info"]["title"], &document["paths"]["/users/{id}"]["get"]["summary"]],
        ["service", "Find a user"]
    );
    assert_eq!(document["components"]["schemas"]["Demo"]["properties"].as_object().unwrap().len(), 3);
}
