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
