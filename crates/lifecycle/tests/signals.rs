//! Signals on a real process: this test binary, run again.
#![cfg(unix)]

use std::{future::pending, time::Duration};

use layer_contract::{
    App,
    support::{Launch, Process, Signal},
};
use lifecycle::{Lifecycle, LifecycleOptions};

const FOREVER: Duration = Duration::from_secs(3600);

/// The child's part: a service whose runtime can never be dropped, and whose stop hook may hang.
fn serve(hook_hangs: bool) {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    runtime.spawn_blocking(|| std::thread::sleep(FOREVER));
    let options = LifecycleOptions::development().port(0).shutdown_delay(FOREVER).shutdown_timeout(FOREVER);
    let lifecycle = Lifecycle::new(options).unwrap().on_start("say", async {
        // A second server comes and goes, and must leave the signals to the first.
        let other = Lifecycle::new(LifecycleOptions::development().port(0))?;
        other.handle().stop();
        let _ = other.serve(App::default()).await;
        println!("started");
        Ok(())
    });
    lifecycle.handle().on_phase(|phase| println!("{phase:?}"));
    let hook = async move {
        println!("in the hook");
        if hook_hangs { pending().await } else { Ok(()) }
    };
    let exit = runtime.block_on(lifecycle.on_stop("hook", hook).serve(App::default()));
    println!("returned {}: {exit}", exit.code());
}

async fn after_two_signals(hook: &str) -> Process {
    let child = Launch::new(std::env::current_exe().unwrap()).args(&["--nocapture"]).env("CHILD_HOOK", hook).spawn();
    for (sign, signal) in [("started", Signal::TERM), ("Draining", Signal::INT)] {
        child.prints(sign).await;
        child.signal(signal);
    }
    child.prints("in the hook").await;
    child
}

#[test]
fn a_second_signal_skips_to_the_stop_hooks_and_a_third_ends_even_a_blocked_process() {
    if let Ok(hook) = std::env::var("CHILD_HOOK") {
        return serve(hook == "hangs");
    }
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let ended = after_two_signals("hangs").await.terminate().await;
        assert!(
            ended.code.is_none() && ended.stdout.contains("returned 1: stopped at once by a third signal"),
            "{ended:?}"
        );

        let stopped = after_two_signals("ends").await;
        stopped.prints("returned 0").await;
        assert_eq!(stopped.terminate().await.code, None);
    });
}
