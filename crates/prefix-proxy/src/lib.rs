#![doc = include_str!("../README.md")]

mod balance;
mod connect;
mod exchange;
mod forwarding;
mod layer;
mod options;
mod pool;
mod prefixes;
mod request_body;
mod response_body;
mod route;
#[cfg_attr(not(feature = "tls"), path = "no_tls.rs")]
mod tls;

pub use layer::{ProxyLayer, ProxyService, ResponseFuture};
pub use layer_core::SettingError;
pub use options::{PoolOptions, ProxyOptions, RouteOptions};
pub use response_body::ResponseBody;
pub use route::Proxy;

const fn refusal(status: http::StatusCode, code: &'static str, message: &'static str) -> layer_core::Refusal {
    layer_core::Refusal::new("proxy", status, code, message)
}
