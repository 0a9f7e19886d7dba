//! What an operator looks at and does.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use bytes::Bytes;

use crate::{
    Bus, Error,
    broker::{Buried, EntryId},
    dispatcher,
    names::{self, Queue, service_of},
    registry::{GONE, LIVE, PARKED, casts_field, queue_field, service_field, subscription_field},
};

/// Events that wait in one place.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Backlog {
    /// How many, with those that are in a handler or between attempts.
    pub events: u64,
    /// How long the oldest has been there.
    pub oldest_age: Duration,
}

/// A bus at one moment.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Status {
    /// How many dispatchers have pinged within `idle_time`.
    pub dispatchers: usize,
    /// What waits for one.
    pub intake: Backlog,
    /// By name.
    pub services: BTreeMap<String, ServiceStatus>,
    /// What waits for a first subscriber, by the event's name.
    pub parked: BTreeMap<String, Backlog>,
    /// The dead letters.
    pub dead: Backlog,
}

impl Status {
    /// Each backlog under its name: `intake`, `inbox:<service>`, `parked:<name>` and `dead`.
    pub fn backlogs(&self) -> impl Iterator<Item = (String, Backlog)> {
        let inboxes = self.services.iter().map(|(service, status)| (Queue::inbox(service), status.backlog));
        let parked = self.parked.iter().map(|(topic, backlog)| (Queue::parked(topic), *backlog));
        let queues = [(Queue::intake(), self.intake)].into_iter().chain(inboxes).chain(parked);
        queues.map(|(queue, backlog)| (queue.0.to_string(), backlog)).chain([("dead".into(), self.dead)])
    }
}

/// A service at one moment.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ServiceStatus {
    /// The names that it subscribes to.
    pub subscribes: Vec<String>,
    /// The names that it casts.
    pub casts: Vec<String>,
    /// How many consumers have pinged within `idle_time`.
    pub instances: usize,
    /// What waits for it.
    pub backlog: Backlog,
}

/// An event that was given up on.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeadLetter {
    /// Its transaction.
    pub transaction: String,
    /// The service that could not handle it. None if a dispatcher refused it.
    pub service: Option<String>,
    /// How often it was delivered.
    pub attempts: u32,
    /// What went wrong the last time.
    pub reason: String,
    /// The event's JSON, as it was stored.
    pub event: Bytes,
    id: EntryId,
}

/// Goes through the dead letters that there were when it started, oldest first.
#[derive(Debug)]
pub struct DeadLetters {
    bus: Bus,
    page: VecDeque<Buried>,
    after: EntryId,
    last: Option<EntryId>,
}

impl DeadLetters {
    /// The next one, if there is any.
    pub async fn next(&mut self) -> Result<Option<DeadLetter>, Error> {
        if self.page.is_empty() {
            let (page, last) = self.bus.shared.broker.dead_letters(self.after).await?;
            self.page = page.into();
            self.last.get_or_insert(last);
        }
        Ok(self.page.pop_front().filter(|buried| Some(buried.id) <= self.last).map(
            |Buried { id, record, queue, attempts, reason }| {
                self.after = id;
                DeadLetter {
                    transaction: record.transaction,
                    service: queue.service().map(Into::into),
                    attempts,
                    reason,
                    event: record.json,
                    id,
                }
            },
        ))
    }
}

