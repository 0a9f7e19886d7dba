//! What each route answers.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderValue, Response, StatusCode, header::CACHE_CONTROL};
use layer_core::{Answer, Asked, BuiltinLayer, BuiltinRoute, JSON, SettingError, TEXT, headers::accept_quality, reply};
use serde::Serialize;
use serde_json::{Map, Value, json};
use uuid::Uuid;

use crate::{
    History, ProbesOptions, Readiness,
    monitor::{Monitor, refresh_all},
    runner::Runner,
};

#[derive(Clone, Debug)]
pub(crate) struct Routes {
    pub(crate) ping: BuiltinRoute,
    pub(crate) ready: BuiltinRoute,
    pub(crate) health: BuiltinRoute,
    pub(crate) status: BuiltinRoute,
    pub(crate) layer: BuiltinLayer,
}

impl Routes {
    pub(crate) fn new(monitor: &Arc<Monitor>, options: &ProbesOptions) -> Result<Self, SettingError> {
        let shared = Arc::new(Shared {
            monitor: monitor.clone(),
            instance: Uuid::new_v4().to_string(),
            options: options.clone(),
        });
        let route = |setting, path, answer: fn(Probe, Option<&str>) -> Answer| {
            let shared = shared.clone();
            let answer = move |asked: Asked<'_>| {
                let wants_json = accept_quality(asked.headers, "application/json") > 0;
                answer(Probe { shared: shared.clone(), wants_json }, asked.name)
            };
            BuiltinRoute::new(setting, path, answer).map(BuiltinRoute::operational)
        };
        let ping = route("ping.path", &options.ping.path, |probe, _| probe.ping())?.described("Liveness");
        let ready = route("ready.path", &options.ready.path, |probe, _| probe.ready())?.described("Readiness");
        let health = route("health.path", &options.health.path, Probe::health)?.named().described("Health");
        let status = route("status.path", &options.status.path, Probe::status)?
            .named()
            .access(options.status.access)
            .described("Health in detail");

        let disabled = [options.ping.disable, options.ready.disable, options.health.disable, options.status.disable];
        let enabled = [&ping, &ready, &health, &status].into_iter().zip(disabled).filter(|(_, disabled)| !disabled);
        let layer = BuiltinLayer::new(enabled.map(|(route, _)| route.clone()))?;
        Ok(Self { ping, ready, health, status, layer })
    }
}

struct Shared {
    monitor: Arc<Monitor>,
    instance: String,
    options: ProbesOptions,
}

/// One request to one of the routes.
struct Probe {
    shared: Arc<Shared>,
    wants_json: bool,
}

#[derive(Serialize)]
struct Verdict {
    healthy: bool,
    status: &'static str,
}

impl Verdict {
    fn of(healthy: bool) -> Self {
        Self { healthy, status: if healthy { "ok" } else { "unhealthy" } }
    }

    fn of_checks(runners: &[Arc<Runner>]) -> Self {
        // None if nothing has failed; otherwise whether something critical has.
        match runners.iter().filter(|runner| !runner.is_healthy()).map(|runner| runner.check.is_critical).max() {
            Some(false) => Self { healthy: true, status: "degraded" },
            failure => Self::of(failure.is_none()),
        }
    }
}

impl Probe {
    fn ping(self) -> Answer {
        let is_healthy = self.shared.options.ping.is_healthy;
        match self.shared.monitor.liveness().filter(|_| is_healthy) {
            None => Answer::Now(self.verdict(Verdict::of(is_healthy), None)),
            Some(runner) => Answer::Later(Box::pin(async move {
                runner.refresh().await;
                self.verdict(Verdict::of(runner.is_healthy()), None)
            })),
        }
    }

    fn ready(self) -> Answer {
        Answer::Later(Box::pin(async move {
            let readiness = self.shared.monitor.readiness().await;
            self.verdict(Verdict { healthy: readiness == Readiness::Ready, status: readiness.as_str() }, None)
        }))
    }

    fn health(self, name: Option<&str>) -> Answer {
        let Some(runners) = self.select(name) else { return Answer::Now(self.unknown_check()) };
        let lists_each = name.is_none();
        Answer::Later(Box::pin(async move {
            refresh_all(&runners).await;
            let each = lists_each.then(|| by_name(&runners, |runner| json!(Verdict::of(runner.is_healthy()))));
            self.verdict(Verdict::of_checks(&runners), each)
        }))
    }

    fn status(self, name: Option<&str>) -> Answer {
        let Some(runners) = self.select(name) else { return Answer::Now(self.unknown_check()) };
        let history = if name.is_some() { runners[0].history() } else { self.shared.monitor.overall() };
        let word = history.as_ref().map_or("unknown", |history| Verdict::of(history.healthy).status);
        let show =
            |history: Option<History>| json!(history.map(|h| h.to_json(self.shared.options.status.expose_errors)));
        let mut body = json!({ "data": show(history) });
        if name.is_none() {
            body["checks"] = by_name(&runners, |runner| show(runner.history())).into();
        }
        Answer::Now(self.reply(StatusCode::OK, word, &body))
    }

    /// All checks, or the one with this name.
    fn select(&self, name: Option<&str>) -> Option<Vec<Arc<Runner>>> {
        let mut runners = self.shared.monitor.checks();
        runners.retain(|runner| name.is_none_or(|name| runner.name == name));
        (name.is_none() || !runners.is_empty()).then_some(runners)
    }

    fn unknown_check(&self) -> Response<Bytes> {
        self.reply(
            StatusCode::NOT_FOUND,
            "unknown",
            &json!({ "status": "unknown", "message": "No check has that name" }),
        )
    }

    fn verdict(&self, verdict: Verdict, checks: Option<Map<String, Value>>) -> Response<Bytes> {
        #[derive(Serialize)]
        struct Body<'a> {
            #[serde(flatten)]
            verdict: &'a Verdict,
            instance: &'a str,
            #[serde(skip_serializing_if = "Option::is_none")]
            checks: Option<Map<String, Value>>,
        }
        let status = if verdict.healthy { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
        self.reply(status, verdict.status, &Body { verdict: &verdict, instance: &self.shared.instance, checks })
    }

    fn reply(&self, status: StatusCode, word: &'static str, body: &impl Serialize) -> Response<Bytes> {
        let mut response = if self.wants_json {
            reply(status, JSON, serde_json::to_vec(body).expect("text and numbers always serialise"))
        } else {
            reply(status, TEXT, word)
        };
        response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
        response
    }
}

fn by_name(runners: &[Arc<Runner>], show: impl Fn(&Runner) -> Value) -> Map<String, Value> {
    runners.iter().map(|runner| (runner.name.clone(), show(runner))).collect()
}
