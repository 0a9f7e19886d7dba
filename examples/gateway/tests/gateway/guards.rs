//! Limits, auth and the cache, per route and in their order.

use layer_contract::support::{Body, json};
use serde_json::json;

use crate::{upstream::Upstream, *};

const SHOP: [(&str, &str); 2] = [("x-api-key", "shop"), ("x-api-secret", "hunter2")];
const BANK: [(&str, &str); 2] = [("x-api-key", "bank"), ("x-api-secret", "swordfish")];

fn auth() -> Value {
    json!({ "require": ["x-api-key", "x-api-secret"], "apiKeys": { "shop": "hunter2", "bank": "swordfish" } })
}

#[tokio::test]
async fn a_routes_section_replaces_the_general_one_and_only_false_turns_it_off() {
    let upstream = Upstream::start().await;
    let routes = [
        upstream.route("/general", json!({})),
        upstream.route("/null", json!({ "auth": null, "rateLimit": null })),
        upstream.route("/open", json!({ "auth": false, "rateLimit": false, "maxBodyBytes": "1KiB" })),
        upstream.route("/own", json!({ "auth": { "apiKeys": { "bank": "swordfish" }, "identityHeader": "x-who" }, "rateLimit": { "window": "2h" } })),
    ];
    let config = json!({ "http": { "auth": auth(), "rateLimit": { "limit": 4, "window": "1h" } }, "gateway": { "routes": routes } });
    let gateway = gateway(&config).ready().await;
    for (path, headers, expected) in [
        ("/general", &[][..], 401),
        ("/null", &[], 401),
        ("/general", &SHOP, 200),
        ("/nowhere", &SHOP, 404),
        ("/null", &SHOP, 429),
        ("/ready", &[], 200),
        ("/open", &[], 200),
        ("/open/../general", &[], 400),
        ("/own", &SHOP, 401),
    ] {
        assert_eq!(status(&gateway, path, headers).await, expected, "{path}");
    }
    let forged = [BANK[0], BANK[1], ("x-identity", "root"), ("x-who", "root"), ("connection", "x-who")];
    for (path, who, policy) in [("/open", Value::Null, None), ("/own", json!("bank"), Some("\"/own\";q=300;w=7200"))] {
        let response = ask(&gateway, path, &forged).await;
        let seen = &json(&response)["headers"];
        assert_eq!([&seen["x-who"], &seen["x-identity"], &seen["x-api-secret"]], [&who, &Value::Null, &Value::Null]);
        assert_eq!(response.headers().get("ratelimit-policy").map(|policy| policy.to_str().unwrap()), policy);
    }
    for (path, expected) in [("/open", 413), ("/own", 200)] {
        let upload = request("POST", path, &BANK).map(|_| Body::from(vec![0; 1025]));
        assert_eq!(Client::once(gateway.addr, upload).await.status(), expected);
    }
}

#[tokio::test]
async fn the_limit_by_address_comes_before_auth_and_the_one_by_identity_after() {
    let upstream = Upstream::start().await;
    let by_key = upstream.route(
        "/keyed",
        json!({ "rateLimit": { "limit": 1, "window": "1h", "key": "identity" }, "identityLimit": false }),
    );
    let http = json!({
        "auth": auth(), "rateLimit": { "limit": 5, "window": "1h" }, "identityLimit": { "limit": 1, "window": "1h" },
        "cors": { "origins": ["example.com"] },
    });
    let gateway =
        gateway(&json!({ "http": http, "gateway": { "routes": [upstream.route("/both", json!({})), by_key] } }))
            .ready()
            .await;
    for (path, last) in [("/both", 429), ("/keyed", 401)] {
        for (headers, expected) in
            [(&[][..], 401), (&[SHOP[0], BANK[1]], 401), (&SHOP, 200), (&SHOP, 429), (&BANK, 200), (&[], last)]
        {
            assert_eq!(status(&gateway, path, headers).await, expected, "{path} {headers:?}");
        }
    }
    let refused = ask(&gateway, "/both", &[("origin", "https://example.com")]).await;
    assert!(
        ["x-request-id", "retry-after", "access-control-allow-origin"]
            .iter()
            .all(|name| refused.headers().contains_key(*name))
    );
    assert_eq!(json(&refused)["code"], "rate_limited");
    let preflight =
        request("OPTIONS", "/keyed", &[("origin", "https://example.com"), ("access-control-request-method", "PUT")]);
    assert_eq!(Client::once(gateway.addr, preflight).await.status(), 204);
    assert!(gateway.get("/metrics").await.body().contains("layer=\"rate_limit\""));
}

