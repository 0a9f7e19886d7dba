//! Who gets an answer, and how often it is made.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use api_docs::{ApiDocsLayer, ApiDocsOptions, DocsOptions, Expose, OpenApiOptions};
use axum::{
    Router,
    extract::Request,
    middleware::{Next, from_fn},
    routing,
};
use http::StatusCode;
use layer_contract::{
    App,
    support::{GrpcCode, call, get, request},
};
use tower::Layer;

use crate::harness::{LIBRARY, builder, fetch, with_forms, with_page};

layer_contract::suite!(with_forms(LIBRARY));

const PATHS: [&str; 5] = ["/openapi.json", "/docs", "/docs/page.css", "/docs/page.js", "/docs/try-it.js"];

#[tokio::test]
async fn early_replies_keep_the_contract() {
    layer_contract::early_reply_frees_the_permit(with_forms(LIBRARY), get("/docs")).await;
    layer_contract::refuses_grpc_with(with_forms(LIBRARY), get("/docs"), GrpcCode::Unimplemented).await;
}

#[tokio::test]
async fn only_the_exposed_modes_answer() {
    for (expose, open) in [
        (Expose::Development, &["development"][..]),
        (Expose::Production, &["production"]),
        (Expose::All, &["development", "production", "staging"]),
    ] {
        for mode in ["development", "production", "staging"] {
            let options = ApiDocsOptions::default().openapi(OpenApiOptions::default().expose(expose));
            let app = Router::new().layer(builder(LIBRARY).mode(mode).options(options).build().unwrap());
            for path in PATHS {
                let expected = if open.contains(&mode) { 200 } else { 404 };
                assert_eq!(call(app.clone(), get(path)).await.status(), expected, "{expose:?} {mode} {path}");
            }
        }
    }
    assert!(ApiDocsLayer::builder(LIBRARY).build().unwrap().routes().is_empty(), "no mode means production");
}

#[tokio::test]
async fn the_routes_move_and_turn_off() {
    let options = ApiDocsOptions::default()
        .openapi(OpenApiOptions::default().path("/spec"))
        .docs(DocsOptions::default().path("/"));
    let moved = builder(LIBRARY).options(options).build().unwrap();
    let page = fetch(&moved, "/").await.into_body();
    assert!(page.contains(r#"href="/page.css""#) && page.contains(r#"href="/spec""#));
    assert_eq!(fetch(&moved, "/page.css").await.headers()["content-type"], "text/css; charset=utf-8");
    assert_eq!(fetch(&moved, "/docs").await.body(), "hello");

    let paths = |layer: ApiDocsLayer| layer.routes().iter().map(|route| route.path().to_owned()).collect::<Vec<_>>();
    assert_eq!(paths(with_page(LIBRARY, DocsOptions::default().disable(true)).build().unwrap()), ["/openapi.json"]);
    let off = ApiDocsOptions::default().openapi(OpenApiOptions::default().disable(true));
    assert!(paths(builder(LIBRARY).options(off).build().unwrap()).is_empty());
    assert_eq!(
        with_page(LIBRARY, DocsOptions::default().path("/openapi.json")).build().unwrap_err().setting(),
        "docs.path"
    );
}

#[tokio::test]
async fn a_guard_covers_the_document_the_page_and_the_assets_and_nothing_else() {
    let guard = from_fn(async |request: Request, next: Next| match request.headers().contains_key("x-staff") {
        true => Ok(next.run(request).await),
        false => Err((StatusCode::FORBIDDEN, "staff only")),
    });
    let app = Router::new().route("/hello", routing::get(async || "hi")).layer(with_forms(LIBRARY).guard(guard));
    for path in PATHS.into_iter().chain(["/docs/", "/docs?version=v2"]) {
        assert_eq!(call(app.clone(), get(path)).await.body(), "staff only", "{path}");
        assert_eq!(call(app.clone(), request("GET", path, &[("x-staff", "1")])).await.status(), 200, "{path}");
    }
    assert_eq!(call(app, get("/hello")).await.body(), "hi");
}

#[tokio::test]
async fn every_reply_has_a_tag_that_earns_a_304() {
    let service = with_forms(LIBRARY).layer(App::default());
    for path in PATHS.into_iter().chain(["/openapi.json?version=v2"]) {
        let first = call(service.clone(), get(path)).await;
        let ask = |tag| call(service.clone(), request("GET", path, &[("if-none-match", tag)]));
        let again = ask(first.headers()["etag"].to_str().unwrap()).await;
        assert_eq!((again.status().as_u16(), again.body().as_str()), (304, ""), "{path}");
        assert_eq!(ask("\"other\"").await.body(), first.body());
    }
}

#[tokio::test]
async fn a_page_is_made_on_first_use_once_per_known_version() {
    let made = Arc::new(AtomicUsize::new(0));
    let counter = made.clone();
    let layout = builder(LIBRARY).layout_with(move |page| {
        counter.fetch_add(1, Relaxed);
        format!("<title>{}</title>{}<header>Mine</header>{}", page.title, page.head, page.body)
    });
    let layer = layout.build().unwrap();
    assert_eq!(made.load(Relaxed), 0);
    for path in ["/docs", "/docs/", "/docs?version=", "/docs?version=v2", "/docs?x=1&version=%762"] {
        let page = fetch(&layer, path).await;
        assert!(
            page.body().starts_with("<title>Library · API reference</title>") && page.body().contains("<header>Mine")
        );
        assert!(page.headers().contains_key("content-security-policy"));
    }
    for path in ["/docs?version=v3", "/openapi.json?version=v3"] {
        assert_eq!(fetch(&layer, path).await.status(), 404);
    }
    assert_eq!(made.load(Relaxed), 2);
}

#[cfg(feature = "serde")]
#[test]
fn options_are_one_serde_struct() {
    layer_contract::options_are_one_serde_struct::<ApiDocsOptions>(&["openapi", "docs"]);
}
