//! Records on their way through a real Redis into a file.
#![cfg(unix)]

use std::{fs, path::Path};

use access_log::{AccessLog, AccessLogOptions, Redis, RedisOptions};
use layer_contract::{
    App,
    support::{Logs, RedisServer, Signal, call, get, spare_port, until},
};
use layer_core::{Identity, Peer, RequestContext, RequestId};
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use tower_layer::Layer;

const STREAM: &str = "kit:access:v1";

// Its task belongs to the log, and not to a request, so one is started before the suite counts tasks.
layer_contract::suite!({
    let log = log_at(&format!("redis://127.0.0.1:{}", spare_port()), 10);
    drop(tower_service::Service::call(&mut log.layer().layer(App::default()), get("/")));
    log.layer()
});

fn link(url: &str) -> Redis {
    Redis::new(RedisOptions::default().url(url)).unwrap()
}

fn log_at(url: &str, max_records: u64) -> AccessLog {
    AccessLog::new(AccessLogOptions::default().max_records(max_records), &link(url)).unwrap()
}

async fn send(log: &AccessLog, ids: std::ops::Range<u32>) {
    for id in ids {
        let mut request = get("/");
        request.extensions_mut().insert(RequestId::new(id).unwrap());
        call(log.layer().layer(App::default()), request).await;
    }
}

fn worker(url: &str, out: &Path) -> JoinHandle<std::io::Result<()>> {
    let (redis, out) = (link(url), out.to_owned());
    tokio::spawn(async move { access_log::run_worker(&redis, out).await })
}