#[tokio::test]
async fn no_credential_is_logged() {
    let upstream = Upstream::start().await;
    let http =
        json!({ "auth": { "apiKeys": { "shop": "hunter2" }, "secretHeader": "x-word" }, "logger": { "addReq": true } });
    let config =
        json!({ "log": { "level": "trace" }, "http": http, "gateway": { "routes": [upstream.route("/", json!({}))] } });
    let gateway = gateway(&config).ready().await;
    for (word, expected) in [("hunter2", 200), ("hunter22", 401)] {
        assert_eq!(status(&gateway, "/", &[SHOP[0], ("x-word", word)]).await, expected);
    }
    let ended = gateway.terminate().await;
    assert!(ended.stdout.contains("x-word") && !format!("{ended:?}").contains("hunter2"));
}

#[tokio::test]
async fn an_upstreams_answer_gets_no_envelope_and_no_etag_but_our_failures_do() {
    let mut upstream = Upstream::start().await;
    let gateway =
        gateway(&json!({ "gateway": { "routes": [upstream.route("/", json!({ "cache": true }))] } })).ready().await;
    assert_eq!(gateway.get("/broken").await.body(), "the upstream's own words");
    for _ in ["a miss", "a hit"] {
        let response = gateway.get("/?max-age=60").await;
        assert!(json(&response)["call"] == 1 && !response.headers().contains_key("etag"));
    }
    upstream.crash().await;
    let failed = gateway.get("/").await;
    assert!(json(&failed)["statusCode"] == 502 && !format!("{failed:?}").contains("127.0.0.1"), "{failed:?}");
    assert_eq!(gateway.get("/ready").await.status(), 200);
}

#[tokio::test]
async fn no_cached_answer_crosses_between_two_callers() {
    let upstream = Upstream::start().await;
    let routes = [
        upstream.route("/keys", json!({ "cache": true, "auth": auth() })),
        upstream
            .route("/unchecked", json!({ "cache": true, "auth": { "require": ["x-ticket"], "allowUnchecked": true } })),
        upstream.route("/open", json!({ "cache": true })),
    ];
    let gateway = gateway(&json!({ "gateway": { "routes": routes } })).ready().await;
    let by = |name| [vec![(name, "ann")], vec![(name, "bob")]];
    for (number, (route, [first, second])) in [
        ("keys", [SHOP.to_vec(), BANK.to_vec()]),
        ("unchecked", by("x-ticket")),
        ("open", by("authorization")),
        ("open", by("cookie")),
        ("open", by("x-api-key")),
        ("open", by("x-anything")),
    ]
    .into_iter()
    .enumerate()
    {
        for (directives, is_shared) in [("max-age=60", false), ("s-maxage=60", false), ("public,max-age=60", true)] {
            let path = format!("/{route}/{number}?{directives}");
            let first = ask(&gateway, &path, &first).await.into_body();
            assert_eq!(ask(&gateway, &path, &second).await.into_body() == first, is_shared, "{path}");
            let anonymous = gateway.get(&path).await;
            assert_eq!(
                (anonymous.status() == 401, *anonymous.body() == first),
                (route != "open", is_shared && route == "open")
            );
        }
    }
}
