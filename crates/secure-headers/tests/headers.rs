//! Which headers are set.

use std::convert::Infallible;

use http::{HeaderMap, Response};
use layer_contract::support::{call, get};
use secure_headers::{Header, SecureHeadersLayer, SecureHeadersOptions};
use tower::{Layer, service_fn};

layer_contract::suite!(SecureHeadersLayer::default());

async fn headers(options: SecureHeadersOptions, own: &'static [(&str, &str)]) -> HeaderMap {
    let app = service_fn(async |_| {
        let response = own.iter().fold(Response::builder(), |response, (name, value)| response.header(*name, *value));
        Ok::<_, Infallible>(response.body(String::new()).unwrap())
    });
    call(SecureHeadersLayer::new(options).unwrap().layer(app), get("/")).await.headers().clone()
}

#[tokio::test]
async fn the_defaults_are_those_of_the_crate_page() {
    let rows = include_str!("../README.md")
        .lines()
        .filter_map(|line| line.strip_prefix("| `")?.strip_suffix("` |")?.split_once("` | `"));
    let documented: HeaderMap = rows.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
    assert_eq!(documented.len(), 11);
    assert_eq!(headers(SecureHeadersOptions::default(), &[]).await, documented);
}

#[tokio::test]
async fn the_handlers_own_headers_stay() {
    let set = headers(
        SecureHeadersOptions::default(),
        &[("x-frame-options", "DENY"), ("set-cookie", "a"), ("set-cookie", "b")],
    )
    .await;
    assert_eq!(set.get_all("x-frame-options").iter().collect::<Vec<_>>(), ["DENY"]);
    assert_eq!(set.get_all("set-cookie").iter().collect::<Vec<_>>(), ["a", "b"]);
    assert_eq!(set.len(), 13);
}

#[tokio::test]
async fn each_can_be_changed_removed_or_opted_into() {
    let options = SecureHeadersOptions::default()
        .content_security_policy("default-src 'none'".into())
        .upgrade_insecure_requests(true)
        .hsts_preload(true)
        .referrer_policy(Header::Off)
        .cross_origin_embedder_policy(Header::On)
        .cross_origin_resource_policy("same-site".into());
    let set = headers(options.clone(), &[]).await;
    assert_eq!(set["content-security-policy"], "default-src 'none';upgrade-insecure-requests");
    assert_eq!(set["strict-transport-security"], "max-age=31536000; includeSubDomains; preload");
    assert_eq!(
        [&set["cross-origin-embedder-policy"], &set["cross-origin-resource-policy"]],
        ["require-corp", "same-site"]
    );
    assert!(!set.contains_key("referrer-policy"));
    assert!(headers(options.disable(true), &[]).await.is_empty());
}

#[test]
fn a_bad_value_is_named() {
    for value in ["a\r\nset-cookie: b", " ", "no"] {
        let error =
            SecureHeadersLayer::new(SecureHeadersOptions::default().x_dns_prefetch_control(value.into())).unwrap_err();
        assert_eq!(error.setting(), "xDnsPrefetchControl");
    }
}

#[cfg(feature = "serde")]
#[test]
fn a_setting_is_a_switch_or_a_value() {
    let given = serde_json::json!([true, false, null, "FALSE", "off"]);
    let read: Vec<Header> = serde_json::from_value(given).unwrap();
    assert_eq!(read, [Header::On, Header::Off, Header::Off, Header::Off, "off".into()]);
    layer_contract::options_are_one_serde_struct::<SecureHeadersOptions>(&[
        "disable",
        "contentSecurityPolicy",
        "crossOriginEmbedderPolicy",
        "crossOriginOpenerPolicy",
        "crossOriginResourcePolicy",
        "originAgentCluster",
        "permissionsPolicy",
        "referrerPolicy",
        "strictTransportSecurity",
        "xContentTypeOptions",
        "xDnsPrefetchControl",
        "xDownloadOptions",
        "xFrameOptions",
        "xPermittedCrossDomainPolicies",
        "xXssProtection",
        "upgradeInsecureRequests",
        "hstsPreload",
    ]);
}

#[tokio::test]
async fn they_stay_too_when_they_outnumber_ours() {
    let own = &const {
        let mut own = [("set-cookie", "a"); 20];
        own[0] = ("x-frame-options", "DENY");
        own
    };
    let set = headers(SecureHeadersOptions::default(), own).await;
    assert_eq!((set.len(), &set["x-frame-options"]), (30, &"DENY".parse().unwrap()));
}
