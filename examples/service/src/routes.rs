use std::{io, time::Duration};

use axum::{
    Extension, Json,
    extract::{Path, Query, State},
    http::{
        HeaderMap,
        header::{ACCEPT_LANGUAGE, AUTHORIZATION},
        request::Parts,
    },
    response::{IntoResponse, Response},
};
use kit::{
    CancellationToken, ClientAddr, HttpError, Live,
    metrics_route::{Counter, Labelled},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::{router::OpenApiRouter, routes};

use crate::{settings::Demo, streams};

#[derive(Clone)]
pub(crate) struct AppState {
    pub(crate) demo: Live<Demo>,
    pub(crate) user_lookups: Labelled<Counter, 1>,
    pub(crate) shutdown: CancellationToken,
}

/// Each handler's attribute declares its route, for the router and for the OpenAPI document.
pub(crate) fn router(state: AppState) -> OpenApiRouter {
    OpenApiRouter::new()
        .routes(routes!(hello))
        .routes(routes!(user))
        .routes(routes!(whoami))
        .routes(routes!(echo))
        .routes(routes!(slow))
        .routes(routes!(fail))
        .routes(routes!(panic))
        .routes(routes!(settings))
        .routes(routes!(streams::events))
        .routes(routes!(streams::echo_socket))
        .with_state(state)
}

#[derive(Serialize, ToSchema)]
struct Hello {
    hello: &'static str,
}

/// Say hello
#[utoipa::path(get, path = "/hello", tag = "basics", responses((status = OK, body = Hello)))]
async fn hello() -> Json<Hello> {
    Json(Hello { hello: "world" })
}

#[derive(Serialize, ToSchema)]
struct User {
    id: u64,
    name: String,
}

/// Find a user
///
/// Every id has one, except `0`.
#[utoipa::path(get, path = "/users/{id}", tag = "basics", responses((status = OK, body = User)))]
async fn user(State(state): State<AppState>, Path(id): Path<u64>) -> Result<Json<User>, HttpError> {
    state.user_lookups.with([if id == 0 { "missing" } else { "found" }]).inc();
    if id == 0 {
        return Err(HttpError::not_found("No such user").code("no_user").data(json!({ "id": id })));
    }
    Ok(Json(User { id, name: format!("User {id}") }))
}

/// A value that is built for each request.
#[derive(Clone, Serialize)]
pub(crate) struct Language(Option<String>);

impl Language {
    pub(crate) fn of(head: &Parts) -> Self {
        let accepted = head.headers.get(ACCEPT_LANGUAGE).and_then(|value| value.to_str().ok());
        Self(accepted.and_then(|list| list.split([',', ';']).next()).map(String::from))
    }
}

/// Describe the caller
///
/// A bearer token is welcome. This example only reports whether there was one.
#[utoipa::path(get, path = "/whoami", tag = "basics", security(("bearerAuth" = []), ()), responses((status = OK, body = Value)))]
async fn whoami(
    client: Option<ClientAddr>,
    Extension(language): Extension<Language>,
    headers: HeaderMap,
) -> Json<Value> {
    Json(
        json!({ "ip": client.map(|client| client.0), "language": language, "hasToken": headers.contains_key(AUTHORIZATION) }),
    )
}

/// Echo any JSON
#[utoipa::path(post, path = "/echo", tag = "basics", request_body(content = Value, example = json!({ "any": ["thing"] })), responses((status = OK, body = Value)))]
async fn echo(Json(value): Json<Value>) -> Json<Value> {
    Json(value)
}

#[derive(Serialize, Deserialize, IntoParams, ToSchema)]
struct Slow {
    /// How long to wait, in milliseconds.
    #[param(example = 250)]
    ms: u64,
}

/// Answer late
#[utoipa::path(get, path = "/slow", tag = "trouble", params(Slow), responses((status = OK, body = Slow)))]
async fn slow(Query(slow): Query<Slow>) -> Json<Slow> {
    tokio::time::sleep(Duration::from_millis(slow.ms)).await;
    Json(slow)
}

/// Fail
///
/// The cause goes to the log. The client sees a plain 500.
#[utoipa::path(get, path = "/fail", tag = "trouble")]
async fn fail() -> Result<(), HttpError> {
    Err(io::Error::other("the database refused the password hunter2"))?
}

/// Panic
#[utoipa::path(get, path = "/panic", tag = "trouble")]
async fn panic() -> &'static str {
    panic!("the password hunter2 was a surprise")
}

/// Read the live settings
#[utoipa::path(get, path = "/settings", tag = "basics", responses((status = OK, body = Demo)))]
async fn settings(State(state): State<AppState>) -> Response {
    Json(&*state.demo.get()).into_response()
}
