#![doc = include_str!("../README.md")]

mod app;
mod builder;
#[cfg(feature = "cli")]
mod cli;
#[cfg(feature = "compression")]
mod compression;
#[cfg(feature = "api-docs")]
mod docs;
#[cfg(feature = "events")]
mod events;
#[cfg_attr(not(feature = "gateway"), path = "no_gateway.rs")]
mod gateway;
mod kit;
mod logging;
mod package;
mod parts;
mod preset;
mod settings;
mod stack;
#[cfg(feature = "testing")]
pub mod testing;
mod wiring;

#[cfg(feature = "api-docs")]
pub use api_docs;
pub use axum::body::Body;
pub use client_addr::{self, ClientAddr};
pub use cond_get;
pub use cors_glob;
pub use delay_gate;
pub use err_envelope::{self, HttpError};
#[cfg(feature = "events")]
pub use event_dispatch;
pub use fixed_route;
pub use layer_core::{BoxError, Identity, SettingError, task::TaskResult};
pub use layered_config::{self, Live, Secret, Sources};
pub use lifecycle::{self, CancellationToken, Exit};
pub use log_output;
pub use metrics_route;
pub use probes::{self, Check};
#[cfg(feature = "redis")]
pub use redis_link::Redis;
pub use req_log;
pub use req_scope;
pub use resp_time;
pub use rid::{self, RequestId};
pub use robots;
pub use secure_headers;
#[cfg(feature = "gateway")]
pub use {access_log, auth_gate, prefix_proxy, rate_limit, resp_cache};

#[cfg(feature = "cli")]
pub use crate::cli::Flags;
pub use crate::{
    app::App,
    builder::KitBuilder,
    kit::Kit,
    package::Package,
    preset::{PresetLayer, PresetService, ResponseFuture},
};

/// The request that an app gets. Name it in a `service_fn` closure, and inference does the rest.
pub type Request = http::Request<Body>;
