//! The program's defaults and its command line.

use layer_contract::support::{Launch, json};
use serde_json::json;

use crate::{upstream::Upstream, *};

const DEMO: [(&str, &str); 3] = [("x-api-key", "key"), ("x-api-secret", "secret"), ("x-real-ip", "120.0.0.1")];

fn with_no_config() -> Launch {
    let mut launch = Launch::new(PROGRAM);
    launch.command.env_remove("APP_CONFIG_DIR");
    launch
}

#[tokio::test]
async fn the_bundled_config_runs_against_its_mock_from_any_folder() {
    let from_its_folder = Launch::new(PROGRAM).env("APP_CONFIG_DIR", concat!(env!("CARGO_MANIFEST_DIR"), "/config"));
    for launch in [with_no_config(), from_its_folder] {
        let gateway = launch.ready().await;
        let response = ask(&gateway, "/customers/test/123?q=x", &DEMO).await;
        let id = response.headers()["x-request-id"].to_str().unwrap();
        let expected = json!({
            "service": "customers", "method": "GET", "path": "/test/123", "query": "q=x", "client": "120.0.0.1", "identity": "key", "requestId": id,
        });
        assert!(json(&response) == expected && response.headers().contains_key("x-response-time"), "{response:?}");
        assert_eq!(status(&gateway, "/customers", &DEMO[..1]).await, 401);
        ask(&gateway, "/customers", &DEMO).await;
        assert_eq!(ask(&gateway, "/customers", &DEMO).await.headers()["cache-status"], "kit; hit");

        let ended = gateway.terminate().await;
        let events = ended.events();
        let line = events.iter().find(|event| event["reqId"] == id).unwrap();
        assert!(
            line["identity"] == "key"
                && line["clientIp"] == "120.0.0.1"
                && line["route"] == "/customers"
                && line["upstream"].is_string()
        );
        assert!(ended.code == Some(0) && events.iter().all(|event| event["level"] == "info"), "{ended:?}");
    }
}

#[tokio::test]
async fn the_demonstrations_key_opens_no_real_route() {
    let upstream = Upstream::start().await;
    let routes = json!([upstream.route("/real", json!({}))]).to_string();
    let gateway = with_no_config()
        .env("APP_GATEWAY__ROUTES", routes)
        .env("APP_HTTP__AUTH__API_KEYS__SHOP", "hunter2")
        .ready()
        .await;
    assert_eq!(status(&gateway, "/real", &DEMO).await, 401);
    assert_eq!(status(&gateway, "/real", &[("x-api-key", "shop"), ("x-api-secret", "hunter2")]).await, 200);
}

#[tokio::test]
async fn robots_and_security_headers_are_the_upstreams_unless_configured() {
    let upstream = Upstream::start().await;
    for (http, is_ours) in [(json!({}), false), (json!({ "robots": {}, "helmet": { "xFrameOptions": "DENY" } }), true)]
    {
        let gateway =
            gateway(&json!({ "http": http, "gateway": { "routes": [upstream.route("/", json!({}))] } })).ready().await;
        let response = gateway.get("/robots.txt").await;
        assert_eq!(
            (response.body().contains("Disallow"), response.headers().contains_key("x-frame-options")),
            (is_ours, is_ours)
        );
    }
}

#[tokio::test]
async fn the_command_line_checks_prints_and_probes() {
    let route = |more: Value| {
        let mut route = json!({ "prefix": "/a", "upstreams": ["http://a"] });
        route.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        json!({ "gateway": { "routes": [route] } })
    };
    let by_identity = json!({ "limit": 1, "key": "identity" });
    for (config, words) in [
        (route(json!({ "upstreams": ["a:80"] })), "`gateway.routes[0].upstreams` from"),
        (route(json!({ "stripPrefx": true })), "did you mean `stripPrefix`?"),
        (route(json!({ "auth": {} })), "`gateway.routes[0].auth.apiKeys`"),
        (route(json!({ "auth": true })), "nothing checks a caller"),
        (route(json!({ "rateLimit": { "disable": true } })), "`gateway.routes[0].rateLimit.disable`"),
        (route(json!({ "rateLimit": by_identity, "identityLimit": by_identity })), "keep one of them"),
        (json!({ "http": { "auth": { "apiKeys": { "shop": "" } } } }), "\"shop\" has an empty secret"),
        (json!({ "http": { "auth": { "require": ["x-api-key"] } } }), "allowUnchecked"),
        (json!({ "auth": { "apiKeys": {} } }), "belongs within `http`"),
        (json!({ "redis": { "url": "localhost:6379" } }), "write one such as"),
    ] {
        let ended = gateway(&config).args(&["--check-config"]).spawn().ended().await;
        assert!(ended.code == Some(2) && ended.stderr.contains(words), "{ended:?}");
    }

    let mut config = route(json!({ "auth": { "apiKeys": { "own": "hunter2" } } }));
    (config["http"], config["redis"]) =
        (json!({ "auth": { "apiKeys": { "shop": "config:secret.shop" } } }), json!({ "url": "redis://:hunter2@a" }));
    let ended = gateway(&config).file("secret.d/shop", "hunter2\n").args(&["--print-config"]).spawn().ended().await;
    assert!(
        ended.code == Some(0) && ended.stdout.contains("http.auth.apiKeys.shop") && !ended.stdout.contains("hunter2"),
        "{ended:?}"
    );

    let running = gateway(&json!({})).ready().await;
    let probe = gateway(&json!({})).args(&["--probe", "ready", "--set", &format!("port={}", running.addr.port())]);
    assert_eq!(probe.spawn().ended().await.code, Some(0));
    let ended = gateway(&json!({})).args(&["log-worker", "--out", "a.log"]).spawn().ended().await;
    assert!(ended.code == Some(2) && ended.stderr.contains("redis.url"));
}

#[tokio::test]
async fn flags_count_on_both_sides_of_the_command() {
    let before = ["--print-config", "--set", "redis.url=redis://127.0.0.1:1", "--set", "redis.prefix=first"];
    let after = ["log-worker", "--out", "a.log", "--set", "redis.prefix=last"];
    let ended = gateway(&json!({})).args(&before).args(&after).spawn().ended().await;
    assert!(ended.code == Some(0) && ended.stdout.contains("redis.prefix = \"last\""), "{ended:?}");
}

#[tokio::test]
async fn the_manuals_config_is_valid() {
    let page = include_str!("../../../../docs/gateway.md");
    let config = page.split_once("```json\n").and_then(|(_, rest)| rest.split_once("```")).unwrap().0;
    let launch = gateway(&serde_json::from_str(config).unwrap()).file("secret.d/shop", "hunter2");
    let ended = launch.args(&["--check-config"]).spawn().ended().await;
    assert_eq!((ended.code, ended.stderr.as_str()), (Some(0), ""));
}
