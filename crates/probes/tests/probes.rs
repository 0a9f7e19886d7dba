//! The four routes and the monitor, on a paused clock.

use std::{
    future::pending,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::{FutureExt, future::join_all};
use http::Response;
use layer_contract::{
    App,
    support::{GrpcCode, Logs, call, get, json, request},
};
use probes::*;
use serde_json::json;
use tokio::time::{Instant, advance, sleep};
use tower::Layer;

layer_contract::suite!(Probes::default().layer());

const SECOND: Duration = Duration::from_secs(1);

/// A dependency that can be taken down, and counts how often it is asked.
#[derive(Default)]
struct Dependency {
    is_down: AtomicBool,
    runs: AtomicUsize,
}

impl Dependency {
    fn check(self: &Arc<Self>, takes: Duration) -> Check {
        let this = self.clone();
        Check::new(move || {
            let this = this.clone();
            async move {
                this.runs.fetch_add(1, Relaxed);
                sleep(takes).await;
                if this.is_down.load(Relaxed) { Err("hunter2".into()) } else { Ok(()) }
            }
        })
    }

    /// Also lets the last result grow old.
    async fn set_down(&self, is_down: bool) {
        self.is_down.store(is_down, Relaxed);
        advance(SECOND).await;
    }
}

fn with_db(takes: Duration, tune: fn(Check) -> Check) -> (Probes, Arc<Dependency>) {
    let (probes, db) = (Probes::default(), Arc::<Dependency>::default());
    probes.add("db", tune(db.check(takes))).unwrap();
    (probes, db)
}

async fn ask(probes: &Probes, path: &str) -> Response<String> {
    let mut request = get(path);
    request.extensions_mut().insert(Peer::Unix);
    call(probes.layer().layer(App::default()), request).await
}

/// The status code and the status word.
async fn says(probes: &Probes, path: &str) -> String {
    let response = ask(probes, path).await;
    assert_eq!(json(&response)["healthy"], response.status() == 200);
    format!("{} {}", response.status().as_u16(), json(&response)["status"].as_str().unwrap())
}

#[tokio::test(start_paused = true)]
async fn ping_is_ok_in_every_phase_and_asks_no_dependency() {
    let (probes, db) = with_db(SECOND, |check| check);
    let first = ask(&probes, "/ping").await;
    assert!(first.body().starts_with(r#"{"healthy":true,"status":"ok","instance":""#));
    for phase in [Phase::Starting, Phase::Failed, Phase::Draining] {
        probes.set_phase(phase);
        assert_eq!(ask(&probes, "/ping").await.body(), first.body());
    }
    assert_ne!(ask(&Probes::default(), "/ping").await.body(), first.body());
    assert_eq!(db.runs.load(Relaxed), 0);
}

#[tokio::test(start_paused = true)]
async fn ping_fails_by_its_own_check_or_by_setting() {
    let (probes, own) = (Probes::default(), Arc::<Dependency>::default());
    probes.set_liveness(own.check(SECOND));
    assert_eq!(says(&probes, "/ping").await, "200 ok");
    own.set_down(true).await;
    assert_eq!(says(&probes, "/ping").await, "503 unhealthy");
    assert_eq!(says(&probes, "/ready").await, "200 ready");

    let probes = Probes::new(ProbesOptions::default().ping(PingOptions::default().is_healthy(false))).unwrap();
    assert_eq!(says(&probes, "/ping").await, "503 unhealthy");
}

#[tokio::test(start_paused = true)]
async fn ready_names_its_obstacle_and_draining_is_first_and_final() {
    let (probes, db) = with_db(Duration::ZERO, |check| check);
    probes.set_phase(Phase::Starting);
    assert_eq!(says(&probes, "/ready").await, "503 starting");
    probes.set_phase(Phase::Ready);
    assert_eq!(says(&probes, "/ready").await, "200 ready");
    db.set_down(true).await;
    assert_eq!(says(&probes, "/ready").await, "503 unhealthy");
    probes.set_stale(true);
    assert_eq!(says(&probes, "/ready").await, "503 stale");
    probes.set_warming_up(true);
    assert_eq!(says(&probes, "/ready").await, "503 starting");
    probes.set_phase(Phase::Draining);
    probes.set_phase(Phase::Ready);
    assert_eq!(says(&probes, "/ready").await, "503 draining");
}

#[tokio::test(start_paused = true)]
async fn ready_waits_250_ms_at_most_and_no_result_is_not_healthy() {
    let (probes, db) = with_db(SECOND, |check| check);
    let started = Instant::now();
    assert_eq!(says(&probes, "/ready").await, "503 unhealthy");
    assert_eq!(started.elapsed(), Duration::from_millis(250));

    sleep(2 * SECOND).await;
    assert_eq!(says(&probes, "/ready").await, "200 ready", "the old result stands while a new one is on its way");
    assert_eq!(db.runs.load(Relaxed), 2);
}

#[tokio::test(start_paused = true)]
async fn health_runs_checks_side_by_side_and_an_optional_one_degrades() {
    let (probes, db) = with_db(2 * SECOND, |check| check);
    let cache = Arc::<Dependency>::default();
    probes.add("cache", cache.check(2 * SECOND).optional()).unwrap();
    let started = Instant::now();
    assert_eq!(says(&probes, "/health").await, "200 ok");
    assert_eq!(started.elapsed(), 2 * SECOND);

    cache.set_down(true).await;
    assert_eq!(says(&probes, "/health").await, "200 degraded");
    assert_eq!(
        json(&ask(&probes, "/health").await)["checks"]["cache"],
        json!({ "healthy": false, "status": "unhealthy" })
    );
    assert_eq!(says(&probes, "/health/cache").await, "200 degraded");
    assert_eq!(says(&probes, "/ready").await, "200 ready");

    db.set_down(true).await;
    assert_eq!(says(&probes, "/health/db").await, "503 unhealthy");
    assert_eq!(says(&probes, "/health").await, "503 unhealthy");
    assert_eq!(ask(&probes, "/health/other").await.status(), 404);
    assert_eq!(ask(&probes, "/status/other").await.status(), 404);
}

#[tokio::test(start_paused = true)]
async fn a_panic_or_a_hang_is_a_failure() {
    let probes = Probes::default();
    probes.add("panics", Check::new(|| async { panic!("boom") })).unwrap();
    probes.add("hangs", Check::new(pending)).unwrap();
    probes.add("verdict", Check::new(|| async { Ok(()) }).judge_with(|_| panic!("boom"))).unwrap();
    assert_eq!(says(&probes, "/health/panics").await, "503 unhealthy");
    assert_eq!(says(&probes, "/health/verdict").await, "503 unhealthy");
    let started = Instant::now();
    assert_eq!(says(&probes, "/health/hangs").await, "503 unhealthy");
    assert_eq!(started.elapsed(), 5 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn probes_share_one_run_which_outlives_its_prober() {
    let (probes, db) = with_db(SECOND, |check| check);
    assert!(ask(&probes, "/health").now_or_never().is_none());
    join_all((0..50).map(|_| ask(&probes, "/health"))).await;
    ask(&probes, "/health").await;
    assert_eq!(db.runs.load(Relaxed), 1);

    advance(SECOND).await;
    assert!(ask(&probes, "/health").now_or_never().is_none());
    sleep(2 * SECOND).await;
    assert_eq!(json(&ask(&probes, "/status/db").await)["data"]["successes"], 2);
}

#[tokio::test(start_paused = true)]
async fn the_verdict_can_forgive_failures() {
    let (probes, db) = with_db(Duration::ZERO, |check| check.failures_in_a_row(2));
    let mut verdicts = Vec::new();
    for is_down in [true, false, true, true, false] {
        db.set_down(is_down).await;
        verdicts.push(ask(&probes, "/health").await.status().as_u16());
    }
    assert_eq!(verdicts, [503, 200, 200, 503, 200]);

    let (probes, _) = with_db(Duration::ZERO, |check| check.judge_with(|history| history.successes >= 2));
    assert_eq!(says(&probes, "/health").await, "503 unhealthy");
    advance(SECOND).await;
    assert_eq!(says(&probes, "/health").await, "200 ok");
}

#[tokio::test(start_paused = true)]
async fn status_runs_nothing_and_tells_the_history() {
    let (probes, db) = with_db(Duration::ZERO, |check| check);
    assert_eq!(json(&ask(&probes, "/status").await), json!({ "data": null, "checks": { "db": null } }));
    for is_down in [false, false, false, true, true] {
        db.set_down(is_down).await;
        ask(&probes, "/health").await;
    }
    advance(SECOND).await;
    let all = json(&ask(&probes, "/status").await);
    let mut one = json(&ask(&probes, "/status/db").await)["data"].take();
    assert_eq!((&all["checks"]["db"], &all["data"]["failures"]), (&one, &json!(2)));
    humantime::parse_rfc3339(one["date"].take().as_str().unwrap()).unwrap();
    assert_eq!(
        one,
        json!({
            "healthy": false, "attempts": 5, "successes": 3, "failures": 2, "count": 2, "duration": 1000, "uptime": 3000,
            "downtime": 1000, "availability": 0.75, "reliability": 0.6, "date": null, "error": null,
        })
    );
    assert_eq!(db.runs.load(Relaxed), 5);
}

#[tokio::test(start_paused = true)]
async fn a_cause_is_logged_once_per_change_and_sent_only_when_exposed() {
    let logs = Logs::capture();
    let probes = Probes::new(ProbesOptions::default().status(StatusOptions::default().expose_errors(true))).unwrap();
    let db = Arc::<Dependency>::default();
    probes.add("db", db.check(Duration::ZERO)).unwrap();
    for _ in 0..3 {
        db.set_down(true).await;
        assert!(!ask(&probes, "/health").await.body().contains("hunter2"));
    }
    let event = logs.only("WARN");
    assert_eq!((&event["error"], &event["span"]["isHealthLog"]), (&json!("failed: hunter2"), &json!(true)));
    assert_eq!(json(&ask(&probes, "/status").await)["data"]["error"], "db failed: hunter2");

    db.set_down(false).await;
    ask(&probes, "/health").await;
    assert_eq!(logs.only("INFO")["message"], "health check recovered");
}

#[tokio::test(start_paused = true)]
async fn readiness_can_be_watched_with_no_prober() {
    let (probes, db) = with_db(Duration::from_millis(10), |check| check);
    let mut watcher = probes.subscribe();
    assert_eq!(watcher.changed().await, Readiness::Ready);
    db.is_down.store(true, Relaxed);
    assert_eq!(watcher.changed().await, Readiness::Unhealthy);

    let mut next = Box::pin(watcher.changed());
    assert!(next.as_mut().now_or_never().is_none());
    probes.set_phase(Phase::Draining);
    assert_eq!(next.now_or_never(), Some(Readiness::Draining));
}

#[tokio::test]
async fn answers_are_json_unless_ruled_out_and_never_cached() {
    let probes = Probes::new(ProbesOptions::default().status(StatusOptions::default().access(Access::Public))).unwrap();
    for (path, word) in [("/ping", "ok"), ("/ready", "ready"), ("/health", "ok"), ("/status", "unknown")] {
        let ask = |accept| {
            call(
                probes.layer().layer(App::default()),
                request("GET", path, &[("accept", accept), ("if-none-match", "*")]),
            )
        };
        let (browser, text) = (ask("text/html,*/*;q=0.8").await, ask("text/plain").await);
        assert_eq!(browser.headers()["content-type"], "application/json");
        assert_eq!((text.status().as_u16(), text.body().as_str()), (200, word));
        assert!([browser, text].iter().all(|response| response.headers()["cache-control"] == "no-store"));
    }
}

#[tokio::test]
async fn routes_move_turn_off_and_mount_and_status_is_internal() {
    let options = ProbesOptions::default()
        .ping(PingOptions::default().path("/livez"))
        .ready(ReadyOptions::default().disable(true));
    let probes = Probes::new(options).unwrap();
    assert_eq!(says(&probes, "/livez").await, "200 ok");
    assert_eq!(ask(&probes, "/ping").await.body(), "hello");
    assert_eq!(ask(&probes, "/ready").await.body(), "hello");

    let router = axum::Router::new().route_service("/readyz", probes.ready()).route_service("/s", probes.status());
    assert_eq!(json(&call(router.clone(), get("/readyz")).await)["status"], "ready");
    assert_eq!(call(router, get("/s")).await.status(), 404);

    layer_contract::early_reply_frees_the_permit(probes.layer(), get("/health")).await;
    layer_contract::refuses_grpc_with(probes.layer(), get("/health"), GrpcCode::Unimplemented).await;
}

#[test]
fn bad_settings_and_names_are_refused() {
    let clash = ProbesOptions::default().health(HealthOptions::default().path("/ping"));
    assert_eq!(Probes::new(clash).unwrap_err().setting(), "health.path");

    let probes = Probes::default();
    let add = |name: &str| probes.add(name, Check::new(pending));
    (0..999).for_each(|index| add(&format!("check-{index}")).unwrap());
    assert!(["", "..", "a/b", "a b", "check-0"].into_iter().all(|name| add(name).is_err()));
    add("last").unwrap();
    assert!(add("too-many").unwrap_err().problem().contains("1000"));
}

#[cfg(feature = "serde")]
#[test]
fn options_are_one_serde_struct() {
    use layer_contract::options_are_one_serde_struct as check;
    check::<ProbesOptions>(&["ping", "ready", "health", "status"]);
    check::<PingOptions>(&["disable", "path", "isHealthy"]);
    check::<ReadyOptions>(&["disable", "path"]);
    check::<HealthOptions>(&["disable", "path"]);
    check::<StatusOptions>(&["disable", "path", "access", "exposeErrors"]);
}
