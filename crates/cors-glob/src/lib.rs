#![doc = include_str!("../README.md")]

mod allowlist;
mod origin;
mod pattern;
mod policy;
mod service;

use std::time::Duration;

pub use layer_core::SettingError;
use layer_core::Shared;
pub use service::{CorsService, ResponseFuture};
use tower_layer::Layer;

use crate::policy::Policy;

layer_core::options! {
    /// Settings of [`CorsLayer`].
    pub struct CorsOptions {
        /// Turns the layer off.
        pub disable: bool = false,
        /// Patterns of the origins that may call. With none, the layer is off.
        pub origins: Vec<String> = Vec::new(),
        /// The methods that they may use; `*` is any.
        pub allow_methods: Vec<String> = ["GET", "HEAD", "PUT", "POST", "DELETE", "PATCH"].map(String::from).into(),
        /// The request headers that they may send; `*` is any.
        pub allow_headers: Vec<String> = vec!["*".into()],
        /// The response headers that their scripts may read, beyond the basic ones.
        pub expose_headers: Vec<String> = Vec::new(),
        /// Whether they may send cookies and other credentials.
        pub credentials: bool = false,
        /// How long a browser may reuse a preflight's answer. A bare number is seconds.
        #[serde(with = "layer_core::units::optional_seconds")]
        pub max_age: Option<Duration> = Some(Duration::from_secs(600)),
        /// Whether public pages may call this service on a private network.
        pub private_network_access: bool = false,
    }
}

/// Answers preflights and adds CORS headers.
#[derive(Clone, Debug)]
pub struct CorsLayer(Option<Shared<Policy>>);

impl CorsLayer {
    /// Checks `options` and makes the layer.
    pub fn new(options: CorsOptions) -> Result<Self, SettingError> {
        let policy = Policy::new(&options)?;
        Ok(Self((!options.disable && !options.origins.is_empty()).then(|| Shared::new(policy))))
    }
}

impl<S> Layer<S> for CorsLayer {
    type Service = CorsService<S>;

    fn layer(&self, inner: S) -> CorsService<S> {
        CorsService { inner, policy: self.0.clone() }
    }
}
