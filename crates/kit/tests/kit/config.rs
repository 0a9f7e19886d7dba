use std::fs;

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
        ("http.trustedProxies", json!(["10.0.0.1"]), "set `clientIpHeader`"),
        ("http.logger.level", json!("loud"), "one of error, warn"),
        ("http.helmet.xFrameOptions", json!("a\nb"), "one line"),
        ("http.favicon.path", json!("missing.ico"), "cannot read missing.ico"),
        ("http.error.format", json!("xml"), "one of envelope, problem"),
        ("http.ready.path", json!("ready"), "start with `/`"),
        ("http.metrics.path", json!("/ping"), "another built-in route"),
        ("http.robots.path", json!("/metrics"), "another built-in route"),
        ("http.robots.rule", json!("none"), "allow, disallow"),
        ("http.gate.concurrency", json!(0), "1 or more"),
        ("tls", json!({ "cert": "cert.pem" }), "both `cert` and `key`"),
        #[cfg(not(feature = "gateway"))]
        ("http.rateLimit", json!({ "limit": 1 }), "`gateway` feature"),
        #[cfg(not(feature = "gateway"))]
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
    let kit = kit_from(json!({ "ports": [1], "talks": ["launch"] }), |sources| sources.assign("colour=red"));
    assert_eq!(kit.section::<Vec<u16>>("ports").unwrap(), [1]);
    assert_eq!(kit.section::<Vec<String>>("talks").unwrap(), ["launch"]);
    assert_eq!(kit.section::<u8>("talks").unwrap_err().code(), 2);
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
        let kit = kit_from(json!({}), |sources| sources.vars([("APP_ENV", mode)]));
        assert_eq!(
            (kit.section::<Value>("host").unwrap(), kit.section::<String>("shutdownDelay").unwrap()),
            (host, delay.into())
        );
    }
    let own_default =
        kit_from(json!({}), |sources| sources.vars([("APP_ENV", "dev")]).defaults(json!({ "port": 3000 })));
    assert_eq!(own_default.section::<u16>("port").unwrap(), 3000);
}

async fn watching(overrides: Value) -> (Running, TempDir) {
    let folder = TempDir::new().unwrap();
    (Running::start(kit_from(overrides, |sources| sources.dir(folder.path()))).await, folder)
}

#[tokio::test]
async fn a_change_can_make_the_service_stale() {
    let (server, folder) = watching(json!({ "unreadyOnChange": true })).await;
    server.readiness_turns("ready").await;
    fs::write(folder.path().join("local.json"), r#"{"motto": "new"}"#).unwrap();
    server.readiness_turns("stale").await;
    fs::remove_file(folder.path().join("local.json")).unwrap();
    server.readiness_turns("ready").await;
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

/// Every key of a Koa service's config, under its old names.
#[tokio::test]
async fn a_config_with_every_mlabs_koa_key_loads() {
    let (logs, folder) = (Logs::capture(), TempDir::new().unwrap());
    let icon = folder.path().join("icon.ico");
    fs::write(&icon, "pixels").unwrap();
    let mut koa = json!({
        "responseTime": { "resHeader": "x-took" },
        "requestId": { "reqHeader": "x-in", "resHeader": "x-out", "paramName": "id" },
        "logger": { "useDev": false, "addReq": true, "level": "debug", "reqNameHeader": "x-job" },
        "error": { "isServerErrorExposed": true, "isLogged": false },
        "dependencyInjection": {}, "helmet": {}, "conditionalGet": {}, "etag": {},
        "cors": { "origins": ["localhost", "*.example.org"] },
        "favicon": { "path": icon },
        "robots": { "rule": "mine", "rules": { "mine": ["User-agent: none"] } },
        "metrics": { "path": "/m" }, "ping": { "path": "/p", "isHealthy": true },
        "ready": { "path": "/r" }, "health": { "path": "/h" }, "status": { "path": "/s" },
        "root": { "data": {} },
    });
    koa.as_object_mut().unwrap().values_mut().for_each(|section| section["disable"] = false.into());
    let config = json!({
        "port": 81, "startupDelay": 1, "shutdownDelay": 2, "shutdownTimeout": 3000,
        "shutdownOnChange": false, "exitOnUnhandledRejection": true, "exitOnFalseStart": true,
        "log": { "level": "info", "env": "e", "service": "s", "system": "y", "base": { "b": 1 }, "filter": "mine", "outputMode": "pretty" },
        "metrics": { "prefix": "zoo_", "options": { "barks": { "buckets": [0, 5] } } },
        "koa": koa,
    });
    fs::write(folder.path().join("default.json"), config.to_string()).unwrap();

    let in_development = |sources: kit::Sources| sources.dir(folder.path()).vars([("APP_ENV", "dev"), ("PORT", "0")]);
    assert!(kit_from(json!({}), in_development).config().unwrap_err().to_string().starts_with("`log.filter`"));
    let server = Running::start(
        builder(&json!({})).config(in_development).log_filter("mine", |_| true).build().without_signals(),
    )
    .await;
    for (path, part) in [
        ("/", "{}"),
        ("/favicon.ico", "pixels"),
        ("/robots.txt", "none"),
        ("/fail/1", "hunter2"),
        ("/r", "ready"),
        ("/m", "HELP"),
    ] {
        let response = server.get(path).await;
        assert!(
            response.body().contains(part)
                && ["x-took", "x-out"].iter().all(|name| response.headers().contains_key(*name)),
            "{response:?}"
        );
    }
    assert!(logs.at("WARN").is_empty() && logs.at("ERROR").is_empty());
}

#[cfg(all(feature = "api-docs", feature = "compression", feature = "cli", feature = "gateway", feature = "events"))]
#[test]
fn the_manual_lists_every_key_with_its_default() {
    let manual = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/config.md")).unwrap();
    let rows = manual
        .split("## Keys")
        .nth(1)
        .unwrap()
        .lines()
        .filter_map(|line| line.strip_prefix("| `")?.split_once("` | `"));
    let documented: std::collections::BTreeMap<_, Value> = rows
        .map(|(key, rest)| (key.to_owned(), serde_json::from_str(rest.split('`').next().unwrap()).unwrap()))
        .collect();

    let config = kit_from(json!({}), |sources| sources.vars([("APP_ENV", "production")])).config().unwrap().current();
    let keys =
        config.entries().into_iter().map(|entry| entry.key).filter(|key| key != "config" && !key.starts_with("pkg."));
    assert_eq!(documented, keys.map(|key| (key.clone(), config.get(&key).unwrap())).collect());
}

#[test]
fn the_manuals_grace_period_leaves_the_stop_hooks_five_seconds() {
    let manual = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/deploying.md")).unwrap();
    let defaults = kit::lifecycle::LifecycleOptions::default();
    let needed = (defaults.shutdown_delay + defaults.drain_timeout).as_secs() + 5;
    assert!(manual.contains(&format!("terminationGracePeriodSeconds: {needed}\n")));
}
