//! The page in headless Chromium.

use axum::{Json, Router, extract::Request};
use layer_contract::support::Browser;
use serde_json::{Value, json};

use crate::harness::{LIBRARY, MARKUP, markup_document, serve, with_forms};

async fn echo(request: Request) -> Json<Value> {
    let (head, body) = request.into_parts();
    let header = |name| head.headers.get(name).map(|value| value.to_str().unwrap());
    let body = String::from_utf8(axum::body::to_bytes(body, 1 << 20).await.unwrap().into()).unwrap();
    let credentials = ["authorization", "x-api-key", "cookie"].map(header);
    Json(
        json!({ "line": format!("{} {}", head.method, head.uri), "credentials": credentials, "body": body, "big": u64::MAX }),
    )
}

async fn open(document: &str) -> (Browser, String) {
    let origin = serve(Router::new().fallback(echo).layer(with_forms(document))).await;
    let mut browser = Browser::start().await;
    browser.open(&format!("{origin}/docs")).await;
    (browser, origin)
}

async fn type_into(browser: &mut Browser, selector: &str, text: &str) {
    browser
        .eval(&format!("{{ const field = document.querySelector({selector:?}); field.focus(); field.select() }}"))
        .await;
    browser.call("Input.insertText", json!({ "text": text })).await;
}

