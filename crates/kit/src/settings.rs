//! Which config key holds which crate's options.

use cond_get::{ConditionalGetOptions, EtagOptions};
use cors_glob::CorsOptions;
use delay_gate::GateOptions;
use err_envelope::ErrorOptions;
use fixed_route::{FaviconOptions, RootOptions};
use layer_core::SettingError;
use layered_config::{ChangeOptions, Config, ConfigError, Mode, Sources};
use lifecycle::LifecycleOptions;
use log_output::{LogOptions, OutputMode};
use metrics_route::{AppMetricsOptions, MetricsOptions};
use probes::{HealthOptions, PingOptions, ReadyOptions, StatusOptions};
use req_log::RequestLogOptions;
use req_scope::ScopeOptions;
use resp_time::ResponseTimeOptions;
use rid::RequestIdOptions;
use robots::RobotsOptions;
use secure_headers::SecureHeadersOptions;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::Package;

/// The sections of the features that are not compiled in.
const MISSING_FEATURES: &[(&str, &str)] = &[
    #[cfg(not(feature = "compression"))]
    ("http.compression", "compression"),
    #[cfg(not(feature = "gateway"))]
    ("gateway", "gateway"),
    #[cfg(not(feature = "gateway"))]
    ("http.rateLimit", "gateway"),
    #[cfg(not(feature = "gateway"))]
    ("http.auth", "gateway"),
    #[cfg(not(feature = "gateway"))]
    ("http.identityLimit", "gateway"),
    #[cfg(not(feature = "api-docs"))]
    ("http.openapi", "api-docs"),
    #[cfg(not(feature = "api-docs"))]
    ("http.docs", "api-docs"),
    #[cfg(not(feature = "events"))]
    ("events", "events"),
];

#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Settings {
    #[serde(flatten)]
    pub(crate) lifecycle: LifecycleOptions,
    #[serde(flatten)]
    pub(crate) change: ChangeOptions,
    pub(crate) log: LogOptions,
    pub(crate) metrics: AppMetricsOptions,
    pub(crate) http: Http,
    #[cfg(feature = "events")]
    pub(crate) events: event_dispatch::BusOptions,
    #[cfg(feature = "redis")]
    pub(crate) redis: redis_link::RedisOptions,
    #[cfg(feature = "gateway")]
    pub(crate) gateway: crate::gateway::GatewaySettings,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Http {
    pub(crate) trusted_proxies: Vec<String>,
    pub(crate) client_ip_header: Option<String>,
    pub(crate) request_id: RequestIdOptions,
    pub(crate) response_time: ResponseTimeOptions,
    pub(crate) logger: RequestLogOptions,
    pub(crate) metrics: MetricsOptions,
    pub(crate) helmet: SecureHeadersOptions,
    pub(crate) cors: CorsOptions,
    #[cfg(feature = "compression")]
    pub(crate) compression: layered_config::Switch<crate::compression::CompressionOptions>,
    pub(crate) error: ErrorOptions,
    pub(crate) etag: EtagOptions,
    pub(crate) conditional_get: ConditionalGetOptions,
    pub(crate) ping: PingOptions,
    pub(crate) ready: ReadyOptions,
    pub(crate) health: HealthOptions,
    pub(crate) status: StatusOptions,
    pub(crate) robots: RobotsOptions,
    pub(crate) favicon: FaviconOptions,
    pub(crate) root: RootOptions,
    #[cfg(feature = "gateway")]
    pub(crate) rate_limit: layered_config::Switch<rate_limit::RateLimitOptions>,
    #[cfg(feature = "gateway")]
    pub(crate) auth: layered_config::Switch<auth_gate::AuthOptions>,
    #[cfg(feature = "gateway")]
    pub(crate) identity_limit: layered_config::Switch<rate_limit::RateLimitOptions>,
    #[cfg(feature = "api-docs")]
    pub(crate) openapi: api_docs::OpenApiOptions,
    #[cfg(feature = "api-docs")]
    pub(crate) docs: api_docs::DocsOptions,
    pub(crate) gate: GateOptions,
    pub(crate) dependency_injection: ScopeOptions,
}

impl Settings {
    /// The usual sources, over our defaults, so that every key has a value and a source.
    pub(crate) fn sources(package: Package) -> Sources {
        Sources::new()
            .alias("koa", "http")
            .package(package.name, package.version)
            .defaults(Self::default())
            .defaults_in(Mode::Development, LifecycleOptions::development())
            .defaults_in(Mode::Development, json!({ "http": { "logger": { "useDev": true } } }))
    }

    pub(crate) fn read(config: &Config) -> Result<Self, ConfigError> {
        refuse_missing_features(config, |key| key.starts_with("http."))?;
        let mut settings = Self {
            lifecycle: config.get("")?,
            change: config.get("")?,
            log: config.get("log")?,
            metrics: config.get("metrics")?,
            http: config.get("http")?,
            #[cfg(feature = "redis")]
            redis: config.get("redis")?,
            #[cfg(feature = "gateway")]
            gateway: config.get("gateway")?,
            #[cfg(feature = "events")]
            events: config.get("events")?,
        };
        #[cfg(feature = "events")]
        settings.adjust_for_events(config);
        #[cfg(feature = "gateway")]
        settings.adjust_for_gateway(config);
        settings.http.logger.use_dev &=
            *config.mode() == Mode::Development && settings.log.output_mode == OutputMode::Pretty;
        Ok(settings)
    }

    /// Not an error, since a shared file may name the header, and each deployment its proxies.
    pub(crate) fn idle_setting(&self) -> Option<SettingError> {
        let problem = "no such header is believed until `http.trustedProxies` names your proxies";
        (self.http.client_ip_header.is_some() && self.http.trusted_proxies.is_empty())
            .then(|| SettingError::new("http.clientIpHeader", problem))
    }
}

/// The checks that must wait until the app has read its own sections.
pub(crate) fn refuse_leftovers(config: &Config) -> Result<(), ConfigError> {
    refuse_missing_features(config, |_| true)?;
    config.refuse_near_misses()
}

fn refuse_missing_features(config: &Config, applies: fn(&str) -> bool) -> Result<(), ConfigError> {
    match MISSING_FEATURES.iter().copied().find(|(key, _)| applies(key) && config.is_unread(key)) {
        None => Ok(()),
        Some((key, feature)) => {
            let problem = format!(
                "it needs the `{feature}` feature of `kit`, which is not compiled in; remove the section, or add the feature"
            );
            Err(config.explain(&SettingError::new(key, problem)))
        }
    }
}
