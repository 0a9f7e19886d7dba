//! Starts an app behind the preset on a free port. Any number run in one process.
//!
//! ```
//! use axum::{Router, routing::get};
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), kit::Exit> {
//!
//! let server = kit::testing::start(Router::new().route("/hello", get(|| async { "hi" }))).await?;
//! assert_eq!(server.get("/hello").await.text(), "hi");
//! assert_eq!(server.get("/nowhere").await.json::<serde_json::Value>()["error"], "Not Found");
//! # Ok(()) }
//! ```

pub use kit_testing::{Call, Reply};
use layer_core::Phase;
use layered_config::Mode;
use tokio::sync::watch;

use crate::{App, Exit, Kit, KitBuilder, Package};

/// A running app, which is told to stop when this is dropped.
pub type TestServer = kit_testing::TestServer<Exit>;

/// [`Kit::builder`] for a test: in test mode, with no delay before a stop, no admin port, and logs that `cargo test` captures.
///
/// It still reads `./config`, with its `test.json`, and the variables.
pub fn builder() -> KitBuilder {
    let mut builder = Kit::builder(Package::new("test", "0.0.0"));
    builder.logs.steps.push(Box::new(|logs| logs.for_tests(true)));
    builder.config(|sources| sources.mode(Mode::Test).set("shutdownDelay", 0).set("adminPort", ()))
}

/// Starts `app` behind the preset as [`builder`] gives it.
pub async fn start(app: impl App) -> Result<TestServer, Exit> {
    start_with(builder().build(), app).await
}

/// Starts `app` behind `kit`, and waits for its start hooks. The error is its exit, if it stops first.
pub async fn start_with(kit: Kit, app: impl App) -> Result<TestServer, Exit> {
    let (handle, (sender, mut phase)) = (kit.handle(), watch::channel(Phase::Starting));
    let stays_up = !kit.parts.settings.lifecycle.exit_on_false_start;
    handle.on_phase(move |phase| _ = sender.send(phase));
    let server = TestServer::start(async |listener, stop| {
        let serving = kit.listener(listener).without_signals().serve(app);
        let stopping = async move {
            stop.cancelled().await;
            handle.stop();
            std::future::pending().await
        };
        tokio::select! {
            exit = serving => exit,
            exit = stopping => exit,
        }
    });
    let is_settled = |phase: &Phase| *phase != Phase::Starting && (*phase != Phase::Failed || stays_up);
    let is_up = phase.wait_for(is_settled).await.is_ok_and(|phase| *phase != Phase::Draining);
    if is_up { Ok(server) } else { Err(server.stop().await) }
}
