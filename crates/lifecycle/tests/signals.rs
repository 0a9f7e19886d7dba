//! Signals this very process, so it is a test binary of its own.
#![cfg(unix)]

use std::{future::pending, time::Duration};

use layer_contract::{
    App,
    support::{soon, until},
};
use lifecycle::{Lifecycle, LifecycleOptions, Phase};
use rustix::process::{Signal, getpid, kill_process};

#[tokio::test]
async fn a_second_signal_skips_to_the_stop_hooks_and_a_third_ends_at_once() {
    let forever = Duration::from_secs(3600);
    let (hook_started, in_hook) = tokio::sync::oneshot::channel();
    let options = LifecycleOptions::development().port(0).shutdown_delay(forever).shutdown_timeout(forever);
    let lifecycle = Lifecycle::new(options).unwrap().on_stop("hangs", async {
        hook_started.send(()).unwrap();
        pending().await
    });
    let handle = lifecycle.handle();
    let exit = tokio::spawn(lifecycle.serve(App::default()));
    handle.addr().await;

    kill_process(getpid(), Signal::TERM).unwrap();
    until(async || handle.phase() == Phase::Draining).await;
    kill_process(getpid(), Signal::INT).unwrap();
    soon(in_hook).await.unwrap();
    kill_process(getpid(), Signal::TERM).unwrap();
    let exit = soon(exit).await.unwrap();
    assert_eq!((exit.code(), exit.to_string().as_str()), (1, "stopped at once by a third signal"));
}
