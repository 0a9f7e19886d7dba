#![doc = include_str!("../README.md")]

mod app;
mod builder;
mod logging;
mod package;
mod parts;
mod preset;
mod settings;
mod stack;
mod wiring;

pub use app::App;
pub use axum::body::Body;
pub use builder::Kit;
pub use cors_glob;
pub use delay_gate;
pub use err_envelope::{self, HttpError};
pub use layer_core::task::TaskResult;
pub use layered_config::{self, Live, Secret, Sources};
pub use lifecycle::{self, CancellationToken, Exit};
pub use metrics_route;
pub use package::Package;
pub use preset::{PresetFuture, PresetLayer, PresetService};
pub use probes::{self, Check};
pub use resp_time;
pub use rid::{self, RequestId};
pub use robots;

/// The request that an app gets. Name it in a `service_fn` closure, and inference does the rest.
pub type Request = http::Request<Body>;
