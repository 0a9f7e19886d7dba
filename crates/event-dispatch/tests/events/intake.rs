//! Events by HTTP.

use event_dispatch::Intake;
use http::Response;
use layer_contract::support::{Body, call, json, request, spare_port};
use layer_core::{Identity, RequestId};
use serde_json::json;

use crate::harness::*;

const ORDER: &str = r#"{"id":"7","name":"order","operation":"create","data":{"quantity":1},"from":"forged"}"#;

async fn post(intake: &Intake, caller: Option<&str>, content_type: &str, body: &str) -> Response<String> {
    let mut request = request("POST", "/", &[("content-type", content_type)]).map(|_| Body::from(body.to_owned()));
    request.extensions_mut().insert(RequestId::new("r-1").unwrap());
    caller.and_then(Identity::new).map(|identity| request.extensions_mut().insert(identity));
    call(intake.clone(), request).await
}

#[tokio::test]
async fn it_is_202_once_stored_under_the_callers_name() {
    let bus = Site(None).dispatching(options());
    let (mail, intake) = (Instance::start(orders(&bus, "mail")).await, bus.intake(schemas()));
    let response = post(&intake, Some("auth0|a/b"), "application/json; charset=utf-8", ORDER).await;
    assert_eq!(
        (response.status().as_u16(), json(&response)),
        (202, json!({ "id": "7", "transaction": "auth0|a%2Fb/7", "wasKnown": false }))
    );
    assert!(bus.finished("auth0|a%2Fb/7").await.unwrap().unwrap().is_handled());
    let event = mail.seen.0.lock().unwrap().remove(0);
    assert_eq!((&*event.from, event.request_id.as_deref()), ("auth0|a/b", Some("r-1")));
}

#[tokio::test]
async fn each_refusal_has_its_status() {
    let (bus, typed) = (Site(None).bus(options().max_backlog(1)), "application/json");
    let intake = bus.intake(schemas()).casts("shop", ["order"]).unwrap();
    let invalid = post(&intake, Some("shop"), typed, &ORDER.replace(":1}", ":0}")).await;
    let violation = &json(&invalid)["data"]["violations"][0];
    assert!(
        invalid.status() == 422 && violation["pointer"] == "/data/quantity" && violation["rule"] == "minimum",
        "{invalid:?}"
    );
    let numbered = post(&intake, Some("shop"), typed, &ORDER.replace("\"7\"", "7")).await;
    assert_eq!(json(&numbered)["data"]["violations"][0]["pointer"], "/id");
    for (caller, content_type, body, status) in [
        (None, typed, ORDER, 401),
        (Some("stranger"), typed, ORDER, 403),
        (Some("shop"), typed, &ORDER.replace("order", "user"), 403),
        (Some("shop"), "text/plain", ORDER, 415),
        (Some("shop"), typed, "{", 400),
        (Some("shop"), typed, "{}", 422),
        (Some("shop"), typed, r#"["7", "order", "create", {}, null, null, null, null]"#, 422),
        (Some("shop"), typed, &" ".repeat(2 << 20), 413),
        (Some("shop"), typed, ORDER, 202),
        (Some("shop"), typed, &ORDER.replace('7', "8"), 503),
    ] {
        let response = post(&intake, caller, content_type, body).await;
        assert!(
            response.status() == status && (status == 202 || json(&response)["statusCode"] == status),
            "{response:?}"
        );
    }
    assert_eq!(call(intake, request("GET", "/", &[])).await.headers()["allow"], "POST");

    let away = bus_at(&format!("redis://127.0.0.1:{}", spare_port()), options().publish_timeout(millis(1)));
    let response = post(&away.intake(schemas()), Some("shop"), typed, ORDER).await;
    assert!(
        response.status() == 503
            && response.headers().contains_key("retry-after")
            && !response.body().contains("127.0")
    );
}
