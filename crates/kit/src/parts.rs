//! Makes each layer from its section of the settings.

use client_addr::{ClientAddrLayer, ClientAddrOptions};
use cond_get::{ConditionalLayer, ConditionalOptions};
use cors_glob::CorsLayer;
use delay_gate::Gate;
use err_envelope::ErrorLayer;
use fixed_route::{FixedRouteLayer, FixedRouteOptions};
use layer_core::{Access, BuiltinLayer, SettingError};
use layered_config::{Config, ConfigError};
use lifecycle::Lifecycle;
use log_output::LogOutput;
use metrics_route::Metrics;
use probes::{Probes, ProbesOptions};
use req_log::RequestLogLayer;
use req_scope::ScopeLayer;
use resp_time::ResponseTimeLayer;
use rid::RequestIdLayer;
use robots::RobotsLayer;
use secure_headers::SecureHeadersLayer;

use crate::{
    gateway::Gateway,
    settings::Settings,
    stack::{Layers, no_docs},
};

#[derive(Debug)]
pub(crate) struct Parts {
    pub(crate) settings: Settings,
    pub(crate) lifecycle: Lifecycle,
    pub(crate) probes: Probes,
    pub(crate) gate: Gate,
    pub(crate) metrics: Metrics,
    #[cfg(feature = "redis")]
    pub(crate) redis: Option<redis_link::Redis>,
    pub(crate) layers: Layers,
    /// The routes that `adminPort` has taken from the main listener.
    pub(crate) admin_routes: Option<BuiltinLayer>,
}

fn under(section: &'static str) -> impl Fn(SettingError) -> SettingError {
    move |error| error.under(section)
}

impl Parts {
    /// Starts nothing, so it also serves to test a config.
    pub(crate) fn from_config(config: &Config) -> Result<Self, ConfigError> {
        Self::new(Settings::read(config)?).map_err(|error| config.explain(&error))
    }

    pub(crate) fn new(settings: Settings) -> Result<Self, SettingError> {
        LogOutput::builder(settings.log.clone()).build().map_err(under("log"))?;
        let mut http = settings.http.clone();
        let request_id = RequestIdLayer::new(http.request_id.clone()).map_err(under("http.requestId"))?;
        if !http.request_id.disable {
            http.cors.expose_headers.push(http.request_id.res_header);
        }
        let has_admin_port = settings.lifecycle.admin_port.is_some();
        if has_admin_port {
            (http.metrics.access, http.status.access) = (Access::Public, Access::Public);
        }

        let probe_options =
            ProbesOptions::default().ping(http.ping).ready(http.ready).health(http.health).status(http.status);
        let probes = Probes::new(probe_options).map_err(under("http"))?;
        let gate = Gate::new(http.gate).map_err(under("http.gate"))?;
        let metrics = Metrics::with_app_options(http.metrics, settings.metrics.clone()).map_err(|error| match error
            .setting()
        {
            "path" => error.under("http.metrics"),
            _ => error.under("metrics"),
        })?;
        let robots = RobotsLayer::new(http.robots).map_err(under("http.robots"))?;
        let fixed = FixedRouteLayer::new(FixedRouteOptions::default().favicon(http.favicon).root(http.root))
            .map_err(under("http"))?;
        let mut client_addr = ClientAddrOptions::default().trusted_proxies(http.trusted_proxies);
        client_addr.client_ip_header = http.client_ip_header;
        let conditional = ConditionalOptions::default().etag(http.etag).conditional_get(http.conditional_get);

        #[cfg(feature = "redis")]
        let redis = settings.redis.url.as_ref().map(|_| redis_link::Redis::new(settings.redis.clone()));
        #[cfg(feature = "redis")]
        let redis = redis.transpose().map_err(under("redis"))?;
        #[cfg(feature = "gateway")]
        let gateway = Gateway::new(&settings, redis.as_ref())?;
        #[cfg(not(feature = "gateway"))]
        let gateway = Gateway::off();

        let operational = join(&[("http", probes.layer().routes()), ("http.metrics", metrics.routes())])?;
        let on_main_port = if has_admin_port { &[] } else { operational.routes() };
        let layers = Layers {
            client_addr: ClientAddrLayer::new(client_addr).map_err(under("http"))?,
            request_id,
            response_time: ResponseTimeLayer::new(http.response_time).map_err(under("http.responseTime"))?,
            log: RequestLogLayer::new(http.logger).map_err(under("http.logger"))?.mask(gateway.credential_headers()),
            record: metrics.record_layer(),
            secure_headers: SecureHeadersLayer::new(http.helmet).map_err(under("http.helmet"))?,
            cors: CorsLayer::new(http.cors).map_err(under("http.cors"))?,
            #[cfg(feature = "compression")]
            compression: crate::compression::Compression::new(http.compression),
            #[cfg(not(feature = "compression"))]
            compression: tower::layer::util::Identity::new(),
            error: ErrorLayer::new(http.error).map_err(under("http.error"))?,
            conditional: ConditionalLayer::new(conditional).map_err(under("http"))?,
            routes: join(&[("http", on_main_port), ("http.robots", robots.routes()), ("http", fixed.routes())])?,
            gateway,
            docs: no_docs(),
            gate: gate.layer(),
            scope: ScopeLayer::new(http.dependency_injection).map_err(under("http.dependencyInjection"))?,
        };
        let lifecycle = Lifecycle::new(settings.lifecycle.clone())?;
        #[cfg(feature = "gateway")]
        let lifecycle = layers.gateway.connect(&metrics, lifecycle, &settings);
        Ok(Self {
            #[cfg(feature = "redis")]
            redis,
            settings,
            lifecycle,
            probes,
            gate,
            metrics,
            layers,
            admin_routes: has_admin_port.then_some(operational),
        })
    }
}

/// One layer for the routes of several sections. A clash is blamed on the later section.
pub(crate) fn join(sections: &[(&'static str, &[layer_core::BuiltinRoute])]) -> Result<BuiltinLayer, SettingError> {
    sections.iter().try_fold(BuiltinLayer::default(), |joined, (section, routes)| {
        BuiltinLayer::new(joined.routes().iter().chain(*routes).cloned()).map_err(under(section))
    })
}
