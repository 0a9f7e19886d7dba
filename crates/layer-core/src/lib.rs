#![doc = include_str!("../README.md")]

mod admission;
mod always_ready;
mod body;
mod builtin;
mod connections;
mod context;
#[cfg(feature = "freshness")]
pub mod freshness;
pub mod grpc;
pub mod headers;
mod identity;
mod marks;
pub mod observe;
mod options;
pub mod panic;
mod peer;
mod phase;
pub mod prefixes;
mod refusal;
mod reloading;
mod reply;
mod request_id;
pub mod secrets;
pub mod settings;
mod shared;
mod summary;
pub mod task;
#[cfg(feature = "serde")]
pub mod units;

pub use admission::{AdmissionFuture, Stamp, Verdict};
pub use always_ready::{AlwaysReady, ReadyThenCall};
pub use body::ReplyBody;
pub use builtin::{Answer, Asked, BuiltinLayer, BuiltinRoute, BuiltinService};
pub use connections::ConnectionCounts;
pub use context::{RequestContext, Route, RouteKind, make_room};
pub use identity::Identity;
pub use marks::{ErrorCode, Final, Hit, Relayed};
pub use peer::{Access, ClientAddr, Peer, write_ip};
pub use phase::Phase;
pub use refusal::Refusal;
pub use reloading::{Reloading, read_text_file};
pub use reply::{JSON, ReplyFuture, TEXT, release, reply, strip_for_head};
pub use request_id::RequestId;
pub use secrets::Secret;
pub use settings::SettingError;
pub use shared::{Lease, Shared};
pub use summary::{Summary, clip};

/// The `tracing` target of spans that only lend their fields to the events within them, such as a request's id.
/// They are at error level, and `log-output` enables them under every filter.
pub const CONTEXT_TARGET: &str = "log_context";

/// Any error that can cross threads.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Any future that can cross threads.
pub type BoxFuture<T> = std::pin::Pin<Box<dyn Future<Output = T> + Send>>;
