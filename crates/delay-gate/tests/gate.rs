//! Tasks, waiters and limits, on a paused clock.

use std::{
    future::pending,
    sync::{Arc, Mutex},
    time::Duration,
};

use delay_gate::{Gate, GateOptions, GateState, Limit};
use futures_util::{FutureExt, future::join_all};
use http::Response;
use layer_contract::{
    App,
    support::{GrpcCode, HttpService, Logs, call, get},
};
use tokio::time::{Instant, sleep};
use tower::{Layer, limit::ConcurrencyLimit};

layer_contract::suite!(Gate::default().layer());

const SECOND: Duration = Duration::from_secs(1);

fn gate(options: GateOptions) -> Gate {
    Gate::new(options).unwrap()
}

async fn ask(gate: &Gate) -> Response<String> {
    call(gate.layer().layer(App::default()), get("/")).await
}

fn add_sleep(gate: &Gate, name: &str, length: Duration) {
    gate.add(name, move || sleep(length).map(Ok)).unwrap();
}

fn finished_tasks(gate: &Gate) -> impl Fn() -> Vec<String> + use<> {
    let (finished, started) = (Arc::new(Mutex::new(Vec::new())), Instant::now());
    let sink = finished.clone();
    gate.on_run(move |run| sink.lock().unwrap().push(format!("{} at {:?}", run.name, started.elapsed())));
    move || finished.lock().unwrap().clone()
}

