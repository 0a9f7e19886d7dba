//! The `gateway` feature: makes its layers from the settings, and stacks them per route.

mod guards;
mod settings;

use std::time::Duration;

use access_log::AccessLog;
pub(crate) use access_log::AccessLogLayer;
use auth_gate::AuthLayer;
use http::HeaderName;
use layer_core::SettingError;
use layered_config::{Config, Source};
use lifecycle::{Lifecycle, LimitsLayer};
use metrics_route::Metrics;
use prefix_proxy::{ProxyLayer, ProxyOptions, ProxyService};
use rate_limit::RateLimitLayer;
use redis_link::Redis;
use req_log::LogLevel;
pub(crate) use resp_cache::CacheLayer;
pub(crate) use settings::GatewaySettings;
use tower::Layer;

use self::guards::{Guarded, Guards, Limiters, Sections};
use crate::{app::ErasedApp, settings::Settings};

pub(crate) type ProxyFuture = <prefix_proxy::Proxy as tower::Service<crate::Request>>::Future;
pub(crate) type Routing<S> = ProxyService<Guarded<S>, Guarded<S>>;

#[derive(Clone, Debug)]
pub(crate) struct Gateway {
    proxy: ProxyLayer,
    routes: Vec<Route>,
    /// For the paths that no route has.
    general: Guards,
    limiters: Vec<RateLimitLayer>,
    redis: Option<Redis>,
    access_log: AccessLog,
    credential_headers: Vec<HeaderName>,
}

#[derive(Clone, Debug)]
struct Route {
    guards: Guards,
    max_body_bytes: Option<u64>,
    cache: CacheLayer,
}

impl Settings {
    fn ships_access_log(&self) -> bool {
        self.redis.url.is_some() && !self.gateway.routes.is_empty() && !self.gateway.access_log.disable
    }

    /// The defaults that follow from other settings.
    pub(crate) fn adjust_for_gateway(&mut self, config: &Config) {
        if self.ships_access_log() && config.source("http.logger.level") == Some(&Source::Default) {
            self.http.logger.level = LogLevel::Debug;
        }
        // A proxy that speaks this family of headers sets this one too.
        if self.http.client_ip_header.as_ref().is_some_and(|name| name.trim().eq_ignore_ascii_case("x-forwarded-for")) {
            self.gateway.trusted_headers.push("x-forwarded-proto".into());
        }
        self.gateway.cache.ignored_headers.push(self.http.request_id.req_header.clone());
    }
}

