use api_docs::{ApiDocsBuilder, ApiDocsLayer, ApiDocsOptions, DocsOptions};
use axum::Router;
use http::Response;
use layer_contract::{
    App,
    support::{call, get, json},
};
use serde::Serialize;
use serde_json::Value;
use tower::Layer;

pub(crate) const LIBRARY: &str = include_str!("documents/library-3.1.json");

/// It leaves any element or attribute that fails to escape it.
pub(crate) const MARKUP: &str = r#"'"></textarea></title><img src=x class=injected><script>alert(1)</script>"#;

/// With [`MARKUP`] in every text.
pub(crate) fn markup_document() -> String {
    include_str!("documents/markup-3.0.json").replace('§', &MARKUP.replace('"', "\\\""))
}

pub(crate) fn builder(document: impl Serialize) -> ApiDocsBuilder {
    ApiDocsLayer::builder(document).mode("development")
}

pub(crate) fn with_page(document: impl Serialize, options: DocsOptions) -> ApiDocsBuilder {
    builder(document).options(ApiDocsOptions::default().docs(options))
}

pub(crate) fn with_forms(document: impl Serialize) -> ApiDocsLayer {
    with_page(document, DocsOptions::default().try_it(true)).build().unwrap()
}

pub(crate) async fn fetch(layer: &ApiDocsLayer, path: &str) -> Response<String> {
    call(layer.layer(App::default()), get(path)).await
}

pub(crate) async fn served(builder: ApiDocsBuilder) -> Value {
    json(&fetch(&builder.build().unwrap(), "/openapi.json").await)
}

pub(crate) async fn page_of(document: impl Serialize) -> String {
    fetch(&with_forms(document), "/docs").await.into_body()
}

/// What a reader sees of the element with this id, up to the end of its article.
pub(crate) fn text_of(page: &str, id: &str) -> String {
    let article = page.split_once(&format!(" id=\"{id}\"")).expect(id).1.split("</article>").next().unwrap();
    let text: Vec<_> = article.split('<').filter_map(|part| Some(part.split_once('>')?.1)).collect();
    let text = text.join(" ").replace("&#34;", "\"").replace("&#39;", "'").replace("&#38;", "&");
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[track_caller]
pub(crate) fn assert_shows(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in {text:?}");
    }
}

/// Serves `app` on loopback, and gives its origin.
pub(crate) async fn serve(app: Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, app).into_future());
    origin
}
