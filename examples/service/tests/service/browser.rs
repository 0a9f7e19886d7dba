//! CORS as a browser enforces it.

use axum::{Router, response::Html};
use layer_contract::support::{Browser, Process};
use serde_json::{Value, json};

use crate::service;

/// Serves an empty page, and returns its origin.
async fn site() -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, Router::new().fallback(async || Html("<title>site</title>"))).into_future());
    origin
}

/// What the open page can read of a response; null if the browser withholds it.
async fn fetch(browser: &mut Browser, service: &Process, path: &str, init: &Value) -> Value {
    let read = "async (response) => ({ status: response.status, id: response.headers.get('x-request-id'), body: await response.json() })";
    browser.eval(&format!("fetch('http://{}{path}', {init}).then({read}, () => null)", service.addr)).await
}

#[tokio::test]
#[ignore = "needs Chromium, which `cargo xtask ci` installs"]
async fn needs_chromium_to_confirm_cors() {
    let (allowed, refused) = (site().await, site().await);
    let allowing = || service().env("APP_HTTP__CORS__ORIGINS", &allowed).env("APP_HTTP__LOGGER__ADD_REQ", "true");
    let (plain, with_credentials) =
        (allowing().ready().await, allowing().env("APP_HTTP__CORS__CREDENTIALS", "true").ready().await);
    let simple = json!({});
    let preflighted = json!({ "method": "POST", "headers": { "content-type": "application/json", "authorization": "a" }, "body": "[1]" });
    let credentialed = json!({ "credentials": "include" });

    let mut browser = Browser::start().await;
    browser.open(&allowed).await;
    assert_eq!(fetch(&mut browser, &plain, "/hello", &simple).await["body"], json!({ "hello": "world" }));
    assert_eq!(fetch(&mut browser, &plain, "/echo", &preflighted).await["body"], json!([1]));
    plain.prints(r#""method":"OPTIONS","path":"/echo","status":204"#).await;

    for (path, status) in [("/users/0", 404), ("/panic", 500)] {
        let error = fetch(&mut browser, &plain, path, &simple).await;
        assert!(
            error["body"]["status"] == status && error["id"].is_string() && error["body"]["requestId"] == error["id"],
            "{error}"
        );
    }

    browser.eval("document.cookie = 'session=hunter2'").await;
    assert_eq!(fetch(&mut browser, &with_credentials, "/hello", &credentialed).await["status"], 200);
    with_credentials.prints("cookie: ***").await;
    assert_eq!(fetch(&mut browser, &plain, "/hello", &credentialed).await, json!(null));

    browser.open(&refused).await;
    assert_eq!(fetch(&mut browser, &plain, "/hello", &simple).await, json!(null));
    assert_eq!(fetch(&mut browser, &plain, "/echo", &preflighted).await, json!(null));
    assert_eq!(
        plain.terminate().await.stdout.matches(r#""method":"POST""#).count(),
        1,
        "the refused POST was never sent"
    );
}
