//! Where the id comes from, and where it goes.

use std::convert::Infallible;

use http::{HeaderValue, Request, Response};
use layer_contract::support::{Body, call, get, request};
use rid::{Generator, RequestId, RequestIdLayer, RequestIdOptions};
use tower::{Layer, service_fn};
use uuid::Uuid;

layer_contract::suite!(RequestIdLayer::default());

fn layer(options: RequestIdOptions) -> RequestIdLayer {
    RequestIdLayer::new(options).unwrap()
}

/// The id, after checking that the extension, the request header and the response header agree.
async fn id_of(layer: RequestIdLayer, request: Request<Body>) -> String {
    let app = service_fn(|request: Request<Body>| async move {
        let id = request.extensions().get::<RequestId>().unwrap().to_string();
        assert_eq!(request.headers().get_all("x-request-id").iter().collect::<Vec<_>>(), [&id]);
        Ok::<_, Infallible>(Response::builder().header("x-request-id", "the handler's").body(id).unwrap())
    });
    let response = call(layer.layer(app), request).await;
    assert_eq!(response.headers().get_all("x-request-id").iter().collect::<Vec<_>>(), [response.body()]);
    response.into_body()
}

fn sent(id: &str) -> Request<Body> {
    request("GET", "/", &[("x-request-id", id)])
}

fn uuid_version(id: &str) -> usize {
    Uuid::parse_str(id).unwrap().get_version_num()
}

#[tokio::test]
async fn the_extension_beats_the_header_which_beats_the_generator() {
    let mut both = sent("from-header");
    both.extensions_mut().insert(RequestId::new("from-extension").unwrap());
    assert_eq!(id_of(RequestIdLayer::default(), both).await, "from-extension");
    assert_eq!(id_of(RequestIdLayer::default(), sent("from-header")).await, "from-header");

    let first = id_of(RequestIdLayer::default(), get("/")).await;
    assert_eq!(uuid_version(&first), 4);
    assert_ne!(first, id_of(RequestIdLayer::default(), get("/")).await);
}

#[tokio::test]
async fn an_unusable_id_is_replaced() {
    let longest = "x".repeat(128);
    assert_eq!(id_of(RequestIdLayer::default(), sent(&longest)).await, longest);

    let mut unusable = vec![sent(""), sent("a b"), sent("a\tb"), sent(&"x".repeat(129))];
    unusable.push(request("GET", "/", &[("x-request-id", "a"), ("x-request-id", "b")]));
    unusable.push(
        Request::get("/")
            .header("x-request-id", HeaderValue::from_bytes(b"\xe9").unwrap())
            .body(Body::empty())
            .unwrap(),
    );
    for request in unusable {
        assert_eq!(uuid_version(&id_of(RequestIdLayer::default(), request).await), 4);
    }
}

#[tokio::test]
async fn an_untrusted_id_is_replaced() {
    let id = id_of(layer(RequestIdOptions::default().trust_incoming(false)), sent("mine")).await;
    assert_eq!(uuid_version(&id), 4);
}

#[tokio::test]
async fn the_generator_is_a_choice() {
    assert_eq!(uuid_version(&id_of(layer(RequestIdOptions::default().generator(Generator::V7)), get("/")).await), 7);
    assert_eq!(id_of(RequestIdLayer::default().generate_with(|| "job-1".into()), get("/")).await, "job-1");
    assert_eq!(uuid_version(&id_of(RequestIdLayer::default().generate_with(|| "a\nb".into()), get("/")).await), 4);
}

#[tokio::test]
async fn the_headers_can_be_renamed_and_the_layer_disabled() {
    let options = RequestIdOptions::default().req_header("X-In").res_header("x-out");
    let ask =
        |options| call(layer(options).layer(layer_contract::App::default()), request("GET", "/", &[("x-in", "7")]));
    assert_eq!(ask(options.clone()).await.headers()["x-out"], "7");
    assert!(ask(options.disable(true)).await.headers().is_empty());
}

#[test]
fn bad_settings_are_named() {
    let defaults = RequestIdOptions::default;
    for (options, setting) in [
        (defaults().req_header("a b"), "reqHeader"),
        (defaults().res_header(""), "resHeader"),
        (defaults().param_name(""), "paramName"),
    ] {
        assert_eq!(RequestIdLayer::new(options).unwrap_err().setting(), setting);
    }
}

#[cfg(feature = "serde")]
#[test]
fn options_are_one_serde_struct() {
    let keys = ["disable", "reqHeader", "resHeader", "paramName", "trustIncoming", "generator"];
    layer_contract::options_are_one_serde_struct::<RequestIdOptions>(&keys);
}