fn records(file: &Path) -> Vec<Value> {
    fs::read_to_string(file).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

async fn emptied(server: &RedisServer) {
    until(async || server.ask_all::<u32>(&["DBSIZE"]).await.contains(&1) && length(&server.url()).await == 0).await;
}

async fn length(url: &str) -> u32 {
    redis::cmd("XLEN").arg(STREAM).query_async(&mut link(url)).await.unwrap()
}

#[test]
fn a_bad_setting_is_named() {
    layer_contract::options_are_one_serde_struct::<AccessLogOptions>(&["disable", "maxRecords"]);
    assert_eq!(
        AccessLog::new(AccessLogOptions::default().max_records(0), &link("redis://a")).unwrap_err().setting(),
        "maxRecords"
    );
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn needs_redis_server_a_record_waits_for_a_first_worker_which_files_it_even_when_redis_is_full() {
    for (server, query) in [
        (RedisServer::start().await, ""),
        (RedisServer::start().await, "?protocol=resp3"),
        (RedisServer::cluster().await, ""),
    ] {
        let (log, folder) = (log_at(&server.url(), 10_000), tempfile::tempdir().unwrap());
        let (mut request, context) =
            (get("/a\"b?token=hunter2"), RequestContext::new(Peer::Tcp("192.0.2.1:1".parse().unwrap()), false));
        let _ = (
            request.extensions_mut().insert(context.clone()),
            request.extensions_mut().insert(RequestId::new("first").unwrap()),
        );
        context.set_identity(Identity::new("zoë").unwrap());
        context.set_upstream("http://a".into());
        call(log.layer().layer(App::default()), request).await;
        until(async || length(&server.url()).await == 1).await;
        send(&log, 1..2500).await;
        log.flush().await;
        assert_eq!((length(&server.url()).await, log.diverted()), (2500, 0));

        server.ask_all::<()>(&["CONFIG", "SET", "maxmemory", "1"]).await;
        let out = folder.path().join("access.log");
        let _worker = worker(&(server.url() + query), &out);
        emptied(&server).await;
        let mut filed = records(&out);
        assert!(filed.len() == 2500 && filed[2499]["id"] == "2499");
        assert!(
            humantime::parse_rfc3339(filed[0]["time"].take().as_str().unwrap()).is_ok()
                && filed[0]["durationMs"].take().is_f64()
        );
        let expected = json!({
            "time": null, "id": "first", "client": "192.0.2.1", "identity": "zoë", "method": "GET", "path": "/a\"b",
            "status": 200, "bytes": 5, "durationMs": null, "upstream": "http://a",
        });
        assert_eq!(filed[0], expected);
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn needs_redis_server_what_redis_cannot_take_goes_to_the_ordinary_log() {
    for fault in ["full", "killed", "frozen"] {
        let (mut server, logs) = (RedisServer::start().await, Logs::capture());
        let log = log_at(&server.url(), 5);
        send(&log, 0..3).await;
        log.flush().await;
        match fault {
            "killed" => server.kill(),
            "frozen" => server.signal(Signal::STOP),
            _ => {}
        }
        for ids in [3..10, 10..20] {
            assert!(futures_util::FutureExt::now_or_never(send(&log, ids)).is_some(), "a request waited");
            log.flush().await;
        }
        let first = if fault == "full" { 5 } else { 3 };
        let diverted: Vec<_> =
            logs.at("INFO").iter().map(|event| event["reqId"].as_str().unwrap().parse::<u64>().unwrap()).collect();
        assert_eq!((diverted, log.diverted()), ((first..20).collect(), 20 - first), "{fault}");
        logs.only("WARN");
        if fault == "full" {
            assert!(
                server.ask::<Vec<(String, Vec<String>)>>(&["XRANGE", STREAM, "-", "+"]).await[0].1[1]
                    .contains("\"id\":\"0\"")
            );
        }

        server.restart().await;
        until(async || {
            send(&log, 0..1).await;
            length(&server.url()).await > 0
        })
        .await;
        // Or a record that still waits would show in the next round's log.
        log.flush().await;
    }
}

#[test]
fn records_that_wait_when_the_runtime_ends_go_to_the_ordinary_log() {
    let (logs, runtime) =
        (Logs::capture(), tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap());
    runtime.block_on(send(&log_at("redis://unused", 10), 0..3));
    drop(runtime);
    assert_eq!(logs.at("INFO").len(), 3);
}

/// The entries are written by hand, since they stand for what any release of this format has stored.
#[tokio::test]
#[ignore = "needs Redis"]
async fn needs_redis_server_version_1_is_read_and_a_dead_workers_records_are_adopted_even_when_redis_is_full() {
    let (server, file) = (RedisServer::start().await, tempfile::NamedTempFile::new().unwrap());
    for id in ["1-1", "1-2", "1-3"] {
        server.ask::<()>(&["XADD", STREAM, id, "json", &json!({ "id": id }).to_string()]).await;
    }
    server.ask::<()>(&["XGROUP", "CREATE", STREAM, "workers", "0"]).await;
    server.ask::<()>(&["XREADGROUP", "GROUP", "workers", "dead", "COUNT", "2", "STREAMS", STREAM, ">"]).await;
    server.ask::<()>(&["XCLAIM", STREAM, "workers", "dead", "0", "1-1", "1-2", "IDLE", "60000"]).await;
    server.ask::<()>(&["CONFIG", "SET", "maxmemory", "1"]).await;
    fs::write(&file, "{\"id\":\"old\"}\n{\"time\":\"2027-01").unwrap();

    let _worker = worker(&server.url(), file.path());
    emptied(&server).await;
    assert_eq!(records(file.path()), ["old", "1-1", "1-2", "1-3"].map(|id| json!({ "id": id })));
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn needs_redis_server_a_worker_outlives_redis_and_rotation_but_not_a_file_that_it_cannot_write() {
    let (mut server, folder) = (RedisServer::start().await, tempfile::tempdir().unwrap());
    let (out, rotated) = (folder.path().join("access.log"), folder.path().join("access.log.1"));
    fs::write(&out, "notes").unwrap();
    let (running, url) = (worker(&server.url(), &out), server.url());
    let log_one = async |id| {
        let log = log_at(&url, 10);
        send(&log, id..id + 1).await;
        log.flush().await;
    };
    log_one(1).await;
    emptied(&server).await;
    fs::rename(&out, &rotated).unwrap();
    server.restart().await;
    log_one(2).await;
    emptied(&server).await;
    assert!(fs::read_to_string(rotated).unwrap().starts_with("notes\n{\"time\"") && records(&out)[0]["id"] == "2");

    folder.close().unwrap();
    log_one(3).await;
    assert!(running.await.unwrap().unwrap_err().to_string().starts_with("cannot write"));
    assert_eq!(length(&url).await, 1);
}
