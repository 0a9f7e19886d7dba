//! What the page says, with no script run.

use api_docs::ApiDocsLayer;
use layer_contract::support::seeded;
use proptest::{prelude::*, sample::Index};
use serde_json::{Map, Value, json};

use crate::harness::{LIBRARY, assert_shows, builder, fetch, markup_document, page_of, text_of};

#[tokio::test]
async fn an_operation_shows_its_parameters_body_responses_security_and_samples() {
    let page = page_of(LIBRARY).await;
    assert_shows(
        &text_of(&page, "op-get/v2/books"),
        &[
            "Search the catalogue get /v2/books Finds books",
            "Public Query parameters q string required Words to look for.",
            "format array of Format string One of hardback paperback audio",
            "limit integer Default 20 Maximum 100",
            "200 One page of books application/json array of Book",
            "curl 'https://eu.example.com/v2/books?q=tide%20tables'",
            r#""title": "Tide Tables""#,
            r#""id": 1"#,
        ],
    );
    let add = text_of(&page, "op-post/v2/books");
    assert_shows(
        &add,
        &[
            "Needs bearerAuth Body required application/json Book id integer (int64) required read-only title string required",
            "published string (date) nullable",
            "Headers Location string (uri)",
            "#/components/responses/Gone unresolved",
            "curl -X POST 'https://eu.example.com/v2/books' \\ -H 'Authorization: Bearer TOKEN' \\ -H 'Content-Type: application/json' \\ --data-raw '{",
        ],
    );
    assert!(!add.contains(r#""id": 1"#), "a request has no read-only field");
    assert_shows(
        &text_of(&page, "op-put/v10/books/~7Bid~7D/cover"),
        &[
            "deprecated",
            "Needs key or login Path parameters id integer required",
            "/v10/books/7/cover' \\ -H 'x-api-key: KEY' \\ --form-string 'caption=string' \\ -F 'image=@FILE'",
        ],
    );
    assert_shows(&text_of(&page, "webhook-postoverdue"), &["A loan is overdue", "Example payload"]);
}

#[tokio::test]
async fn schemas_show_alternatives_recursion_and_what_dangles() {
    assert_shows(
        &text_of(&page_of(LIBRARY).await, "schema-Shelf"),
        &[
            "holds one of One of (2) Book Fields (4)",
            "A gap integer",
            "room #/components/schemas/Room unresolved",
            "shelves array of Shelf recursive",
        ],
    );
    let page = page_of(markup_document()).await;
    assert_shows(
        &text_of(&page, "schema-Tree"),
        &["height number nullable Above 2", "unresolved", "parent Tree recursive"],
    );
    assert_shows(&text_of(&page, "schema-Loop"), &["Loop recursive"]);
    assert!(page.contains("height&#34;: 2.5"));
}

#[tokio::test]
async fn every_link_within_the_page_has_one_target() {
    for page in [page_of(LIBRARY).await, page_of(markup_document()).await] {
        let links: Vec<_> = page.split(" href=\"#").skip(1).map(|rest| rest.split('"').next().unwrap()).collect();
        assert!(links.len() > 10);
        links.iter().for_each(|id| assert_eq!(page.matches(&format!(" id=\"{id}\"")).count(), 1, "{id}"));
    }
}

#[tokio::test]
async fn the_version_switch_marks_the_current_one_and_forms_are_optional() {
    let page = fetch(&builder(LIBRARY).build().unwrap(), "/docs?version=v10").await;
    assert_shows(
        page.body(),
        &[r#"<a href="?version=v2">v2"#, r#"<a href="?version=v10" aria-current="page">"#, "/openapi.json?version=v10"],
    );
    assert!(["Add a book", "<form", "data-scheme", "try-it.js"].iter().all(|absent| !page.body().contains(absent)));
    let policy = page.headers()["content-security-policy"].to_str().unwrap();
    assert!(policy.starts_with("default-src 'none'; script-src 'self';") && !policy.contains("unsafe"));
}

/// Each schema refers to the next three, so that following them all would never end.
fn tangled(size: usize) -> Value {
    let to = |index: usize| json!({ "$ref": format!("#/components/schemas/S{}", index % size) });
    let schema =
        |at| (format!("S{at}"), json!({ "properties": { "a": to(at + 1), "b": to(at + 2), "c": to(at + 3) } }));
    let response = |at| json!({ "200": { "content": { "application/json": { "schema": to(at) } } } });
    let path = |at| (format!("/p{at}"), json!({ "get": { "responses": response(at) } }));
    let (paths, schemas): (Map<_, _>, Map<_, _>) = (0..size).map(|at| (path(at), schema(at))).unzip();
    json!({ "openapi": "3.1.0", "paths": paths, "components": { "schemas": schemas } })
}

#[tokio::test]
async fn the_page_grows_no_faster_than_a_tangled_document() {
    let (small, large) = (page_of(tangled(20)).await.len(), page_of(tangled(200)).await.len());
    assert!(large < small * 11, "{small} bytes became {large}");
}

#[tokio::test]
async fn a_large_shared_response_is_spelled_out_once() {
    let fields: Map<_, _> = (0..300).map(|index| (format!("field{index}"), json!({ "type": "string" }))).collect();
    let path = |at| {
        (format!("/p{at}"), json!({ "get": { "responses": { "400": { "$ref": "#/components/responses/Big" } } } }))
    };
    let big = json!({ "content": { "application/json": { "schema": { "properties": fields } } } });
    let paths: Map<_, _> = (0..9).map(path).collect();
    let page =
        page_of(json!({ "openapi": "3.1.0", "paths": paths, "components": { "responses": { "Big": big } } })).await;
    assert_eq!((page.matches(">field299<").count(), page.matches(r##"#op-get/p0">As in an earlier"##).count()), (1, 8));
}

async fn shown(post: Value, schemas: Value) -> String {
    let (paths, components) = (json!({ "/a": { "post": post } }), json!({ "schemas": schemas }));
    let document =
        json!({ "openapi": "3.1.0", "servers": [{ "url": "api" }], "paths": paths, "components": components });
    text_of(&page_of(document).await, "op-post/a")
}

#[tokio::test]
async fn bases_are_shared_and_refined() {
    let to = |name| json!({ "$ref": format!("#/components/schemas/{name}") });
    let with_base = |fields| json!({ "allOf": [to("Pet"), { "properties": fields }] });
    let pet = json!({ "properties": { "kind": { "type": "string", "description": "Which." } }, "oneOf": [to("Cat"), to("Dog")] });
    let cat = with_base(json!({ "kind": { "const": "cat" }, "foe": to("Dog") }));
    let schemas = json!({ "Pet": pet, "Cat": cat, "Dog": with_base(json!({ "kind": { "const": "dog" } })) });
    let text =
        shown(json!({ "requestBody": { "content": { "application/json": { "schema": to("Cat") } } } }), schemas).await;
    assert_shows(
        &text,
        &[
            "kind string Which. Always cat",
            "foe Dog Fields (1) kind string Which. Always dog",
            r#""foe": { "kind": "dog" }"#,
            r#""kind": "cat""#,
        ],
    );
}

#[tokio::test]
async fn a_curl_line_follows_each_style_and_kind_of_body() {
    let list = json!({ "type": "array", "example": [1, 2] });
    let object = json!({ "required": ["min"], "properties": { "min": { "type": "number", "minimum": 0, "exclusiveMaximum": 0.3 } } });
    let parameters = [("a", "form", &list), ("b", "pipeDelimited", &list), ("c", "deepObject", &object), ("d", "form", &object)]
        .map(|(name, style, schema)| json!({ "name": name, "in": "query", "required": true, "style": style, "schema": schema }));
    let text = shown(json!({ "parameters": parameters }), json!({})).await;
    assert_shows(&text, &["'http://HOST/api/a?a=1&a=2&b=1%7C2&c%5Bmin%5D=0.15&min=0.15'"]);

    let fields = json!({ "files": { "items": { "type": "string", "format": "binary" } }, "id": { "readOnly": true }, "note": {} });
    for (media_type, options) in [
        ("multipart/form-data", "/a' \\ -F 'files=@FILE' \\ --form-string 'note=Hi' Try it"),
        ("application/xml", "--data-binary @FILE"),
    ] {
        let content = json!({ media_type: { "schema": { "properties": fields }, "example": { "note": "Hi" } } });
        assert_shows(&shown(json!({ "requestBody": { "content": content } }), json!({})).await, &[options]);
    }
}

fn pointers(value: &Value, at: &str, all: &mut Vec<String>) {
    all.push(at.into());
    let keys = value.as_object().into_iter().flatten().map(|(key, child)| (key.replace('/', "~1"), child));
    let places = value.as_array().into_iter().flatten().enumerate().map(|(index, child)| (index.to_string(), child));
    keys.chain(places).for_each(|(key, child)| pointers(child, &format!("{at}/{key}"), all));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_damaged_document_is_refused_or_served(damage in prop::collection::vec(any::<(Index, Index)>(), 1..6)) {
        let mut document: Value = serde_json::from_str(LIBRARY).unwrap();
        let wrong = [json!(null), json!(1), json!(""), json!([[]]), json!({}), json!({ "$ref": "#" }), json!({ "$ref": "#/tags" })];
        for (place, value) in damage {
            let mut all = Vec::new();
            pointers(&document, "", &mut all);
            *document.pointer_mut(place.get::<String>(&all)).unwrap() = value.get(&wrong).clone();
        }
        let route = layer_core::BuiltinRoute::new("path", "/v2/books", |_| unreachable!()).unwrap();
        if let Ok(layer) = ApiDocsLayer::builder(document).mode("development").default_response(json!({})).ops_routes(&[route]).build() {
            let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
            prop_assert_eq!(runtime.block_on(fetch(&layer, "/docs")).status(), 200);
        }
    }
}
