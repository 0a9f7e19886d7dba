//! What is merged into the document, and what is refused.

use api_docs::{ApiDocsBuilder, ApiDocsOptions, OpenApiOptions};
use layer_contract::support::json as json_of;
use layer_core::{Answer, BuiltinRoute};
use serde_json::{Value, json};

use crate::harness::{LIBRARY, builder, fetch, served, with_forms};

fn with_paths(paths: Value) -> Value {
    json!({ "openapi": "3.0.3", "paths": paths })
}

fn with_options(document: impl serde::Serialize, options: OpenApiOptions) -> ApiDocsBuilder {
    builder(document).options(ApiDocsOptions::default().openapi(options))
}

fn object(value: Value) -> serde_json::Map<String, Value> {
    serde_json::from_value(value).unwrap()
}

#[tokio::test]
async fn info_comes_from_the_options_then_the_document_then_the_package() {
    let info = async |builder: ApiDocsBuilder| served(builder.package("shop", "1.4.0")).await["info"].take();
    assert_eq!(info(builder(with_paths(json!({})))).await, json!({ "title": "shop", "version": "1.4.0" }));
    let merged = info(with_options(LIBRARY, OpenApiOptions::default().info(object(json!({ "version": 3 }))))).await;
    assert_eq!((&merged["title"], &merged["version"]), (&json!("Library"), &json!("3")));
}

#[tokio::test]
async fn servers_and_schemes_are_merged_in() {
    let key = json!({ "type": "apiKey", "in": "query", "name": "k" });
    let options =
        OpenApiOptions::default().servers([json!({ "url": "/api" })]).security_schemes(object(json!({ "key": key })));
    let document = served(with_options(LIBRARY, options)).await;
    assert_eq!([&document["servers"][0]["url"], &document["servers"][1]["description"]], ["/api", "Production"]);
    let schemes = &document["components"]["securitySchemes"];
    assert_eq!((&schemes["key"], &schemes["login"]["scheme"]), (&key, &json!("basic")));

    let no_url = with_options(LIBRARY, OpenApiOptions::default().servers([json!("/api")]));
    assert_eq!(no_url.build().unwrap_err().setting(), "openapi.servers");
}

#[tokio::test]
async fn bearer_auth_is_added_only_once_it_is_named() {
    let schemes = async |security| {
        served(builder(with_paths(json!({ "/a": { "get": { "security": security } } })))).await["components"]["securitySchemes"].take()
    };
    assert_eq!(schemes(json!([])).await, Value::Null);
    assert_eq!(
        schemes(json!([{ "bearerAuth": [] }])).await,
        json!({ "bearerAuth": { "type": "http", "scheme": "bearer" } })
    );
}

#[tokio::test]
async fn ops_routes_are_public_and_operations_gain_the_default_response() {
    let route =
        |path| BuiltinRoute::new("path", path, |_| Answer::Now(Default::default())).unwrap().described("Health");
    let own = json!({ "default": { "description": "Mine" } });
    let mut document = with_paths(json!({ "/a": { "get": {}, "put": { "responses": own } } }));
    document["components"] = json!({ "responses": { "Error": { "description": "Taken" } } });
    let builder =
        builder(document).ops_routes(&[route("/health").named()]).default_response(json!({ "description": "Ours" }));
    let document = served(builder).await;

    let paths = &document["paths"];
    for path in ["/health", "/health/{name}"] {
        assert_eq!((&paths[path]["get"]["tags"], &paths[path]["get"]["security"]), (&json!(["ops"]), &json!([])));
    }
    let reference = paths["/a"]["get"]["responses"]["default"]["$ref"].as_str().unwrap();
    assert_eq!(document.pointer(&reference[1..]).unwrap()["description"], "Ours");
    assert_eq!(document["components"]["responses"]["Error"]["description"], "Taken");
    assert_eq!(paths["/a"]["put"]["responses"], own);
    assert_eq!(paths.as_object().unwrap().len(), 3, "the docs never list themselves");
}

#[tokio::test]
async fn a_version_has_its_own_operations_and_the_unversioned_ones() {
    let layer = with_forms(LIBRARY);
    let listed = async |query: &str| {
        let document = json_of(&fetch(&layer, &format!("/openapi.json{query}")).await);
        assert_eq!(document["x-versions"], json!(["v1", "v2", "v10"]));
        let items = document["paths"].as_object().unwrap().values().flat_map(|item| item.as_object().unwrap().values());
        let mut verbs: Vec<_> =
            items.filter_map(|operation| operation["summary"].as_str()?.split(' ').next()).collect();
        verbs.sort_unstable();
        (verbs.join(" "), document["paths"].as_object().unwrap().len())
    };
    assert_eq!(listed("").await, ("Add Read Remove Replace Search".into(), 3));
    assert_eq!(listed("?version=v1").await, ("Read Remove".into(), 1));
    assert_eq!(listed("?version=v2").await, ("Add Read Remove Search".into(), 2));
    assert_eq!(listed("?version=v10").await, ("Read Replace".into(), 2));
}

