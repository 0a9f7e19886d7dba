//! The real program, with real upstreams, Redis and nginx.
#![cfg(unix)]

mod access_log;
mod config;
mod edge;
mod guards;
mod replicas;
mod streams;
mod upstream;

use http::Response;
use layer_contract::support::{Client, Launch, Process, request};
use serde_json::Value;

const PROGRAM: &str = env!("CARGO_BIN_EXE_gateway");

fn gateway(config: &Value) -> Launch {
    Launch::new(PROGRAM).file("default.json", config.to_string())
}

async fn ask(gateway: &Process, path: &str, headers: &[(&str, &str)]) -> Response<String> {
    Client::once(gateway.addr, request("GET", path, headers)).await
}

async fn status(gateway: &Process, path: &str, headers: &[(&str, &str)]) -> u16 {
    ask(gateway, path, headers).await.status().as_u16()
}
