//! From the gateway through Redis to the worker's file.

use std::{
    cell::{Cell, RefCell},
    collections::HashSet,
    fs,
};

use futures_util::future::join_all;
use http::Version;
use layer_contract::support::{RedisServer, Signal, get, read, until};
use serde_json::json;

use crate::{upstream::Upstream, *};

fn id_of<B>(response: &Response<B>) -> String {
    response.headers()["x-request-id"].to_str().unwrap().into()
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn needs_redis_server_a_worker_that_is_killed_under_load_leaves_every_id_in_the_file() {
    let (redis, upstream, file) =
        (RedisServer::start().await, Upstream::start().await, tempfile::NamedTempFile::new().unwrap());
    let config = json!({ "redis": { "url": redis.url() }, "gateway": { "routes": [upstream.route("/", json!({}))] } });
    let running = gateway(&config).ready().await;
    // The worker must leave this port, which is taken, alone.
    let mut config = config;
    config["adminPort"] = running.addr.port().into();
    let worker = || gateway(&config).args(&["log-worker", "--out", file.path().to_str().unwrap()]).spawn();
    let (is_done, sent) = (Cell::new(false), RefCell::new(HashSet::new()));
    let load = async |_| {
        let mut client = Client::connect(running.addr, Version::HTTP_11).await;
        while !is_done.get() {
            let response = read(client.send(get("/")).await).await;
            sent.borrow_mut().insert(id_of(&response));
        }
    };
    let kills = async {
        for holds_records in [false, true].repeat(3) {
            let (size, doomed) = (|| fs::metadata(&file).unwrap().len(), worker());
            let before = size();
            until(async || size() > before).await;
            // Frozen in its read, it is handed records that it will never write.
            until(async || {
                doomed.signal(Signal::CONT);
                tokio::task::yield_now().await;
                doomed.signal(Signal::STOP);
                !holds_records || redis.ask::<(u32, (), (), ())>(&["XPENDING", "kit:access:v1", "workers"]).await.0 > 0
            })
            .await;
        }
        is_done.set(true);
    };
    tokio::join!(join_all((0..4).map(load)), kills);
    let ended = running.terminate().await;
    assert!(!ended.stdout.contains("request ended"), "with Redis up, the ordinary log has no records");

    let last = worker();
    until(async || redis.ask::<u32>(&["XLEN", "kit:access:v1"]).await == 0).await;
    let lines = fs::read_to_string(&file).unwrap();
    let filed =
        lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["id"].as_str().unwrap().to_owned());
    assert_eq!(filed.collect::<HashSet<_>>(), sent.take());
    last.prints("\"ready\"").await;
    assert_eq!(last.terminate().await.code, Some(0));
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn needs_redis_server_with_it_down_from_the_start_the_ordinary_log_has_each_record_once() {
    let (mut redis, upstream) = (RedisServer::start().await, Upstream::start().await);
    redis.kill();
    let config = json!({ "redis": { "url": redis.url() }, "http": { "rateLimit": true }, "gateway": { "routes": [upstream.route("/", json!({}))] } });
    let running = gateway(&config).env("LOG_LEVEL", "warn,lifecycle=info").ready().await;
    let id = id_of(&running.get("/a").await);
    until(async || running.get("/metrics").await.body().contains("access_log_diverted_total")).await;
    let events = running.terminate().await.events();
    let records: Vec<_> =
        events.iter().filter(|event| event["msg"] == "request ended" && event["status"] == 200).collect();
    assert!(
        matches!(records[..], [record] if record["reqId"] == id && record["upstream"] == upstream.url),
        "{records:?}"
    );
}