#[tokio::test]
async fn text_with_a_bom_and_crlf_gives_the_clean_files_document() {
    assert_eq!(
        served(builder(format!("\u{feff}{}", LIBRARY.replace('\n', "\r\n")))).await,
        served(builder(LIBRARY)).await
    );
}

#[test]
fn an_incomplete_scheme_is_refused_by_name() {
    let flow = |name: &str, flow| json!({ "type": "oauth2", "flows": { name: flow } });
    for (scheme, missing) in [
        (json!({ "type": "http" }), "`scheme`"),
        (json!({ "type": "apiKey", "in": "header" }), "`name`"),
        (json!({ "type": "apiKey", "name": "k", "in": "body" }), "`in`"),
        (json!({ "type": "openIdConnect" }), "`openIdConnectUrl`"),
        (json!({ "type": "oauth2" }), "`flows`"),
        (flow("implicit", json!({ "scopes": {} })), "`authorizationUrl`"),
        (flow("authorizationCode", json!({ "authorizationUrl": "/a", "scopes": {} })), "`tokenUrl`"),
        (flow("password", json!({ "tokenUrl": "/t" })), "`scopes`"),
        (flow("magic", json!({})), "no flow \"magic\""),
        (json!("bearer"), "`type`"),
    ] {
        let schemes = json!({ "mine": scheme });
        let in_document = builder(json!({ "openapi": "3.1.0", "components": { "securitySchemes": schemes } }));
        for builder in [in_document, with_options(LIBRARY, OpenApiOptions::default().security_schemes(object(schemes)))]
        {
            let error = builder.mode("production").build().unwrap_err().to_string();
            assert!(error.contains("mine") && error.contains(missing), "{error}");
        }
    }
}

#[test]
fn what_is_not_openapi_is_refused_with_the_reason() {
    for (document, reason) in [
        (json!([]), "it is not an object"),
        (json!("openapi: 3.1.0"), "it is not JSON (expected value at line 1 column 1)"),
        (json!({ "name": "shop" }), "it has no `openapi` field"),
        (json!({ "swagger": "2.0" }), "it is Swagger \"2.0\""),
        (json!({ "openapi": "3.10.0" }), "its `openapi` field is \"3.10.0\""),
        (json!({ "openapi": "3.1.0", "info": "shop" }), "`info` is not an object"),
        (with_paths(json!([])), "`paths` is not an object"),
        (with_paths(json!({ "a": {} })), "the path \"a\" does not start with `/`"),
        (with_paths(json!({ "/a": { "get": { "responses": [] } } })), "`responses of get /a` is not an object"),
        (
            with_paths(json!({ "/a": { "get": { "security": [{ "key": [] }] } } })),
            "GET /a names the scheme \"key\", which is not declared",
        ),
    ] {
        let error = builder(document).build().unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
}

#[tokio::test]
async fn ops_routes_stay_out_of_the_apps_prefix_but_not_out_of_a_proxys() {
    let route = BuiltinRoute::new("path", "/ping", |_| Answer::Now(Default::default())).unwrap();
    let servers = async |builder: ApiDocsBuilder| {
        served(builder.ops_routes(std::slice::from_ref(&route))).await["paths"]["/ping"]["get"]["servers"].take()
    };
    assert_eq!(servers(builder(LIBRARY)).await, json!([{ "url": "/" }]));
    assert_eq!(
        servers(with_options(LIBRARY, OpenApiOptions::default().servers([json!({ "url": "/proxy" })]))).await,
        Value::Null
    );
}

#[tokio::test]
async fn nothing_of_the_users_is_lost_to_a_reference_a_version_or_the_pages_path() {
    let old = "#/paths/~1v1~1a/get/responses/200";
    let layer = with_forms(with_paths(json!({
        "/docs": { "post": {} },
        "/v1/a": { "get": { "responses": { "200": { "description": "Shared", "x-self": { "$ref": old } } } } },
        "/v2/a": { "get": { "responses": { "200": { "$ref": old } } } },
        "/b": { "$ref": "#/paths/~1docs", "get": {} },
    })));
    let document = json_of(&fetch(&layer, "/openapi.json?version=v2").await);
    let follow = |from: &Value| document.pointer(&from["$ref"].as_str().unwrap()[1..]).unwrap();
    assert_eq!(
        follow(&follow(&document["paths"]["/v2/a"]["get"]["responses"]["200"])["x-self"])["description"],
        "Shared"
    );
    assert_eq!(
        [&document["paths"]["/docs"], &document["paths"]["/b"]],
        [&json!({ "post": {} }), &json!({ "get": {}, "post": {} })]
    );

    let to_text = with_paths(json!({ "/ping": { "$ref": "#/openapi" } }));
    assert!(builder(to_text).build().unwrap_err().to_string().contains("`/ping` is not an object"));
}
