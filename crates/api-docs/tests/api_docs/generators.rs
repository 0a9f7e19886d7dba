//! Documents as utoipa and aide make them.

use aide::axum::{ApiRouter, routing::post_with};
use axum::Json;
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa_axum::{router::OpenApiRouter, routes};

use crate::harness::{assert_shows, builder, page_of, served, text_of};

#[derive(Serialize, Deserialize, utoipa::ToSchema, schemars::JsonSchema)]
struct Comment {
    /// What was said.
    text: String,
    mood: Option<Mood>,
    #[schema(no_recursion)]
    replies: Vec<Comment>,
}

#[derive(Serialize, Deserialize, utoipa::ToSchema, schemars::JsonSchema)]
enum Mood {
    Glad,
    Cross,
}

/// Add a comment
#[utoipa::path(post, path = "/comments", request_body = Comment, responses((status = OK, body = Comment)))]
async fn add(comment: Json<Comment>) -> Json<Comment> {
    comment
}

async fn assert_renders(document: impl Serialize + Clone) {
    let info = served(builder(document.clone()).package("forum", "0.3.0")).await["info"].take();
    assert_eq!(info, json!({ "title": "forum", "version": "0.3.0" }));
    assert_shows(
        &text_of(&page_of(document).await, "op-post/comments"),
        &[
            "Add a comment post /comments",
            "Body required application/json Comment text string required What was said.",
            "replies array of Comment required recursive",
            "mood Mood string nullable One of Glad Cross",
            r#""mood": "Glad""#,
            r#""replies": []"#,
        ],
    );
}

#[tokio::test]
async fn utoipas_document_renders() {
    assert_renders(OpenApiRouter::<()>::new().routes(routes!(add)).into_openapi()).await;
}

#[tokio::test]
async fn aides_document_renders() {
    let mut document = aide::openapi::OpenApi::default();
    let route = post_with(add, |operation| operation.summary("Add a comment"));
    let _ = ApiRouter::<()>::new().api_route("/comments", route).finish_api(&mut document);
    assert_renders(document).await;
}
