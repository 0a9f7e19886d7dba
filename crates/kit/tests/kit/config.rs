use std::fs;

use kit::Sources;
use layer_contract::support::{Logs, json, until};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::*;

#[tokio::test]
async fn a_bad_setting_exits_with_2_and_its_full_key() {
    for (key, value, fix) in [
        ("port", json!("eighty"), "0 to 65535"),
        ("drainTimeout", json!(20), "with its unit"),
        ("server.idleTimeout", json!(0), "larger value"),
        ("log.level", json!("inof"), "info"),
        ("metrics.prefix", json!("a-b"), "letters"),
        ("http.requestId.resHeader", json!("a b"), "header name"),
        ("http.responseTime.resHeader", json!("a b"), "header name"),
        ("http.cors.origins", json!(["any"]), "write \"*\""),
        ("http.cors.origin", json!("*"), "did you mean `origins`?"),
        ("http.error.format", json!("xml"), "one of envelope, problem"),
        ("http.ready.path", json!("ready"), "start with `/`"),
        ("http.metrics.path", json!("/ping"), "another built-in route"),
        ("http.robots.path", json!("/metrics"), "another built-in route"),
        ("http.robots.rule", json!("none"), "allow, disallow"),
        ("http.gate.concurrency", json!(0), "1 or more"),
        ("http.rateLimit", json!({ "limit": 1 }), "`gateway` feature"),
        ("gateway", json!({ "routes": [] }), "`gateway` feature"),
        ("shutdownDeley", json!(1), "did you mean `shutdownDelay`?"),
    ] {
        let exit = kit(json!({ key: value })).serve(router()).await;
        let message = exit.to_string();
        assert!(
            message.starts_with(&format!("`{key}` from an override in code: ")) && message.contains(fix),
            "{message}"
        );
        assert_eq!((exit.code(), message.lines().count()), (2, 1));
    }
}

#[tokio::test]
async fn an_apps_own_sections_are_its_own_and_the_rest_are_warned_of() {
    let logs = Logs::capture();
    let kit = kit_from(sources(&json!({ "ports": [1], "events": ["launch"] })).assign("colour=red"));
    assert_eq!(kit.section::<Vec<u16>>("ports").unwrap(), [1]);
    assert_eq!(kit.section::<Vec<String>>("events").unwrap(), ["launch"]);
    assert_eq!(kit.section::<u8>("events").unwrap_err().code(), 2);
    assert_eq!(kit.section::<String>("pkg.name").unwrap(), "kit");
    Running::start(kit).await;
    assert!(logs.only("WARN")["message"].as_str().unwrap().contains("`colour` from --set"));
}

#[tokio::test]
async fn koa_is_another_name_for_http() {
    let server = Running::start(kit(json!({ "koa.ping.path": "/alive" }))).await;
    assert_eq!(json(&server.get("/alive").await)["status"], "ok");
}

#[test]
fn only_development_relaxes_a_default() {
    for (mode, host, delay) in
        [("dev", json!("127.0.0.1"), "0s"), ("test", json!(null), "5s"), ("anything", json!(null), "5s")]
    {
        let kit = kit_from(Sources::new().vars([("APP_ENV", mode)]));
        assert_eq!(
            (kit.section::<Value>("host").unwrap(), kit.section::<String>("shutdownDelay").unwrap()),
            (host, delay.into())
        );
    }
    let own_default = kit_from(Sources::new().vars([("APP_ENV", "dev")]).defaults(json!({ "port": 3000 })));
    assert_eq!(own_default.section::<u16>("port").unwrap(), 3000);
}

async fn watching(overrides: Value) -> (Running, TempDir) {
    let folder = TempDir::new().unwrap();
    (Running::start(kit_from(sources(&overrides).dir(folder.path()))).await, folder)
}

#[tokio::test]
async fn a_change_can_make_the_service_stale() {
    let (server, folder) = watching(json!({ "unreadyOnChange": true })).await;
    server.readiness_turns("ready").await;
    fs::write(folder.path().join("local.json"), r#"{"motto": "new"}"#).unwrap();
    server.readiness_turns("stale").await;
}

#[tokio::test]
async fn a_change_can_stop_the_service_unless_it_could_not_start_again() {
    let logs = Logs::capture();
    let (server, folder) = watching(json!({ "shutdownOnChange": true })).await;
    fs::write(folder.path().join("local.json"), r#"{"http": {"cors": {"origins": ["any"]}}}"#).unwrap();
    until(async || !logs.at("ERROR").is_empty()).await;
    assert_eq!(json(&server.get("/ready").await)["status"], "ready");

    fs::write(folder.path().join("local.json"), r#"{"http": {"cors": {"origins": ["*"]}}}"#).unwrap();
    assert_eq!(server.ended().await.code(), 75);
}
