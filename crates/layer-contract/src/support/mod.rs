//! What the crates' tests share.

#[cfg(unix)]
mod browser;
mod client;
mod logs;
#[cfg(unix)]
mod process;
mod service;

use std::time::Duration;

pub use axum::body::Body;
#[cfg(unix)]
pub use browser::Browser;
pub use client::Client;
pub use logs::Logs;
#[cfg(unix)]
pub use process::{Ended, Launch, Process, Signal};
use proptest::test_runner::{Config, RngSeed};
pub use service::{HttpService, call, get, json, read, request};
pub use tonic::Code as GrpcCode;

/// Long enough for the slowest machine, since only a failing test waits it out.
const PATIENCE: Duration = Duration::from_secs(30);

/// Waits for `future`, and fails the test if that takes absurdly long.
pub async fn soon<F: IntoFuture>(future: F) -> F::Output {
    tokio::time::timeout(PATIENCE, future).await.expect("gave up waiting")
}

/// Waits until `condition` holds.
pub async fn until(mut condition: impl AsyncFnMut() -> bool) {
    soon(async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    })
    .await;
}

/// Settings for a property test that runs the same cases every time.
pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(0x006b_6974), failure_persistence: None, ..Config::default() }
}
