//! Which origins match, and what they are told.

use std::convert::Infallible;

use axum::http::{HeaderMap, Request, Response};
use cors_glob::{CorsLayer, CorsOptions};
use layer_contract::{
    App,
    support::{Body, Logs, call, get, request, seeded},
};
use proptest::prelude::*;
use tower::{Layer, service_fn};

const SITE: &str = "https://example.com";

fn allowing(pattern: &str) -> CorsOptions {
    CorsOptions::default().origins([pattern])
}

fn layer(options: CorsOptions) -> CorsLayer {
    CorsLayer::new(options).unwrap()
}

layer_contract::suite!(layer(CorsOptions::default().origins(["example.com", "a-*.example.com"])));

async fn ask(options: CorsOptions, request: Request<Body>) -> Response<String> {
    call(layer(options).layer(App::default()), request).await
}

fn from(origin: &str) -> Request<Body> {
    request("GET", "/", &[("origin", origin)])
}

fn preflight(origin: &str, more: &[(&str, &str)]) -> Request<Body> {
    request("OPTIONS", "/", &[&[("origin", origin), ("access-control-request-method", "PUT")], more].concat())
}

fn cors_headers(headers: &HeaderMap) -> Vec<String> {
    let lines = headers.iter().map(|(name, value)| format!("{name}: {}", value.to_str().unwrap()));
    lines.filter_map(|line| line.strip_prefix("access-control-").map(String::from)).collect()
}

fn matches(pattern: &str, origin: &str) -> bool {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let response = runtime.block_on(ask(allowing(pattern), from(origin)));
    response.headers().get("access-control-allow-origin").inspect(|allowed| assert_eq!(*allowed, origin)).is_some()
}

