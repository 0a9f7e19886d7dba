//! Who subscribes to what, and so where an event goes. The broker keeps the fields; their meaning is here.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use crate::{broker::Limit, names::Queue};

/// The values of a subscription's field.
pub(crate) const ONE_INSTANCE: &str = "one";
pub(crate) const EVERY_INSTANCE: &str = "every";

/// The values of a queue's field, which instances' own inboxes and parked names have.
pub(crate) const LIVE: &str = "live";
pub(crate) const GONE: &str = "gone";
pub(crate) const PARKED: &str = "parked";

/// While this field is set, the services are registering again after a loss of data, and every event is parked.
pub(crate) const RECOVERING: &str = "recovering";

pub(crate) fn subscription_field(service: &str, topic: &str) -> String {
    format!("sub:{service}:{topic}")
}

/// It marks a service as known, with or without subscriptions.
pub(crate) fn service_field(service: &str) -> String {
    format!("service:{service}")
}

pub(crate) fn casts_field(service: &str) -> String {
    format!("casts:{service}")
}

pub(crate) fn queue_field(queue: &Queue) -> String {
    format!("queue:{}", queue.0)
}

#[derive(Debug, Default)]
pub(crate) struct Registry {
    pub(crate) fields: BTreeMap<String, String>,
    targets: BTreeMap<String, Arc<[Queue]>>,
    /// The topics that go to each inbox.
    sources: BTreeMap<Queue, Vec<String>>,
}

impl Registry {
    pub(crate) fn new(fields: BTreeMap<String, String>) -> Self {
        let mut registry = Self { fields, ..Self::default() };
        let live: Vec<_> = registry.queues(LIVE).collect();
        let (mut targets, mut sources) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
        for (service, topic, mode) in registry.subscriptions().filter(|_| !registry.is_recovering()) {
            let mut inboxes: Vec<_> = live
                .iter()
                .filter(|inbox| mode == EVERY_INSTANCE && inbox.service() == Some(service))
                .cloned()
                .collect();
            if inboxes.is_empty() {
                inboxes.push(Queue::inbox(service));
            }
            inboxes.iter().for_each(|inbox| sources.entry(inbox.clone()).or_default().push(topic.to_owned()));
            targets.entry(topic.to_owned()).or_default().extend(inboxes);
        }
        (registry.targets, registry.sources) =
            (targets.into_iter().map(|(topic, inboxes)| (topic, inboxes.into())).collect(), sources);
        registry
    }

    /// It changes with each edit, so that the broker can refuse what was planned from an older registry.
    pub(crate) fn version(&self) -> &str {
        self.fields.get("version").map_or("", String::as_str)
    }

    pub(crate) fn is_recovering(&self) -> bool {
        self.fields.contains_key(RECOVERING)
    }

    /// The rest of each field's name that has this start, and its value.
    pub(crate) fn under<'a>(&'a self, start: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.fields.iter().filter_map(move |(field, value)| Some((field.strip_prefix(start)?, value.as_str())))
    }

    /// Each service, topic and mode.
    pub(crate) fn subscriptions(&self) -> impl Iterator<Item = (&str, &str, &str)> {
        self.under("sub:")
            .filter_map(|(rest, mode)| rest.split_once(':').map(|(service, topic)| (service, topic, mode)))
    }

    pub(crate) fn queues(&self, state: &'static str) -> impl Iterator<Item = Queue> {
        self.under("queue:").filter(move |(_, value)| *value == state).map(|(queue, _)| Queue(queue.into()))
    }

    pub(crate) fn has_subscriber(&self, topic: &str) -> bool {
        self.targets.contains_key(topic)
    }

    pub(crate) fn targets(&self, topic: &str) -> Arc<[Queue]> {
        self.targets.get(topic).cloned().unwrap_or_else(|| [Queue::parked(topic)].into())
    }

    /// The limits that events of `topics` must keep to.
    pub(crate) fn limits(&self, topics: &BTreeSet<&str>, max_backlog: u64) -> Vec<Limit> {
        let mut limits = BTreeMap::new();
        for topic in topics {
            let targets = self.targets(topic);
            // What an instance leaves goes to its service's inbox.
            for queue in targets.iter().cloned().chain(targets.iter().filter_map(Queue::service).map(Queue::inbox)) {
                let topics = || self.sources.get(&queue).cloned().unwrap_or_else(|| vec![(*topic).into()]);
                limits.entry(queue.clone()).or_insert_with(topics);
            }
        }
        let limits = limits.into_iter().map(|(queue, topics)| Limit { queue, max: max_backlog, topics: Some(topics) });
        // Otherwise ever new names could fill it without end.
        limits.chain([Limit { queue: Queue::intake(), max: max_backlog.saturating_mul(10), topics: None }]).collect()
    }
}
