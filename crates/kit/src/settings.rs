//! Which config key holds which crate's options.

use cors_glob::CorsOptions;
use delay_gate::GateOptions;
use err_envelope::ErrorOptions;
use layer_core::SettingError;
use layered_config::{ChangeOptions, Config, ConfigError, Mode, Sources};
use lifecycle::LifecycleOptions;
use metrics_route::{AppMetricsOptions, MetricsOptions};
use probes::{HealthOptions, PingOptions, ReadyOptions, StatusOptions};
use resp_time::ResponseTimeOptions;
use rid::RequestIdOptions;
use robots::RobotsOptions;
use serde::{Deserialize, Serialize};

use crate::{Package, logging::LogOptions};

/// The sections that belong to features, with the feature of each.
const FEATURE_SECTIONS: [(&str, &str); 6] = [
    ("gateway", "gateway"),
    ("http.rateLimit", "gateway"),
    ("http.auth", "gateway"),
    ("http.openapi", "api-docs"),
    ("http.docs", "api-docs"),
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
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Http {
    pub(crate) request_id: RequestIdOptions,
    pub(crate) response_time: ResponseTimeOptions,
    pub(crate) metrics: MetricsOptions,
    pub(crate) cors: CorsOptions,
    pub(crate) error: ErrorOptions,
    pub(crate) ping: PingOptions,
    pub(crate) ready: ReadyOptions,
    pub(crate) health: HealthOptions,
    pub(crate) status: StatusOptions,
    pub(crate) robots: RobotsOptions,
    pub(crate) gate: GateOptions,
}

impl Settings {
    /// Puts our defaults under the app's sources, so that every key has a value and a source.
    pub(crate) fn sources(package: Package, sources: Sources) -> Sources {
        sources.alias("koa", "http").defaults_under(|base| {
            base.package(package.name, package.version)
                .defaults(Self::default())
                .defaults_in(Mode::Development, LifecycleOptions::development())
        })
    }

    pub(crate) fn read(config: &Config) -> Result<Self, ConfigError> {
        refuse_missing_features(config, |key| key.starts_with("http."))?;
        Ok(Self {
            lifecycle: config.get("")?,
            change: config.get("")?,
            log: config.get("log")?,
            metrics: config.get("metrics")?,
            http: config.get("http")?,
        })
    }
}

/// The checks that must wait until the app has read its own sections.
pub(crate) fn refuse_leftovers(config: &Config) -> Result<(), ConfigError> {
    refuse_missing_features(config, |_| true)?;
    config.refuse_near_misses()
}

fn refuse_missing_features(config: &Config, applies: fn(&str) -> bool) -> Result<(), ConfigError> {
    match FEATURE_SECTIONS.into_iter().find(|(key, _)| applies(key) && config.is_unread(key)) {
        None => Ok(()),
        Some((key, feature)) => {
            let problem = format!(
                "it needs the `{feature}` feature of `kit`, which is not compiled in; remove the section, or add the feature"
            );
            Err(config.explain(&SettingError::new(key, problem)))
        }
    }
}
