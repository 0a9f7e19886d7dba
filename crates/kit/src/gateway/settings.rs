//! The `gateway` section.

use std::{path::PathBuf, time::Duration};

use access_log::AccessLogOptions;
use auth_gate::AuthOptions;
use layer_core::units;
use layered_config::Switch;
use prefix_proxy::{PoolOptions, RouteOptions};
use rate_limit::RateLimitOptions;
use resp_cache::CacheOptions;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct GatewaySettings {
    pub(super) routes: Vec<Route>,
    pub(super) trusted_headers: Vec<String>,
    pub(super) pool: PoolOptions,
    pub(super) cache: CacheOptions,
    pub(super) access_log: AccessLogOptions,
}

/// The proxy's options for a route, and its own layers. Under `flatten`, serde would not refuse a misspelt key.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Route {
    pub(super) prefix: String,
    upstreams: Vec<String>,
    strip_prefix: Option<bool>,
    preserve_host: bool,
    http2: bool,
    #[serde(with = "units::optional_duration")]
    connect_timeout: Option<Duration>,
    #[serde(with = "units::optional_duration")]
    response_timeout: Option<Duration>,
    ca_file: Option<PathBuf>,

    /// For these three, None is the general section.
    pub(super) rate_limit: Option<Switch<RateLimitOptions>>,
    pub(super) auth: Option<Switch<AuthOptions>>,
    pub(super) identity_limit: Option<Switch<RateLimitOptions>>,
    pub(super) max_body_bytes: Option<Size>,
    pub(super) cache: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Size(#[serde(with = "units::size")] pub(super) u64);

impl Route {
    pub(super) fn proxy_options(&self) -> RouteOptions {
        let mut options = RouteOptions::new(&self.prefix, &self.upstreams)
            .strip_prefix(self.strip_prefix)
            .preserve_host(self.preserve_host)
            .http2(self.http2);
        options.connect_timeout = self.connect_timeout.unwrap_or(options.connect_timeout);
        options.response_timeout = self.response_timeout.unwrap_or(options.response_timeout);
        options.ca_file.clone_from(&self.ca_file);
        options
    }
}