impl Bus {
    /// The services, their instances and the backlogs.
    pub async fn status(&self) -> Result<Status, Error> {
        let (registry, mut status) = (self.shared.reload_registry().await?, Status::default());
        fn entry<'a>(status: &'a mut Status, service: &str) -> &'a mut ServiceStatus {
            status.services.entry(service.into()).or_default()
        }
        for (service, topic, _) in registry.subscriptions() {
            entry(&mut status, service).subscribes.push(topic.into());
        }
        for (service, casts) in registry.under("casts:") {
            entry(&mut status, service).casts = casts.split(',').map(Into::into).collect();
        }
        for instance in self.shared.broker.instances(self.shared.options.idle_time).await?.1 {
            match service_of(&instance) {
                dispatcher::SERVICE => status.dispatchers += 1,
                service => entry(&mut status, service).instances += 1,
            }
        }

        let inboxes = registry.under("service:").map(|(service, _)| Queue::inbox(service));
        let others = [LIVE, GONE, PARKED].into_iter().flat_map(|state| registry.queues(state));
        let queues: Vec<_> = inboxes.chain(others).chain([Queue::intake()]).collect();
        let mut backlogs = self.shared.broker.backlogs(&queues).await?;
        status.dead = backlogs.pop().unwrap_or_default();
        for (queue, backlog) in queues.iter().zip(backlogs) {
            let sum = match (queue.service(), queue.parked_topic()) {
                (Some(service), _) => &mut entry(&mut status, service).backlog,
                (_, Some(topic)) => status.parked.entry(topic.into()).or_default(),
                _ => &mut status.intake,
            };
            (sum.events, sum.oldest_age) = (sum.events + backlog.events, sum.oldest_age.max(backlog.oldest_age));
        }
        Ok(status)
    }

    /// The dead letters.
    pub fn dead_letters(&self) -> DeadLetters {
        DeadLetters { bus: self.clone(), page: VecDeque::new(), after: EntryId::default(), last: None }
    }

    /// Gives a dead letter a new round of attempts: with its service alone, or with a dispatcher if one refused it. False
    /// if it is no longer a dead letter.
    pub async fn replay(&self, letter: &DeadLetter) -> Result<bool, Error> {
        let (broker, to) = (&self.shared.broker, letter.service.as_deref().map_or_else(Queue::intake, Queue::inbox));
        if let Some(service) = &letter.service {
            if broker
                .backlogs(std::slice::from_ref(&to))
                .await?
                .first()
                .is_some_and(|inbox| inbox.events >= self.shared.options.max_backlog)
            {
                return Err(Error::Full(to.to_string()));
            }
            // If it was forgotten, its inbox must show in the status again.
            if !self.shared.reload_registry().await?.fields.contains_key(&service_field(service)) {
                broker.edit_registry(&[(service_field(service), "1")]).await?;
            }
        }
        broker.unbury(letter.id, Some(&to)).await
    }

    /// Deletes a dead letter. False if it is no longer one.
    pub async fn purge(&self, letter: &DeadLetter) -> Result<bool, Error> {
        self.shared.broker.unbury(letter.id, None).await
    }

    /// Ends one of a service's subscriptions. What its inbox has stays. A running instance that wants it subscribes again.
    pub async fn unsubscribe(&self, service: &str, name: &str) -> Result<(), Error> {
        self.shared.broker.edit_registry(&[(subscription_field(service, &names::topic(name)), "")]).await
    }

    /// Removes a service, and **discards what waits for it**, saying how many events that was. None if it is unknown.
    /// Stop its instances first, or they register again.
    pub async fn forget(&self, service: &str) -> Result<Option<u64>, Error> {
        let (broker, registry) = (&self.shared.broker, self.shared.reload_registry().await?);
        let own_fields = [casts_field(service), service_field(service)];
        if !own_fields.iter().any(|field| registry.fields.contains_key(field)) {
            return Ok(None);
        }
        let mut instances = broker.instances(Duration::MAX).await?.1;
        instances.retain(|instance| service_of(instance) == service);
        broker.remove_instances(&instances).await?;

        let own_inboxes: Vec<_> = registry
            .queues(LIVE)
            .chain(registry.queues(GONE))
            .filter(|inbox| inbox.service() == Some(service))
            .collect();
        let subscriptions = registry.subscriptions().filter(|(subscriber, ..)| *subscriber == service);
        let edits = subscriptions.map(|(_, topic, _)| (subscription_field(service, topic), ""));
        broker
            .edit_registry(&edits.chain(own_inboxes.iter().map(|inbox| (queue_field(inbox), GONE))).collect::<Vec<_>>())
            .await?;
        let mut discarded = 0;
        for (inbox, state) in own_inboxes.into_iter().map(|inbox| (inbox, GONE)).chain([(Queue::inbox(service), "")]) {
            while let count @ 1.. = broker.shift(&inbox, None, state).await? {
                discarded += count;
            }
        }
        // Last, so that it can be run again if it was cut short.
        broker.edit_registry(&own_fields.map(|field| (field, ""))).await?;
        Ok(Some(discarded))
    }
}
