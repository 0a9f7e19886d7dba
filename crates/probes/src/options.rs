use layer_core::{Access, options};

options! {
    /// Settings of [`Probes`](crate::Probes), a section per route.
    pub struct ProbesOptions {
        /// Liveness.
        pub ping: PingOptions = PingOptions::default(),
        /// Readiness.
        pub ready: ReadyOptions = ReadyOptions::default(),
        /// The checks' verdicts.
        pub health: HealthOptions = HealthOptions::default(),
        /// The checks' histories.
        pub status: StatusOptions = StatusOptions::default(),
    }
}

options! {
    /// Settings of `/ping`.
    pub struct PingOptions {
        /// Leaves the route out of the layer.
        pub disable: bool = false,
        /// Where it is served.
        pub path: String = "/ping",
        /// If false, it always answers 503.
        pub is_healthy: bool = true,
    }
}

options! {
    /// Settings of `/ready`.
    pub struct ReadyOptions {
        /// Leaves the route out of the layer.
        pub disable: bool = false,
        /// Where it is served.
        pub path: String = "/ready",
    }
}

options! {
    /// Settings of `/health`.
    pub struct HealthOptions {
        /// Leaves the route out of the layer.
        pub disable: bool = false,
        /// Where it is served.
        pub path: String = "/health",
    }
}

options! {
    /// Settings of `/status`.
    pub struct StatusOptions {
        /// Leaves the route out of the layer.
        pub disable: bool = false,
        /// Where it is served.
        pub path: String = "/status",
        /// Who may call it.
        pub access: Access = Access::Internal,
        /// Whether it shows why a check failed. Causes often name hosts and users.
        pub expose_errors: bool = false,
    }
}
