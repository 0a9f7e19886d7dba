//! The real program, on a real Redis.
#![cfg(unix)]

mod commands;
mod faults;

use std::{fs, process::Stdio};

use layer_contract::support::{Certificate, Ended, Launch, Process, RedisServer, spare_port, until};
use serde_json::{Value, json};

const PROGRAM: &str = env!("CARGO_BIN_EXE_events");
const SCHEMAS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/schemas");

fn events(redis: &RedisServer, args: &str) -> Launch {
    let mut launch = Launch::new(PROGRAM).args(&args.split(' ').collect::<Vec<_>>()).args(&[
        "--redis",
        &redis.url(),
        "--prefix",
        "shop",
    ]);
    if args == "dispatcher" {
        launch = launch.args(&["--schemas", SCHEMAS]);
    }
    launch
}

async fn taking_events(launch: Launch) -> Process {
    let process = launch.spawn();
    until(async || process.stderr().contains("taking events")).await;
    process
}

fn with_input(mut launch: Launch, input: impl AsRef<[u8]>) -> Launch {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, input).unwrap();
    launch.command.stdin(Stdio::from(file.reopen().unwrap()));
    launch
}

async fn publish(redis: &RedisServer, input: impl AsRef<[u8]>) -> Ended {
    with_input(events(redis, "publish --service till"), input).spawn().ended().await
}

async fn output(redis: &RedisServer, args: &str) -> String {
    let ended = events(redis, args).spawn().ended().await;
    assert_eq!(ended.code, Some(0), "{ended:?}");
    ended.stdout
}

fn order(id: impl ToString, quantity: i32) -> String {
    format!(
        "{}\n",
        json!({ "id": id.to_string(), "name": "order", "operation": "create", "data": { "item": "tea", "quantity": quantity } })
    )
}

/// A line that a killed process had not finished was not acknowledged.
fn ids(output: &str) -> impl Iterator<Item = String> {
    let whole = output.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    whole.map(|line| serde_json::from_str::<Value>(line).unwrap()["id"].as_str().unwrap().to_owned())
}
