use std::{path::PathBuf, time::Duration};

use layer_core::{SettingError, options, settings};

use crate::tls::Tls;

options! {
    /// Settings of a [`Lifecycle`](crate::Lifecycle). The defaults suit production.
    pub struct LifecycleOptions {
        /// The port to listen on; 0 picks a free one.
        pub port: u16 = 8080,
        /// The address or name to listen on, or `unix:` and the path of a socket. None is all interfaces.
        pub host: Option<String> = None,
        /// The port of a second listener, for the admin service. It closes last.
        pub admin_port: Option<u16> = None,
        /// How long to wait before the start hooks. A bare number is milliseconds.
        #[serde(with = "layer_core::units::millis")]
        pub startup_delay: Duration = Duration::ZERO,
        /// How long to keep accepting after the signal. A bare number is milliseconds.
        #[serde(with = "layer_core::units::millis")]
        pub shutdown_delay: Duration = Duration::from_secs(5),
        /// How long to wait for open requests after that.
        #[serde(with = "layer_core::units::duration")]
        pub drain_timeout: Duration = Duration::from_secs(20),
        /// How long to wait for background tasks and stop hooks. A bare number is milliseconds.
        #[serde(with = "layer_core::units::millis")]
        pub shutdown_timeout: Duration = Duration::from_secs(60),
        /// Whether a failed start hook stops the service. If not, it stays up and refuses app requests.
        pub exit_on_false_start: bool = true,
        /// Whether a background task that fails or panics stops the service.
        pub exit_on_unhandled_rejection: bool = true,
        /// Limits on connections and requests.
        pub server: ServerOptions = ServerOptions::default(),
        /// Serves the main port over TLS. It needs the `tls` feature.
        pub tls: TlsOptions = TlsOptions::default(),
    }
}

options! {
    /// A certificate to serve. With none, there is no TLS. New files are picked up with no restart.
    pub struct TlsOptions {
        /// The PEM file of the certificate, followed by its chain.
        pub cert: Option<PathBuf> = None,
        /// The PEM file of its key.
        pub key: Option<PathBuf> = None,
    }
}

impl TlsOptions {
    pub(crate) fn load(&self) -> Result<Option<Tls>, SettingError> {
        match (&self.cert, &self.key) {
            (None, None) => Ok(None),
            (Some(cert), Some(key)) => Tls::load(cert, key).map(Some),
            _ => Err("give both `cert` and `key`, or neither".into()),
        }
        .map_err(|problem| SettingError::new("tls", problem))
    }
}

impl LifecycleOptions {
    /// The defaults for a developer's machine: loopback only, and no delay before a shutdown.
    pub fn development() -> Self {
        Self::default().host("127.0.0.1").shutdown_delay(Duration::ZERO)
    }

    pub(crate) fn check(&self) -> Result<(), SettingError> {
        if self.admin_port == Some(self.port) && self.port != 0 {
            return Err(SettingError::new("adminPort", "it is the same as `port`; choose another, or leave it out"));
        }
        if let Some(host) = &self.host {
            crate::listener::check_host(host).map_err(|problem| SettingError::new("host", problem))?;
        }
        self.server.check().map_err(|error| error.under("server"))
    }
}

options! {
    /// Limits on connections and requests.
    pub struct ServerOptions {
        /// How long a request's head may take: from the accept, or from a later request's first byte.
        #[serde(with = "layer_core::units::duration")]
        pub header_timeout: Duration = Duration::from_secs(10),
        /// How long a connection may be idle between requests.
        #[serde(with = "layer_core::units::duration")]
        pub idle_timeout: Duration = Duration::from_secs(90),
        /// The longest stall of a client that is sending a body: 408.
        #[serde(with = "layer_core::units::duration")]
        pub body_timeout: Duration = Duration::from_secs(30),
        /// The longest stall of a client that should be reading.
        #[serde(with = "layer_core::units::duration")]
        pub send_timeout: Duration = Duration::from_secs(60),
        /// How long the app may take until the response head: 504.
        #[serde(with = "layer_core::units::optional_duration")]
        pub request_timeout: Option<Duration> = None,
        /// The largest request body: 413.
        #[serde(with = "layer_core::units::size")]
        pub max_body_bytes: u64 = 16 * 1024 * 1024,
        /// The largest request head: 431.
        #[serde(with = "layer_core::units::size")]
        pub max_header_bytes: u64 = 64 * 1024,
        /// Path prefixes that are exempt from the body's limit and timeout. If there are none and the app is tonic's, all are.
        pub streaming_paths: Vec<String> = Vec::new(),
        /// How many app requests may be open at once: 503.
        pub max_in_flight: Option<usize> = None,
        /// How many connections may be open. None is 20,000, or half the descriptor limit if that is less.
        pub max_connections: Option<usize> = None,
    }
}

impl ServerOptions {
    pub(crate) fn check(&self) -> Result<(), SettingError> {
        settings::refuse_zeroes([
            ("headerTimeout", self.header_timeout.is_zero()),
            ("idleTimeout", self.idle_timeout.is_zero()),
            ("bodyTimeout", self.body_timeout.is_zero()),
            ("sendTimeout", self.send_timeout.is_zero()),
            ("requestTimeout", self.request_timeout == Some(Duration::ZERO)),
            ("maxInFlight", self.max_in_flight == Some(0)),
            ("maxConnections", self.max_connections == Some(0)),
        ])?;
        if !(256..=16 << 20).contains(&self.max_header_bytes) {
            return Err(SettingError::new("maxHeaderBytes", "give a size from 256 bytes to 16MiB"));
        }
        layer_core::prefixes::check("streamingPaths", &self.streaming_paths)
    }
}
