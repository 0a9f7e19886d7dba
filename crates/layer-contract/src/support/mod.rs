//! What the crates' tests share.

#[cfg(unix)]
mod browser;
#[cfg(feature = "tls")]
mod certificate;
mod client;
mod logs;
#[cfg(unix)]
mod process;
#[cfg(all(unix, feature = "redis"))]
mod redis_server;
mod service;

use std::{
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    time::Duration,
};

pub use axum::body::Body;
#[cfg(unix)]
pub use browser::Browser;
#[cfg(feature = "tls")]
pub use certificate::Certificate;
pub use client::Client;
pub use logs::Logs;
#[cfg(unix)]
pub use process::{Ended, Launch, Process, Signal};
use proptest::test_runner::{Config, RngSeed};
#[cfg(all(unix, feature = "redis"))]
pub use redis_server::RedisServer;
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

/// A free loopback port for a server that must be told its port, or come back on it. It lies below the ports that
/// the kernel hands out, so no other test's socket takes it meanwhile.
pub fn spare_port() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let next =
        || 12_000 + (std::process::id().wrapping_mul(211).wrapping_add(TAKEN.fetch_add(1, Relaxed)) % 18_000) as u16;
    std::iter::repeat_with(next).find(|port| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

/// Settings for a property test that runs the same cases every time.
pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(0x006b_6974), failure_persistence: None, ..Config::default() }
}
