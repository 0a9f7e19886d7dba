use std::sync::Arc;

use crate::{
    Bus, Error, Event, Schemas,
    broker::{Fate, Lease},
    instance::Instance,
    names::Queue,
    reader::Reader,
    report,
};

/// What dispatchers are among the instances. No service can have this name.
pub(crate) const SERVICE: &str = "(dispatcher)";

/// Checks events and routes them. Any number may run at once, and none routes an event that another has.
#[derive(Debug)]
#[must_use = "nothing is routed until `run` is awaited"]
pub struct Dispatcher {
    bus: Bus,
    schemas: Schemas,
}

impl Bus {
    /// A dispatcher, which makes a dead letter of each event that does not fit `schemas`.
    pub fn dispatcher(&self, schemas: Schemas) -> Dispatcher {
        Dispatcher { bus: self.clone(), schemas }
    }
}

impl Dispatcher {
    /// Routes until `stop`. It waits out any outage, and fails only if the broker is [unfit](Error::Unfit).
    pub async fn run(self, stop: impl Future<Output = ()>) -> Result<(), Error> {
        let (mut instance, intake) = (Instance::new(&self.bus.shared, SERVICE), Queue::intake());
        instance.queues.push(intake.clone());
        let work = async {
            let mut reader = Reader::new(&instance, &intake);
            while !instance.halt.is_cancelled() {
                let leases = reader.next(usize::MAX, Vec::new).await?;
                if !leases.is_empty() {
                    self.route(&instance, &intake, leases).await?;
                }
            }
            Ok(())
        };
        instance.run(stop, work).await
    }

    /// A good event's targets are left to fill in.
    fn judge(&self, lease: Lease) -> (Option<Event>, (Lease, Fate)) {
        let options = &self.bus.shared.options;
        let (event, fate) = lease.open(options).map_or_else(
            |refused| *refused,
            |event| match self.schemas.validate(&event) {
                Ok(()) => (Some(event), Fate::Routed(Arc::default())),
                Err(error) => (Some(event), lease.dead(&error.to_string(), options)),
            },
        );
        (event, (lease, fate))
    }

    async fn route(&self, instance: &Instance, intake: &Queue, leases: Vec<Lease>) -> Result<(), Error> {
        let (events, mut fates): (Vec<_>, Vec<_>) = leases.into_iter().map(|lease| self.judge(lease)).unzip();
        let (bus, mut registry) = (&self.bus.shared, self.bus.shared.registry());
        let settled = loop {
            for (lease, fate) in &mut fates {
                if let Fate::Routed(targets) = fate {
                    *targets = registry.targets(&lease.record.topic);
                }
            }
            match bus.persist(|| bus.broker.settle(intake, &instance.name, Some(registry.version()), &fates)).await? {
                Some(settled) => break settled,
                None => registry = bus.persist(|| bus.reload_registry()).await?,
            }
        };
        for ((event, ended), settled) in events.iter().zip(&fates).zip(settled) {
            let to = if let Fate::Routed(targets) = &ended.1 { &targets[..] } else { &[] };
            self.bus.report(&report::span(event.as_ref(), &ended.0, to), ended, settled, None);
        }
        Ok(())
    }
}