impl Gateway {
    pub(crate) fn new(all: &Settings, redis: Option<&Redis>) -> Result<Self, SettingError> {
        let Settings { http, gateway: settings, .. } = all;
        let proxy = ProxyOptions::default()
            .routes(settings.routes.iter().map(settings::Route::proxy_options))
            .trusted_headers(&settings.trusted_headers)
            .pool(settings.pool.clone());
        let proxy = ProxyLayer::new(proxy).map_err(|error| error.under("gateway"))?;
        let cache = CacheLayer::new(settings.cache.clone()).map_err(|error| error.under("gateway.cache"))?;
        let access_log =
            redis.filter(|_| all.ships_access_log()).map(|redis| AccessLog::new(settings.access_log.clone(), redis));

        let mut limiters = Limiters { redis, made: Vec::new() };
        let (rate_limit, auth, identity_limit) = (Some(&http.rate_limit), Some(&http.auth), Some(&http.identity_limit));
        let general = Sections { key: "http", name: "default", rate_limit, auth, identity_limit };
        let mut general = Guards::default().with(&general, &mut limiters)?;
        let mut routes = Vec::new();
        for (index, route) in settings.routes.iter().enumerate() {
            let sections = Sections {
                key: &format!("gateway.routes[{index}]"),
                name: &route.prefix,
                rate_limit: route.rate_limit.as_ref(),
                auth: route.auth.as_ref(),
                identity_limit: route.identity_limit.as_ref(),
            };
            routes.push(Route {
                guards: general.with(&sections, &mut limiters)?,
                max_body_bytes: route.max_body_bytes.map(|size| size.0),
                cache: if route.cache { cache.clone() } else { CacheLayer::off() },
            });
        }

        // An upstream may serve several routes, so each strips what any of them keeps from clients.
        let all_auth =
            routes.iter().map(|route| &route.guards).chain([&general]).filter_map(|guards| guards.auth.as_ref());
        let usual =
            layer_core::settings::header_name("identityHeader", &auth_gate::AuthOptions::default().identity_header)?;
        let stripped = AuthLayer::off().strip(all_auth.clone().flat_map(AuthLayer::stripped).cloned().chain([usual]));
        let credential_headers = all_auth.flat_map(AuthLayer::credentials).cloned().collect();
        let with_app = (!routes.is_empty()).then_some(&mut general);
        for Guards { auth, .. } in routes.iter_mut().map(|route| &mut route.guards).chain(with_app) {
            *auth = Some(auth.take().unwrap_or_else(AuthLayer::off).strip(stripped.stripped().to_vec()));
        }
        Ok(Self {
            proxy,
            routes,
            general,
            redis: redis.filter(|_| !limiters.made.is_empty()).cloned(),
            limiters: limiters.made,
            access_log: access_log
                .transpose()
                .map_err(|error| error.under("gateway.accessLog"))?
                .unwrap_or_else(AccessLog::off),
            credential_headers,
        })
    }

    /// For the admin port.
    pub(crate) fn off() -> Self {
        Self {
            proxy: ProxyLayer::default(),
            routes: Vec::new(),
            general: Guards::default(),
            limiters: Vec::new(),
            redis: None,
            access_log: AccessLog::off(),
            credential_headers: Vec::new(),
        }
    }

    pub(crate) fn access_log(&self) -> AccessLogLayer {
        self.access_log.layer()
    }

    pub(crate) fn credential_headers(&self) -> Vec<HeaderName> {
        self.credential_headers.clone()
    }

    /// `below` stacks what stands between a route's guards and its app or proxy.
    pub(crate) fn around<S>(
        &self,
        limits: &LimitsLayer,
        app: ErasedApp,
        below: impl Fn(&LimitsLayer, &CacheLayer, ErasedApp) -> S,
    ) -> Routing<S> {
        let routes = self.proxy.wrap_routes(|index, proxy| {
            let Route { guards, max_body_bytes, cache } = &self.routes[index];
            let own_limits = max_body_bytes.map(|bytes| limits.with_max_body_bytes(bytes));
            guards.layer(below(own_limits.as_ref().unwrap_or(limits), cache, ErasedApp::Proxy(proxy)))
        });
        routes.layer(self.general.layer(below(limits, &CacheLayer::off(), app)))
    }

    pub(crate) fn connect(&self, metrics: &Metrics, mut lifecycle: Lifecycle, settings: &Settings) -> Lifecycle {
        if let Some(redis) = self.redis.as_ref().map(|redis| redis.with_timeout(Duration::from_secs(1))) {
            let limiters = self.limiters.clone();
            let fallbacks = move || limiters.iter().map(RateLimitLayer::fallbacks).sum();
            metrics.watch_counter("rate_limit_fallbacks", "Requests that were limited without Redis.", fallbacks);
            // If this fails, the first request says so.
            lifecycle = lifecycle.on_start("connect to Redis", async move { redis.connect().await.or(Ok(())) });
        }
        if settings.ships_access_log() {
            let (counted, log) = (self.access_log.clone(), self.access_log.clone());
            metrics.watch_counter("access_log_diverted", "Records that went to the ordinary log.", move || {
                counted.diverted()
            });
            lifecycle = lifecycle.on_stop("flush the access log", async move {
                log.flush().await;
                Ok(())
            });
        }
        lifecycle
    }
}