async fn press(browser: &mut Browser, key: &str, text: &str, code: u8) {
    for kind in ["keyDown", "keyUp"] {
        browser
            .call(
                "Input.dispatchKeyEvent",
                json!({ "type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code }),
            )
            .await;
    }
}

/// By keyboard alone. Gives what the form then shows as the body.
async fn try_it(browser: &mut Browser, operation: &str, fields: &[(&str, &str)]) -> Value {
    let within = format!("[id='{operation}'] .try-it");
    browser
        .eval(&format!(
            "{{ const part = document.querySelector({within:?}); part.open = false; part.firstChild.focus() }}"
        ))
        .await;
    press(browser, "Enter", "\r", 13).await;
    for (selector, text) in fields {
        type_into(browser, &format!("{within} {selector}"), text).await;
    }
    browser.eval(&format!("document.querySelector({within:?}).querySelector('button').focus()")).await;
    press(browser, "Enter", "\r", 13).await;
    let body = format!("document.querySelector({within:?}).querySelector('.body')?.textContent");
    browser.until(&format!("{body}?.startsWith('{{\\n')")).await;
    serde_json::from_str(browser.eval(&body).await.as_str().unwrap()).unwrap()
}

async fn assert_kept_to_itself(browser: &mut Browser, origin: &str) {
    browser.eval("0").await;
    for event in ["Log.entryAdded", "Runtime.exceptionThrown", "Page.javascriptDialogOpening"] {
        assert_eq!(browser.events(event), [&Value::Null; 0], "{event}");
    }
    let requests = browser.events("Network.requestWillBeSent");
    let urls: Vec<_> = requests.iter().map(|sent| sent["request"]["url"].as_str().unwrap()).collect();
    assert!(
        urls.len() >= 4 && urls.iter().all(|url| url.starts_with(&format!("{origin}/")) || url.starts_with("data:")),
        "{urls:?}"
    );
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn needs_chromium_a_reader_filters_enters_a_credential_and_tries_operations() {
    let (mut browser, origin) = open(LIBRARY).await;
    browser.eval("document.cookie = 'session=1'").await;
    type_into(&mut browser, "[data-scheme=bearerAuth]", "secret").await;
    type_into(&mut browser, "[data-scheme=login]", "zoë:pass").await;
    assert_kept_to_itself(&mut browser, &origin).await;
    browser.open(&format!("{origin}/docs/")).await;
    browser
        .until(
            "location.pathname === '/docs/' && document.querySelector('[data-scheme=bearerAuth]').value === 'secret'",
        )
        .await;
    assert_eq!(browser.eval("localStorage.length").await, 0);

    let shown = "[...document.querySelectorAll('article')].filter(it => it.checkVisibility()).map(it => it.id)";
    press(&mut browser, "/", "/", 191).await;
    browser.call("Input.insertText", json!({ "text": "POST books" })).await;
    assert_eq!(browser.eval(shown).await, json!(["op-post/v2/books"]));

    let added = try_it(&mut browser, "op-post/v2/books", &[("textarea", "{\"title\":\"<b>\"}")]).await;
    let credentials = json!(["Bearer secret", null, null]);
    assert_eq!(
        added,
        json!({ "line": "POST /v2/books", "credentials": credentials, "body": "{\"title\":\"<b>\"}", "big": u64::MAX })
    );
    let outcome = browser.eval("document.querySelector('output:not(:empty)').textContent").await.to_string();
    assert!(
        outcome.starts_with("\"200 OK")
            && outcome.contains(" ms")
            && outcome.contains("content-type: application/json"),
        "{outcome}"
    );

    type_into(&mut browser, ".filter", " ").await;
    let found =
        try_it(&mut browser, "op-get/v2/books", &[("[data-name=q]", "a&b"), ("[data-name=format]", "audio, hardback")])
            .await;
    assert_eq!(found["line"], "GET /v2/books?q=a%26b&format=audio&format=hardback");
    assert_eq!(found["credentials"], json!([null, null, null]), "a public operation gets none");

    let covered = try_it(&mut browser, "op-put/v10/books/~7Bid~7D/cover", &[("[data-name=id]", "a/b")]).await;
    assert_eq!(covered["line"], "PUT /v10/books/a%2Fb/cover");
    assert_eq!(covered["credentials"], json!(["Basic em/DqzpwYXNz", null, null]));
    assert!(covered["body"].as_str().unwrap().contains("name=\"caption\"\r\n\r\nstring"));

    type_into(&mut browser, "[data-name=id]", "..").await;
    press(&mut browser, "Enter", "\r", 13).await;
    browser.until("document.querySelector('.failure')?.textContent.includes('cannot hold')").await;
    assert_kept_to_itself(&mut browser, &origin).await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn needs_chromium_markup_stays_text() {
    let (mut browser, origin) = open(&markup_document()).await;
    assert_eq!(
        browser.eval("document.querySelectorAll('img, .injected, body script, [href*=\"javascript:\"]').length").await,
        0
    );
    assert_eq!(browser.eval("document.title").await, format!("{MARKUP} · API reference"));
    for selector in [
        "h1",
        "h2:not(#authentication *)",
        "h3 a",
        ".reference .prose p",
        ".reference .name",
        ".security a",
        "select option",
    ] {
        assert_eq!(
            browser.eval(&format!("document.querySelector({selector:?}).textContent")).await,
            MARKUP,
            "{selector}"
        );
    }
    assert_eq!(browser.eval("document.querySelector('form input').value").await, MARKUP);
    assert_kept_to_itself(&mut browser, &origin).await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn needs_chromium_it_reads_without_scripts_on_a_phone_and_in_the_dark() {
    let (mut browser, origin) = open(LIBRARY).await;
    let paper = "getComputedStyle(document.querySelector('.api-docs')).backgroundColor";
    assert_eq!(browser.eval(paper).await, "rgb(255, 255, 255)");

    browser.call("Emulation.setScriptExecutionDisabled", json!({ "value": true })).await;
    browser
        .call(
            "Emulation.setEmulatedMedia",
            json!({ "features": [{ "name": "prefers-color-scheme", "value": "dark" }] }),
        )
        .await;
    browser
        .call(
            "Emulation.setDeviceMetricsOverride",
            json!({ "width": 360, "height": 9000, "deviceScaleFactor": 1, "mobile": true }),
        )
        .await;
    browser.open(&format!("{origin}/docs?version=v2")).await;
    browser.until("location.search && document.body?.innerText.includes('One page of books')").await;
    assert_eq!(browser.eval(paper).await, "rgb(15, 17, 21)");
    assert_eq!(browser.eval("document.documentElement.scrollWidth").await, 360);
    let dead_controls =
        "[...document.querySelectorAll('input, button, .try-it')].filter(it => it.checkVisibility()).length";
    assert_eq!(browser.eval(dead_controls).await, 0);
}
