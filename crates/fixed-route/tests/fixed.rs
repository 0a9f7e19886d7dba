//! What is served, and when.

use std::{fs, time::Duration};

use fixed_route::{FaviconOptions, FixedRouteLayer, FixedRouteOptions, RootOptions};
use layer_contract::{
    App,
    support::{GrpcCode, call, get},
};
use serde_json::json;
use tower::Layer;

fn with_root(root: RootOptions) -> FixedRouteLayer {
    FixedRouteLayer::new(FixedRouteOptions::default().root(root)).unwrap()
}

fn document() -> RootOptions {
    RootOptions::default().data(json!({ "name": "é" }))
}

layer_contract::suite!(with_root(document().path("/about")));

#[tokio::test]
async fn the_root_is_served_only_when_it_has_data() {
    let response = call(with_root(document()).layer(App::default()), get("/")).await;
    assert_eq!(
        (response.body().as_str(), &response.headers()["content-type"]),
        (r#"{"name":"é"}"#, &"application/json".parse().unwrap())
    );
    for absent in [RootOptions::default(), document().disable(true)] {
        assert_eq!(call(with_root(absent).layer(App::default()), get("/")).await.body(), "hello");
    }
    assert_eq!(call(with_root(document()).root().unwrap(), get("/mounted")).await.body(), response.body());
    layer_contract::early_reply_frees_the_permit(with_root(document()), get("/")).await;
    layer_contract::refuses_grpc_with(with_root(document()), get("/"), GrpcCode::Unimplemented).await;
}

#[tokio::test]
async fn the_favicon_is_read_at_start_up() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("icon.PNG");
    let make =
        |favicon: FaviconOptions| FixedRouteLayer::new(FixedRouteOptions::default().favicon(favicon.path(&path)));
    assert_eq!(make(FaviconOptions::default()).unwrap_err().setting(), "favicon.path");
    assert!(make(FaviconOptions::default().disable(true)).unwrap().favicon().is_none());
    fs::write(&path, vec![0; (1 << 20) + 1]).unwrap();
    assert!(make(FaviconOptions::default()).unwrap_err().problem().contains("1 MiB"));

    fs::write(&path, "pixels").unwrap();
    let layer = make(FaviconOptions::default().max_age(Duration::from_secs(60))).unwrap();
    fs::remove_file(&path).unwrap();
    let response = call(layer.layer(App::default()), get("/favicon.ico")).await;
    assert_eq!(
        [&response.headers()["content-type"], &response.headers()["cache-control"]],
        ["image/png", "public, max-age=60"]
    );
    assert_eq!(response.body(), "pixels");
}

#[cfg(feature = "serde")]
#[test]
fn options_are_one_serde_struct() {
    layer_contract::options_are_one_serde_struct::<FaviconOptions>(&["disable", "path", "urlPath", "maxAge"]);
    layer_contract::options_are_one_serde_struct::<RootOptions>(&["disable", "data", "path"]);
}
