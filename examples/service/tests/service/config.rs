use layer_contract::support::{json, until};
use serde_json::json;

use crate::service;

#[tokio::test]
async fn bad_config_exits_with_2_and_one_message_with_the_key_its_source_and_the_fix() {
    let with_file = |json: &str| service().file("default.json", json);
    for (launch, parts) in [
        (
            with_file("{\n\"demo\": {\"maxItems\": \"many\"}}"),
            ["`demo.maxItems`", "default.json:2", "expected a whole number"],
        ),
        (with_file(r#"{"http": {"cros": {}}}"#), ["`http.cros`", "default.json:1", "did you mean `cors`?"]),
        (with_file(r#"{"prot": 80}"#), ["`prot`", "default.json:1", "did you mean `port`?"]),
        (with_file("{\"a\": 1,\n\"a\": 2}"), ["`a`", "default.json:2", "keep one"]),
        (service().env("PORT", "12ab"), ["`port`", "the variable PORT", "0 to 65535"]),
        (
            service().env("APP_HTTP__CORS__ORIGINS", "a.com/x"),
            ["`http.cors.origins`", "APP_HTTP__CORS__ORIGINS", "write \"a.com\""],
        ),
        (
            with_file(r#"{"demo": {"maxItems": "config:secret.db"}}"#).file("secret.d/db", "hunter2"),
            ["`demo.maxItems`", "secret.d/db", "found a secret value"],
        ),
    ] {
        let ended = launch.spawn().ended().await;
        assert_eq!((ended.code, ended.stderr.lines().count(), ended.stdout.as_str()), (Some(2), 1, ""), "{ended:?}");
        assert!(parts.iter().all(|part| ended.stderr.contains(part)), "{ended:?}");
    }
}

#[tokio::test]
async fn a_file_as_people_save_it_gives_the_clean_files_result() {
    let expected = json!({ "greeting": "Grüß dich, 世界", "tags": ["a", "ü"], "maxItems": 3 });
    let clean = format!("{:#}", json!({ "demo": expected }));
    let commented = format!("// Für Ü\n{}", clean.replace("\"ü\"", "\"ü\", /* last */"));
    for saved in [clean.clone(), format!("\u{feff}{clean}"), clean.replace('\n', "\r\n"), commented] {
        assert_eq!(json(&service().file("default.json", saved).ready().await.get("/settings").await), expected);
    }
}

#[tokio::test]
async fn the_bundled_folder_is_the_default() {
    let service = service().env("APP_CONFIG_DIR", "").ready().await;
    assert_eq!(json(&service.get("/settings").await)["maxItems"], 25);
    assert!(!service.terminate().await.stdout.contains("config: "));
}

#[tokio::test]
async fn an_edit_changes_settings_and_the_log_level_and_names_what_needs_a_restart() {
    let service = service().env("APP_HTTP__CORS__ORIGINS", "example.com").ready().await;
    let edit =
        json!({ "demo": { "greeting": "new" }, "log": { "level": "info,cors_glob=debug" }, "drainTimeout": "9s" });
    std::fs::write(service.path("local.json"), edit.to_string()).unwrap();
    until(async || json(&service.get("/settings").await)["greeting"] == "new").await;

    let refused = layer_contract::support::request("GET", "/hello", &[("origin", "https://other.test")]);
    layer_contract::support::Client::once(service.addr, refused).await;
    service.prints("CORS refused an origin").await;
    service.prints(r#""keys":"drainTimeout""#).await;
}

#[tokio::test]
async fn shutdown_on_change_exits_with_75() {
    let service = service().env("APP_SHUTDOWN_ON_CHANGE", "true").ready().await;
    std::fs::write(service.path("local.toml"), "demo.maxItems = 1").unwrap();
    assert_eq!(service.ended().await.code, Some(75));
}
