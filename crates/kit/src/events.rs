//! The `events` feature.

use std::{sync::Arc, time::Duration};

use event_dispatch::{Backlog, BrokerKind, Bus, Consumer, Counts, Error, Handler, Schemas, Status};
use layered_config::{Config, Mode};
use lifecycle::Exit;
use metrics_route::Metrics;
use parking_lot::Mutex;
use probes::Check;

use crate::{Kit, settings::Settings};

impl Settings {
    pub(crate) fn adjust_for_events(&mut self, config: &Config) {
        if self.redis.url.is_none() && matches!(config.mode(), Mode::Development | Mode::Test) {
            self.events.broker.get_or_insert(BrokerKind::Memory);
        }
    }
}

impl Kit {
    /// The bus that the `events` and `redis` sections describe. It has a health check, `events`, and metrics.
    ///
    /// With no `redis.url`, it is in memory in development and test mode. Elsewhere `events.broker` must say so.
    pub fn events(&self) -> Result<Bus, Exit> {
        let config = self.config()?.current();
        let connect = || {
            let bus = Bus::new(self.parts.settings.events.clone(), self.parts.redis.as_ref());
            let bus = bus.map_err(|error| Exit::bad_config(config.explain(&error.under("events"))))?;
            let checked = bus.clone();
            let check = Check::new(move || {
                let bus = checked.clone();
                async move { Ok(bus.check().await?) }
            });
            // All replicas share the broker, so turning them all unready would help nobody.
            self.parts.probes.add("events", check.optional())?;
            watch_counts(&self.parts.metrics, &bus);
            Ok(bus)
        };
        self.bus.get_or_init(connect).clone()
    }

    /// Runs a dispatcher in this process, from the start until after the drain. It reports the backlogs as metrics.
    pub fn dispatch(mut self, schemas: Schemas) -> Self {
        match self.events() {
            Ok(bus) => {
                let (dispatcher, watching) = (bus.dispatcher(schemas), watch_backlogs(&self.parts.metrics, bus));
                self.task("watch the backlogs", watching)
                    .graceful_task("dispatch events", async |stop| Ok(dispatcher.run(stop.cancelled()).await?))
            }
            Err(exit) => {
                self.live = Err(exit);
                self
            }
        }
    }

    /// Runs `consumer` from the start until after the drain. It subscribes before the service turns ready.
    pub fn consume(self, consumer: Consumer, handler: impl Handler) -> Self {
        let early = consumer.clone();
        let subscribe = async move {
            match early.subscribe().await {
                // It subscribes when the broker is back.
                Ok(()) | Err(Error::Unavailable(_)) => Ok(()),
                Err(error) => Err(error.into()),
            }
        };
        self.on_start("subscribe to events", subscribe)
            .graceful_task("consume events", async |stop| Ok(consumer.run(handler, stop.cancelled()).await?))
    }
}

fn watch_counts(metrics: &Metrics, bus: &Bus) {
    let watch = |name, help, pick: fn(Counts) -> u64| {
        let bus = bus.clone();
        metrics.watch_counter(name, help, move || pick(bus.counts()));
    };
    watch("events_published", "Events that were stored.", |counts| counts.published);
    watch("events_refused", "Events that were not stored.", |counts| counts.refused);
    watch("events_routed", "Events that were sent on to their services, or parked.", |counts| counts.routed);
    watch("events_handled", "Events that a handler has dealt with.", |counts| counts.handled);
    watch("events_retried", "Attempts that failed and will be repeated.", |counts| counts.retried);
    watch("events_dead", "Events that became dead letters.", |counts| counts.dead);
}

fn watch_backlogs(metrics: &Metrics, bus: Bus) -> impl Future<Output = crate::TaskResult> + use<> {
    let latest = Arc::new(Mutex::new(None::<Status>));
    let watch = |name, help, pick: fn(Backlog) -> f64| {
        let latest = latest.clone();
        let samples = move || {
            latest.lock().iter().flat_map(Status::backlogs).map(|(queue, backlog)| (queue, pick(backlog))).collect()
        };
        metrics.watch_gauges(name, help, "queue", samples);
    };
    watch("events_backlog", "Events that wait.", |backlog| backlog.events as f64);
    watch("events_oldest_age_seconds", "How long the oldest has waited.", |backlog| backlog.oldest_age.as_secs_f64());
    async move {
        loop {
            let status = bus.status().await.ok();
            *latest.lock() = status;
            tokio::time::sleep(Duration::from_secs(5)).await;
        }
    }
}
