use std::{future::pending, time::Duration};

use layer_contract::support::{Client, Logs, soon, until};
use lifecycle::{Exit, Lifecycle, Phase};
use tokio::time::{Instant, sleep};

use crate::harness::*;

fn noting_phases(lifecycle: Lifecycle, journal: &Journal) -> Lifecycle {
    let journal = journal.clone();
    lifecycle.handle().on_phase(move |phase| journal.note(format!("{phase:?}")));
    lifecycle
}

#[tokio::test(start_paused = true)]
async fn everything_runs_in_its_order() {
    let (journal, started) = (Journal::default(), Instant::now());
    let lifecycle = noting_phases(lifecycle(options().startup_delay(FOREVER)), &journal);
    let (handle, notes) = (lifecycle.handle(), journal.clone());
    let exit = lifecycle
        .on_stop("a", journal.hook("stop a"))
        .on_stop("b", journal.hook("stop b"))
        .on_start("a", journal.hook("start a"))
        .on_start("a long migration", async {
            sleep(FOREVER).await;
            Ok(())
        })
        .on_start("b", journal.hook("start b"))
        .task("endless", pending())
        .graceful_task("polite", async move |end| {
            notes.note(format!("task after {} hours", started.elapsed().as_secs() / 3600));
            handle.stop();
            end.cancelled().await;
            sleep(Duration::from_secs(30)).await;
            notes.note("task ended");
            Ok(())
        })
        .serve(app())
        .await;
    assert_eq!(exit, Exit::CLEAN);
    assert_eq!(
        journal.events(),
        ["start a", "start b", "Ready", "task after 2 hours", "Draining", "task ended", "stop b", "stop a"]
    );
}

#[tokio::test]
async fn a_failed_start_exits_with_1_at_once_and_still_runs_the_stop_hooks() {
    let journal = Journal::default();
    let failing = noting_phases(lifecycle(options().shutdown_delay(FOREVER)), &journal)
        .on_start("migrate", async { Err("no database".into()) })
        .on_start("later", journal.hook("later"))
        .task("never", journal.hook("task"))
        .on_stop("clean", journal.hook("cleaned"));
    let exit = soon(failing.serve(app())).await;
    assert_eq!((exit.code(), exit.to_string().as_str()), (1, "the start hook \"migrate\" failed: no database"));
    assert_eq!(journal.events(), ["Failed", "Draining", "cleaned"]);
}

#[tokio::test]
async fn a_failed_start_can_stay_up_and_refuse_requests() {
    let logs = Logs::capture();
    let server =
        Running::start(lifecycle(options().exit_on_false_start(false)).on_start("migrate", async { panic!("boom") }))
            .await;
    until(async || server.handle.phase() == Phase::Failed).await;
    assert_eq!(Client::get(server.addr, "/hello").await.status(), 503);
    assert_eq!(logs.only("ERROR")["task"], "migrate");
}

#[tokio::test]
async fn a_stop_during_start_up_cancels_the_hook_and_never_turns_ready() {
    let journal = Journal::default();
    let (alive, cancelled) = tokio::sync::oneshot::channel::<()>();
    let hanging = noting_phases(lifecycle(options()), &journal).on_stop("clean", journal.hook("cleaned")).on_start(
        "hang",
        async {
            let _alive = alive;
            pending().await
        },
    );
    assert_eq!(Running::start(hanging).await.stop().await, Exit::CLEAN);
    assert!(soon(cancelled).await.is_err());
    assert_eq!(journal.events(), ["Draining", "cleaned"]);
}

#[tokio::test]
async fn a_failed_task_stops_the_service_unless_that_is_turned_off() {
    let exit = soon(lifecycle(options()).task("worker", async { panic!("boom") }).serve(app())).await;
    assert_eq!((exit.code(), exit.to_string().as_str()), (1, "the background task \"worker\" panicked: boom"));

    let journal = Journal::default();
    let tolerant = lifecycle(options().exit_on_unhandled_rejection(false)).task("worker", async { Err("gone".into()) });
    let notes = journal.clone();
    tolerant.handle().on_run(move |run| notes.note(format!("{} {} {}", run.kind, run.name, run.failure.unwrap())));
    let server = Running::start(tolerant).await;
    until(async || journal.events() == ["background worker failed: gone"]).await;
    assert_eq!(Client::get(server.addr, "/hello").await.status(), 200);
    assert_eq!(server.stop().await, Exit::CLEAN);
}

#[tokio::test(start_paused = true)]
async fn every_stop_hook_runs_after_a_failure_and_after_the_timeout() {
    let journal = Journal::default();
    let lifecycle = lifecycle(options())
        .on_stop("last", journal.hook("last"))
        .on_stop("hangs", pending())
        .on_stop("fails", async { Err("no".into()) });
    lifecycle.handle().stop_with(Exit::CONFIG_CHANGED);
    let exit = lifecycle.serve(app()).await;
    assert_eq!(exit.to_string(), "the stop hook \"fails\" failed: no\nthe stop hook \"hangs\" timed out after 60s");
    assert_eq!((exit.code(), journal.events()), (1, vec!["last".into()]));
}

#[tokio::test(start_paused = true)]
async fn a_task_that_will_not_end_is_a_stop_timeout() {
    let lifecycle = lifecycle(options());
    let handle = lifecycle.handle();
    let stubborn = lifecycle.graceful_task("stubborn", async move |_| {
        handle.stop();
        pending().await
    });
    assert_eq!(stubborn.serve(app()).await.to_string(), "the background task \"stubborn\" did not end within 60s");
}

#[tokio::test]
async fn a_stop_for_a_config_change_exits_with_75() {
    let server = Running::start(lifecycle(options())).await;
    server.handle.stop_with(Exit::CONFIG_CHANGED);
    assert_eq!(server.stop().await.code(), 75);
}
