use std::future::pending;

use kit::{Check, Exit, Kit};
use layer_contract::support::{Client, json, soon, until};
use serde_json::json;
use tokio::{sync::oneshot, task::JoinHandle};

use crate::harness::*;

/// Starts the service, and a request that the gate holds.
async fn with_waiter(kit: Kit) -> (Running, JoinHandle<http::Response<String>>) {
    let gate = kit.gate().clone();
    let server = Running::start(kit).await;
    let waiter = tokio::spawn(Client::get(server.addr, "/hello"));
    until(async || gate.waiting() == 1).await;
    (server, waiter)
}

#[tokio::test]
async fn requests_wait_for_the_start_hooks_and_for_later_gate_tasks() {
    let (finish, finished) = oneshot::channel();
    let kit =
        kit(json!({})).on_start("migrate", async { Ok(finished.await?) }).check("db", Check::new(async || Ok(())));
    let gate = kit.gate().clone();
    let (server, waiter) = with_waiter(kit).await;
    server.readiness_turns("starting").await;
    finish.send(()).unwrap();
    assert_eq!(soon(waiter).await.unwrap().body(), "hi");
    server.readiness_turns("ready").await;

    gate.add("reindex", async || Ok(())).unwrap();
    gate.add("endless", pending).unwrap();
    assert_eq!(json(&server.get("/ready").await)["status"], "starting");
    for (kind, name) in [("start", "migrate"), ("check", "db"), ("gate", "reindex")] {
        server.has_sample(&format!(r#"task_runs_total{{kind="{kind}",name="{name}",outcome="ok"}} 1"#)).await;
    }
    server.has_sample(r#"http_middleware_hits_total{layer="gate"} 1"#).await;
    server.has_sample("http_connections_open 1").await;
}

#[tokio::test]
async fn hooks_run_with_the_gate_disabled() {
    let server = Running::start(kit(json!({ "http.gate.disable": true })).on_start("endless", pending())).await;
    assert_eq!(server.get("/hello").await.body(), "hi");
    assert_eq!(json(&server.get("/ready").await)["status"], "starting");
}

#[tokio::test]
async fn a_stop_during_start_up_gives_waiters_503() {
    let with_gate_task = kit(json!({}));
    with_gate_task.gate().add("endless", pending).unwrap();
    for kit in [kit(json!({})).on_start("endless", pending()), with_gate_task] {
        let (server, waiter) = with_waiter(kit).await;
        server.handle.stop();
        assert_eq!(soon(waiter).await.unwrap().status(), 503);
        assert_eq!(server.ended().await, Exit::CLEAN);
    }
}

#[tokio::test]
async fn a_failed_hook_or_gate_task_follows_exit_on_false_start() {
    for (exits, is_hook) in [(true, true), (true, false), (false, true), (false, false)] {
        let (fail, failed) = tokio::sync::watch::channel(());
        let task = move || {
            let mut failed = failed.clone();
            async move { failed.changed().await.map(|()| Err("no disk".into()))? }
        };
        let mut kit = kit(json!({ "exitOnFalseStart": exits }));
        if is_hook {
            kit = kit.on_start("warm", task());
        } else {
            kit.gate().add("warm", task).unwrap();
        }
        let (server, waiter) = with_waiter(kit).await;
        fail.send(()).unwrap();
        assert_eq!(soon(waiter).await.unwrap().status(), 503);
        if exits {
            let exit = server.ended().await;
            assert!(exit.code() == 1 && exit.to_string().ends_with("\"warm\" failed: no disk"), "{exit}");
        } else {
            let statuses = [server.get("/ping").await, server.get("/ready").await, server.get("/hello").await];
            assert_eq!(statuses.map(|response| response.status().as_u16()), [200, 503, 503]);
        }
    }
}

#[tokio::test]
async fn a_mistake_in_the_set_up_is_an_exit() {
    let exit = kit(json!({})).check("no spaces", Check::new(pending)).serve(router()).await;
    assert!(exit.code() == 2 && exit.to_string().contains("\"no spaces\""), "{exit}");
}

#[tokio::test]
async fn bad_config_starts_no_gate_task_and_leaves_no_handle_waiting() {
    let kit = kit(json!({})).check("no spaces", Check::new(pending));
    let (started, has_started) = std::sync::mpsc::channel();
    kit.gate().add("early", move || std::future::ready(started.send(()).map_err(Into::into))).unwrap();
    let handle = kit.handle();
    tokio::task::yield_now().await;
    assert_eq!((kit.serve(router()).await.code(), soon(handle.addr()).await), (2, None));
    assert!(has_started.try_recv().is_err());
}

#[tokio::test]
async fn a_request_behind_a_late_gate_task_gets_503_and_is_not_cut() {
    let kit = kit(json!({ "drainTimeout": "2s" }));
    let gate = kit.gate().clone();
    let server = Running::start(kit).await;
    server.readiness_turns("ready").await;
    gate.add("endless", pending).unwrap();
    let waiter = tokio::spawn(Client::get(server.addr, "/hello"));
    until(async || gate.waiting() == 1).await;
    server.handle.stop();
    assert_eq!(soon(waiter).await.unwrap().status(), 503);
}

#[tokio::test]
async fn a_stopped_service_lets_go_of_what_its_checks_hold() {
    let pool = std::sync::Arc::new(());
    let held = pool.clone();
    let server = Running::start(kit(json!({})).check(
        "db",
        Check::new(move || {
            let _in_use = &held;
            async { Ok(()) }
        }),
    ))
    .await;
    server.readiness_turns("ready").await;
    server.handle.stop();
    assert_eq!(server.ended().await, Exit::CLEAN);
    until(async || std::sync::Arc::strong_count(&pool) == 1).await;
}

#[tokio::test]
async fn test_servers_run_side_by_side_and_report_a_failed_start() {
    use kit::testing;

    layer_contract::support::Logs::install();
    let (first, second) = (testing::start(router()).await.unwrap(), testing::start(router()).await.unwrap());
    assert_ne!(first.get("/ping").await.text(), second.get("/ping").await.text());
    assert_eq!((first.get("/ready").await.status.as_u16(), first.stop().await), (200, Exit::CLEAN));

    let failing = testing::builder().build().on_start("migrate", async { Err("no database".into()) });
    let misconfigured = testing::builder().config(|sources| sources.set("port", "eighty")).build();
    for (kit, code) in [(failing, 1), (misconfigured, 2)] {
        assert_eq!(soon(testing::start_with(kit, router())).await.unwrap_err().code(), code);
    }
}
