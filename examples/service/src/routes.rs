use std::{io, time::Duration};

use axum::{
    Extension, Json, Router,
    extract::{Path, Query, State},
    http::{header::ACCEPT_LANGUAGE, request::Parts},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use kit::{
    CancellationToken, ClientAddr, HttpError, Live,
    metrics_route::{Counter, Labelled},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{settings::Demo, streams};

#[derive(Clone)]
pub(crate) struct AppState {
    pub(crate) demo: Live<Demo>,
    pub(crate) user_lookups: Labelled<Counter, 1>,
    pub(crate) shutdown: CancellationToken,
}

pub(crate) fn router(state: AppState) -> Router {
    Router::new()
        .route("/hello", get(hello))
        .route("/users/{id}", get(user))
        .route("/whoami", get(whoami))
        .route("/echo", post(echo))
        .route("/slow", get(slow))
        .route("/fail", get(fail))
        .route("/panic", get(panic))
        .route("/settings", get(settings))
        .route("/sse", get(streams::events))
        .route("/ws", get(streams::echo_socket))
        .with_state(state)
}

#[derive(Serialize)]
struct Hello {
    hello: &'static str,
}

async fn hello() -> Json<Hello> {
    Json(Hello { hello: "world" })
}

#[derive(Serialize)]
struct User {
    id: u64,
    name: String,
}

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

async fn whoami(client: Option<ClientAddr>, Extension(language): Extension<Language>) -> Json<Value> {
    Json(json!({ "ip": client.map(|client| client.0), "language": language }))
}

async fn echo(Json(value): Json<Value>) -> Json<Value> {
    Json(value)
}

#[derive(Serialize, Deserialize)]
struct Slow {
    ms: u64,
}

async fn slow(Query(slow): Query<Slow>) -> Json<Slow> {
    tokio::time::sleep(Duration::from_millis(slow.ms)).await;
    Json(slow)
}

/// The cause goes to the log. The client sees a plain 500.
async fn fail() -> Result<(), HttpError> {
    Err(io::Error::other("the database refused the password hunter2"))?
}

async fn panic() -> &'static str {
    panic!("the password hunter2 was a surprise")
}

async fn settings(State(state): State<AppState>) -> Response {
    Json(&*state.demo.get()).into_response()
}
