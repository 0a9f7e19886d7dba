#![doc = include_str!("../README.md")]

mod accept;
mod builder;
mod connection;
mod drain;
mod exit;
mod handle;
mod hooks;
mod limits;
mod listener;
mod options;
mod run;
mod signals;
#[cfg_attr(not(feature = "tls"), path = "no_tls.rs")]
mod tls;

pub use builder::Lifecycle;
pub use connection::{ClientBody, Servable};
pub use drain::{Drain, DrainLayer, DrainService};
pub use exit::Exit;
pub use handle::Handle;
pub use layer_core::{
    BoxError, ConnectionCounts, Peer, Phase, SettingError,
    task::{Failure, TaskResult, TaskRun},
};
pub use limits::{LimitedBody, LimitsLayer, LimitsService, ResponseFuture};
pub use options::{LifecycleOptions, ServerOptions, TlsOptions};
pub use tokio_util::sync::CancellationToken;

/// The request body that [`Lifecycle::serve`] gives an app.
pub type RequestBody = LimitedBody<ClientBody>;
