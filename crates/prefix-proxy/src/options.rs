use std::{path::PathBuf, time::Duration};

use layer_core::options;

options! {
    /// Settings of [`ProxyLayer`](crate::ProxyLayer).
    pub struct ProxyOptions {
        /// The routes, in any order.
        pub routes: Vec<RouteOptions> = Vec::new(),
        /// Forwarding headers that your trusted proxies set, and that go upstream as they are, such as `x-forwarded-proto`.
        pub trusted_headers: Vec<String> = Vec::new(),
        /// The connections to each upstream, which all its routes share.
        pub pool: PoolOptions = PoolOptions::default(),
    }
}

options! {
    /// One prefix, and where its requests go.
    pub struct RouteOptions {
        /// Such as `/users`, or `/` for every path.
        pub prefix: String = "",
        /// URLs such as `http://10.0.0.1:9001` or `https://users.internal/api`.
        pub upstreams: Vec<String> = Vec::new(),
        /// Whether the prefix is taken off the path. None takes it off for an upstream whose URL has a path.
        pub strip_prefix: Option<bool> = None,
        /// Sends the client's `Host`, and not the upstream's.
        pub preserve_host: bool = false,
        /// Speaks HTTP/2 for every request but a WebSocket's, and not only for gRPC.
        pub http2: bool = false,
        /// How long a connection may take, with its TLS handshake.
        #[serde(with = "layer_core::units::duration")]
        pub connect_timeout: Duration = Duration::from_secs(5),
        /// How long the upstream may be silent until its response's head, and within a body of known length.
        #[serde(with = "layer_core::units::duration")]
        pub response_timeout: Duration = Duration::from_secs(60),
        /// A PEM file of the certificates to trust, in place of the system's.
        pub ca_file: Option<PathBuf> = None,
    }
}

impl RouteOptions {
    /// The two settings that every route needs.
    pub fn new(prefix: impl Into<String>, upstreams: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::default().prefix(prefix).upstreams(upstreams)
    }
}

options! {
    /// The connections to one upstream.
    pub struct PoolOptions {
        /// How many may be open: 503.
        pub max_connections: usize = 10_000,
        /// How long one may be idle before it is closed.
        #[serde(with = "layer_core::units::duration")]
        pub idle_timeout: Duration = Duration::from_secs(60),
        /// How long one may have been idle and still take a request that cannot be sent twice. Such a request is lost if
        /// the upstream closes the connection under it, so keep this below any idle time after which it would.
        #[serde(with = "layer_core::units::duration")]
        pub post_idle_timeout: Duration = Duration::from_millis(400),
        /// How long an upstream is left out after a failure.
        #[serde(with = "layer_core::units::duration")]
        pub fail_timeout: Duration = Duration::from_secs(5),
    }
}