#[tokio::test(start_paused = true)]
async fn tasks_run_in_order_so_many_at_once() {
    for (concurrency, expected) in [(1, ["a at 3s", "b at 4s", "c at 5s"]), (2, ["b at 1s", "c at 2s", "a at 3s"])] {
        let gate = gate(GateOptions::default().concurrency(concurrency));
        let finished = finished_tasks(&gate);
        [("a", 3), ("b", 1), ("c", 1)].into_iter().for_each(|(name, seconds)| add_sleep(&gate, name, seconds * SECOND));
        assert_eq!(ask(&gate).await.body(), "hello");
        assert_eq!(finished(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn waiters_are_released_at_once_and_a_later_task_shuts_the_gate_again() {
    let gate = Gate::default();
    for _ in 0..2 {
        assert!(ask(&gate).now_or_never().is_some());
        let started = Instant::now();
        add_sleep(&gate, "warm", Duration::from_millis(1234));
        assert!(join_all((0..100).map(|_| ask(&gate))).await.iter().all(|response| response.body() == "hello"));
        assert_eq!(started.elapsed(), Duration::from_millis(1234));
    }
}

#[tokio::test(start_paused = true)]
async fn one_waiter_too_many_gets_503_and_a_leaver_frees_its_slot() {
    let gate = gate(GateOptions::default().max_request(2));
    let hold = gate.hold();
    // Two services, as axum makes one per route; and one permit, which no waiter may take.
    let limit = ConcurrencyLimit::new(App::default(), 1);
    let (mut first, mut second) = (gate.layer().layer(limit.clone()), gate.layer().layer(limit));
    let (leaver, stayer) = (first.start(get("/")).await, second.start(get("/")).await);

    let refused = first.respond(get("/")).await;
    assert_eq!((refused.status().as_u16(), refused.headers()["retry-after"].to_str().unwrap()), (503, "5"));
    drop(leaver);
    let newcomer = first.start(get("/")).await;
    assert_eq!(gate.waiting(), 2);

    drop(hold);
    assert!(join_all([stayer, newcomer]).await.into_iter().all(|response| response.unwrap().status() == 200));
    assert_eq!(gate.waiting(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_request_waits_max_timeout_at_most() {
    let gate = Gate::default();
    let (_hold, started) = (gate.hold(), Instant::now());
    assert_eq!(ask(&gate).await.status(), 503);
    assert_eq!((started.elapsed(), gate.waiting()), (180 * SECOND, 0));
}

#[tokio::test(start_paused = true)]
async fn refuse_with_is_told_which_and_gives_the_reply() {
    let gate = gate(GateOptions::default().max_request(1));
    let _hold = gate.hold();
    let layer =
        gate.layer().refuse_with(|limit: Limit| Response::builder().status(429).body(format!("{limit:?}")).unwrap());
    let replies = join_all((0..2).map(|_| call(layer.layer(App::default()), get("/")))).await;
    assert_eq!(replies.iter().map(|reply| reply.body()).collect::<Vec<_>>(), ["MaxTimeout", "MaxRequest"]);
    assert_eq!(replies[0].status(), 429);
    layer_contract::refuses_grpc_with(layer, get("/"), GrpcCode::Unavailable).await;
}

#[tokio::test(start_paused = true)]
async fn a_task_that_fails_panics_or_hangs_is_reported_by_name_and_cancelled() {
    let alive = Arc::new(());
    for cause in ["failed: no disk", "panicked: boom", "timed out after 60s"] {
        let (logs, gate, witness) = (Logs::capture(), Gate::default(), Arc::downgrade(&alive));
        let task = move || {
            let running = witness.upgrade();
            async move {
                let _running = running;
                match &cause[..1] {
                    "f" => Err("no disk".into()),
                    "p" => panic!("boom"),
                    _ => pending().await,
                }
            }
        };
        gate.add("warm", task).unwrap();
        assert_eq!(ask(&gate).await.status(), 503);
        assert_eq!(
            (logs.only("ERROR")["task"].as_str(), logs.only("ERROR")["error"].as_str()),
            (Some("warm"), Some(cause))
        );
        assert_eq!((gate.state(), Arc::strong_count(&alive)), (GateState::Failed, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_gate_refuses_until_the_task_is_retried() {
    let (gate, states) = (Gate::default(), Arc::new(Mutex::new(Vec::new())));
    let (finished, sink) = (finished_tasks(&gate), states.clone());
    gate.on_change(move |state| sink.lock().unwrap().push(state));
    let mut results = vec![Ok(()), Err("not yet".into())];
    gate.add("flaky", move || std::future::ready(results.pop().unwrap())).unwrap();
    add_sleep(&gate, "next", SECOND);

    assert_eq!(ask(&gate).await.status(), 503);
    sleep(9 * SECOND).await;
    assert_eq!(ask(&gate).now_or_never().unwrap().status(), 503);
    gate.retry();
    assert_eq!(ask(&gate).await.status(), 200);
    assert_eq!(finished(), ["flaky at 0ns", "flaky at 9s", "next at 10s"]);
    assert_eq!(*states.lock().unwrap(), [GateState::Shut, GateState::Failed, GateState::Shut, GateState::Open]);
}

#[tokio::test(start_paused = true)]
async fn a_hold_keeps_tasks_from_starting() {
    let gate = Gate::default();
    let (finished, hold) = (finished_tasks(&gate), gate.hold());
    add_sleep(&gate, "warm", SECOND);
    sleep(9 * SECOND).await;
    drop(hold);
    ask(&gate).await;
    assert_eq!(finished(), ["warm at 10s"]);
}

#[tokio::test(start_paused = true)]
async fn closing_cancels_tasks_and_refuses_waiters() {
    let gate = Gate::default();
    let finished = finished_tasks(&gate);
    add_sleep(&gate, "warm", SECOND);
    let waiter = gate.layer().layer(App::default()).start(get("/")).await;
    gate.close();
    assert_eq!(waiter.await.unwrap().status(), 503);
    sleep(2 * SECOND).await;
    assert_eq!((finished().len(), gate.state()), (0, GateState::Closed));

    layer_contract::early_reply_frees_the_permit(gate.layer(), get("/")).await;
    layer_contract::refuses_grpc_with(gate.layer(), get("/"), GrpcCode::Unavailable).await;
}

#[tokio::test(start_paused = true)]
async fn a_disabled_gate_holds_nothing_and_still_runs_tasks() {
    let gate = gate(GateOptions::default().disable(true));
    let finished = finished_tasks(&gate);
    add_sleep(&gate, "warm", SECOND);
    assert_eq!(ask(&gate).now_or_never().unwrap().status(), 200);
    sleep(2 * SECOND).await;
    assert_eq!(finished(), ["warm at 1s"]);
}

#[tokio::test]
async fn the_queue_has_a_limit() {
    let gate = Gate::default();
    (0..10_000).for_each(|_| gate.add("task", pending).unwrap());
    assert!(gate.add("one more", pending).unwrap_err().problem().contains("10000"));
}

#[test]
fn bad_settings_are_named() {
    assert_eq!(Gate::new(GateOptions::default().concurrency(0)).unwrap_err().setting(), "concurrency");
    assert_eq!(Gate::new(GateOptions::default().task_timeout(Duration::ZERO)).unwrap_err().setting(), "taskTimeout");
    assert!(Gate::default().add("early", pending).unwrap_err().problem().contains("runtime"));
}

#[cfg(feature = "serde")]
#[test]
fn options_are_one_serde_struct() {
    let keys = ["disable", "concurrency", "taskTimeout", "maxTimeout", "maxRequest", "openPaths"];
    layer_contract::options_are_one_serde_struct::<GateOptions>(&keys);
}