#[test]
fn patterns_match_as_documented() {
    let table: &[(&str, &[&str], &[&str])] = &[
        (
            "example.com",
            &[SITE, "https://EXAMPLE.com", "https://example.com:443"],
            &["http://example.com", "https://example.com:8443", "https://a.example.com", "example.com", "null"],
        ),
        ("https://Example.COM:443/", &[SITE], &["https://example.com:80"]),
        (
            "*.example.com",
            &["https://a.example.com"],
            &[
                SITE,
                "https://a.b.example.com",
                "https://notexample.com",
                "https://.example.com",
                "https://a.example.com.test",
            ],
        ),
        (
            "**.example.com",
            &["https://a.example.com", "https://a.b.c.example.com"],
            &[SITE, "https://other.test/.example.com", "https://u@a.example.com", "https://other.test#.example.com"],
        ),
        ("localhost", &["http://localhost", "https://localhost:3000"], &["ftp://localhost", "http://localhost.test"]),
        ("127.0.0.1", &["http://127.0.0.1:5173"], &["http://127.0.0.10"]),
        ("[::1]", &["http://[::1]", "https://[::1]:8443"], &["http://[::2]"]),
        ("localhost:3000", &["http://localhost:3000"], &["http://localhost:3001"]),
        ("http://localhost", &["http://localhost"], &["http://localhost:3000"]),
        (
            "http://pr-*.{dev,qa}.example.com:*",
            &["http://pr-7.dev.example.com", "http://pr-a.qa.example.com:81"],
            &["https://pr-7.dev.example.com", "http://pr-7.prod.example.com", "http://pr-7.x.qa.example.com"],
        ),
        (
            "api.**.example.com",
            &["https://api.a.example.com", "https://api.a.b.example.com"],
            &["https://api.example.com"],
        ),
        ("https://*", &[SITE, "https://a"], &["http://example.com", "null"]),
        ("capacitor://localhost", &["capacitor://localhost"], &["https://localhost"]),
        ("null", &["null"], &[SITE]),
    ];
    for (pattern, good, bad) in table {
        good.iter().for_each(|origin| assert!(matches(pattern, origin), "{pattern} should match {origin}"));
        bad.iter().for_each(|origin| assert!(!matches(pattern, origin), "{pattern} should not match {origin}"));
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_wildcard_matches_exactly_the_well_formed_subdomains(start in "[ab./:@#?*-]{0,6}", end in "[a./:0]{0,2}") {
        let labels_are_names = start.strip_suffix('.').is_some_and(|labels| {
            labels.split('.').all(|label| !label.is_empty() && label.chars().all(|c| "ab-".contains(c)))
        });
        let origin = format!("https://{start}example.com{end}");
        prop_assert_eq!(matches("**.example.com", &origin), labels_are_names && end.is_empty());
    }

    #[test]
    fn labels_match_one_by_one(
        pattern in prop::collection::vec("a|b|\\*|\\*\\*|a\\*|\\?", 1..4),
        host in prop::collection::vec("a|b|ab", 0..5),
    ) {
        fn fit(pattern: &[String], host: &[String]) -> bool {
            let ([first, rest @ ..], [label, later @ ..]) = (pattern, host) else {
                return pattern.is_empty() && host.is_empty();
            };
            match first.as_str() {
                "**" => fit(rest, later) || fit(pattern, later),
                "*" => fit(rest, later),
                "a*" => label.starts_with('a') && fit(rest, later),
                "?" => label.len() == 1 && fit(rest, later),
                _ => first == label && fit(rest, later),
            }
        }
        let under_the_site = |labels: &[String]| labels.iter().map(|label| format!("{label}.")).collect::<String>() + "example.com";
        prop_assert_eq!(matches(&under_the_site(&pattern), &format!("https://{}", under_the_site(&host))), fit(&pattern, &host));
    }

    #[test]
    fn any_pattern_is_taken_or_named_in_an_error(pattern in "[a-c*?.:/{},\\[\\]é1 ]{0,12}") {
        if let Err(error) = CorsLayer::new(allowing(&pattern)) {
            prop_assert!(error.problem().contains(pattern.trim()), "{}", error);
        }
    }
}

#[test]
fn a_pattern_that_can_never_match_shows_the_right_spelling() {
    for (pattern, fix) in [
        ("https://example.com/app", "write \"https://example.com\""),
        ("any", "write \"*\""),
        (".example.com", "write \"*.example.com\""),
        ("::1", "write \"[::1]\""),
        ("a.com, b.com", "its own item"),
        ("bücher.example", "Punycode"),
        ("example.com:http", "the port"),
        ("{a,b.example.com", "braces"),
        ("", "not a host"),
    ] {
        let error = CorsLayer::new(allowing(pattern)).unwrap_err();
        assert!(error.setting() == "origins" && error.problem().contains(fix), "{error}");
    }
}

#[test]
fn credentials_need_a_fixed_domain() {
    for pattern in ["*", "*.com", "example.*", "*example.com", "https://*", "**", "null"] {
        let error = CorsLayer::new(allowing(pattern).credentials(true)).unwrap_err();
        assert!(error.problem().contains("credentials"), "{pattern}: {error}");
    }
    for pattern in ["*.example.com", "localhost", "*.localhost", "**.example.{com,org}:*"] {
        layer(allowing(pattern).credentials(true));
    }
}

#[test]
fn other_bad_settings_are_named() {
    for (options, setting) in [
        (allowing(SITE).allow_methods(["GET, PUT"]), "allowMethods"),
        (allowing(SITE).allow_headers(["a b"]), "allowHeaders"),
        (allowing(SITE).expose_headers(["*"]).credentials(true), "exposeHeaders"),
    ] {
        assert_eq!(CorsLayer::new(options).unwrap_err().setting(), setting);
    }
}

#[tokio::test]
async fn a_star_answers_a_star_to_everyone_and_does_not_vary() {
    for request in [from(SITE), from("null"), get("/")] {
        let response = ask(allowing("*"), request).await;
        assert_eq!(cors_headers(response.headers()), ["allow-origin: *"]);
        assert!(!response.headers().contains_key("vary"));
    }
}

#[tokio::test]
async fn without_origins_or_disabled_the_layer_is_off() {
    for options in [CorsOptions::default(), allowing(SITE).disable(true)] {
        let response = ask(options, preflight(SITE, &[])).await;
        assert_eq!((response.body().as_str(), response.headers().len()), ("hello", 0));
    }
}

#[tokio::test]
async fn an_allowed_origin_may_read_the_response() {
    let response =
        ask(allowing(SITE).credentials(true).expose_headers(["X-Total", "x-total", "etag"]), from(SITE)).await;
    let expected = ["allow-origin: https://example.com", "allow-credentials: true", "expose-headers: x-total, etag"];
    assert_eq!(cors_headers(response.headers()), expected);
}

#[tokio::test]
async fn a_preflight_is_answered_with_the_requested_headers() {
    let asked = [
        ("access-control-request-headers", "Authorization,X-One"),
        ("access-control-request-headers", " x-two "),
        ("access-control-request-private-network", "true"),
    ];
    let response = ask(allowing(SITE), preflight(SITE, &asked)).await;
    assert_eq!(response.status(), 204);
    assert_eq!(
        cors_headers(response.headers()),
        [
            "allow-origin: https://example.com",
            "allow-methods: GET, HEAD, PUT, POST, DELETE, PATCH",
            "allow-headers: authorization, x-one, x-two",
            "max-age: 600",
        ]
    );

    let options =
        allowing(SITE).allow_methods(["*"]).allow_headers(["X-TWO"]).max_age(None).private_network_access(true);
    assert_eq!(
        cors_headers(ask(options, preflight(SITE, &asked)).await.headers())[1..],
        ["allow-methods: PUT", "allow-headers: x-two", "allow-private-network: true"]
    );
    layer_contract::early_reply_frees_the_permit(layer(allowing(SITE)), preflight(SITE, &[])).await;
}

#[tokio::test]
async fn any_other_options_request_goes_inward() {
    for headers in [[("origin", SITE)], [("access-control-request-method", "PUT")]] {
        assert_eq!(ask(allowing(SITE), request("OPTIONS", "/", &headers)).await.body(), "hello");
    }
}

async fn behind(handler_header: (&'static str, &'static str), request: Request<Body>) -> Response<String> {
    let app = service_fn(move |_| async move {
        Ok::<_, Infallible>(
            Response::builder().header(handler_header.0, handler_header.1).body(String::from("hi")).unwrap(),
        )
    });
    call(layer(allowing(SITE)).layer(app), request).await
}

#[tokio::test]
async fn a_refused_origin_gets_the_normal_answer_and_a_debug_event() {
    let logs = Logs::capture();
    let response = behind(("access-control-allow-origin", "*"), from("http://example.com")).await;
    assert_eq!((response.body().as_str(), cors_headers(response.headers())), ("hi", vec![]));
    assert_eq!(logs.only("DEBUG")["reason"], "its host matches, but not its scheme or port");

    let response = ask(allowing(SITE), preflight("https://other.test", &[])).await;
    assert_eq!((response.status().as_u16(), cors_headers(response.headers())), (204, vec![]));
}

#[tokio::test]
async fn every_response_varies_by_origin_once() {
    for request in [from(SITE), from("https://other.test"), get("/")] {
        assert_eq!(behind(("vary", "Accept"), request).await.headers()["vary"], "Accept, Origin");
    }
    let response = behind(("vary", "origin"), from(SITE)).await;
    assert_eq!(response.headers().get_all("vary").iter().collect::<Vec<_>>(), ["origin"]);
}

#[cfg(feature = "serde")]
#[test]
fn options_are_one_serde_struct() {
    layer_contract::options_are_one_serde_struct::<CorsOptions>(&[
        "disable",
        "origins",
        "allowMethods",
        "allowHeaders",
        "exposeHeaders",
        "credentials",
        "maxAge",
        "privateNetworkAccess",
    ]);
}

#[cfg(feature = "serde")]
#[test]
fn a_bare_max_age_is_seconds() {
    let read = |age| serde_json::from_str::<CorsOptions>(&format!(r#"{{"maxAge":{age}}}"#)).unwrap().max_age;
    let minute = Some(std::time::Duration::from_secs(60));
    assert_eq!([read("60"), read("\"1m\""), read("null")], [minute, minute, None]);
}
