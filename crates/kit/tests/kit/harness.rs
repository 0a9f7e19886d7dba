use std::{future::pending, net::SocketAddr};

use axum::{Router, routing};
use http::Response;
use kit::{App, Exit, HttpError, Kit, KitBuilder, Sources, lifecycle::Handle};
use layer_contract::support::{Client, Logs, json, soon, until};
use serde_json::Value;
use tokio::task::JoinHandle;

pub(crate) const SITE: &str = "https://example.com";

/// Production mode on a free loopback port, with `overrides` on top.
pub(crate) fn builder(overrides: &Value) -> KitBuilder {
    // Before the kit, which would otherwise install its own subscriber.
    Logs::install();
    let vars = [("APP_ENV", "production"), ("APP_HOST", "127.0.0.1"), ("PORT", "0"), ("SHUTDOWN_DELAY", "0")];
    let entries = overrides.as_object().unwrap().iter();
    Kit::builder(kit::package!())
        .config(|sources| entries.fold(sources.vars(vars), |sources, (key, value)| sources.set(key, value)))
}

pub(crate) fn kit_from(overrides: Value, change: impl FnOnce(Sources) -> Sources) -> Kit {
    builder(&overrides).config(change).build().without_signals()
}

pub(crate) fn kit(overrides: Value) -> Kit {
    kit_from(overrides, |sources| sources)
}

pub(crate) fn router() -> Router {
    Router::new()
        .route("/hello", routing::any(async |_: bytes::Bytes| "hi"))
        .route("/never", routing::get(pending::<()>))
        .route("/fail/{id}", routing::get(async || HttpError::from("hunter2")))
        .route("/panic/{id}", routing::get(async || -> String { panic!("hunter2") }))
}

pub(crate) struct Running {
    pub(crate) addr: SocketAddr,
    pub(crate) handle: Handle,
    pub(crate) exit: JoinHandle<Exit>,
}

impl Running {
    pub(crate) async fn start(kit: Kit) -> Self {
        Self::serving(kit, router()).await
    }

    pub(crate) async fn serving(kit: Kit, app: impl App) -> Self {
        let handle = kit.handle();
        let exit = tokio::spawn(kit.serve(app));
        Self { addr: soon(handle.addr()).await.unwrap(), handle, exit }
    }

    pub(crate) async fn get(&self, path: &str) -> Response<String> {
        soon(Client::get(self.addr, path)).await
    }

    pub(crate) async fn readiness_turns(&self, status: &str) {
        until(async || json(&self.get("/ready").await)["status"] == status).await;
    }

    pub(crate) async fn has_sample(&self, sample: &str) {
        until(async || self.get("/metrics").await.body().lines().any(|line| line == sample)).await;
    }

    pub(crate) async fn ended(self) -> Exit {
        soon(self.exit).await.unwrap()
    }
}
