use std::{
    future::pending,
    sync::{Arc, Mutex},
    time::Duration,
};

use event_dispatch::{
    BrokerKind, Bus, BusOptions, Consumer, DeadLetter, Error, Event, Handler, Redis, RedisOptions, Schemas,
    Transaction, handler,
};
use layer_contract::support::{RedisServer, soon, until};
use serde_json::json;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

pub(crate) fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// Quick to retry. Nobody is evicted, however slow the machine is, unless a test shortens `idle_time`.
pub(crate) fn options() -> BusOptions {
    BusOptions::default()
        .ping_interval(millis(20))
        .idle_time(Duration::from_secs(3600))
        .check_last_activity_interval(millis(20))
        .check_transaction_interval(millis(5))
        .retry_delay(millis(1))
        .max_retry_delay(millis(10))
}

pub(crate) fn evicting() -> BusOptions {
    options().idle_time(millis(500))
}

pub(crate) fn bus_at(url: &str, options: BusOptions) -> Bus {
    Bus::new(options, &Redis::new(RedisOptions::default().url(url)).unwrap()).unwrap()
}

/// The broker under test. None is memory.
pub(crate) struct Site(pub(crate) Option<RedisServer>);

impl Site {
    pub(crate) fn bus(&self, options: BusOptions) -> Bus {
        match &self.0 {
            Some(server) => bus_at(&server.url(), options),
            None => Bus::new(options.broker(BrokerKind::Memory), None).unwrap(),
        }
    }

    /// With a dispatcher running.
    pub(crate) fn dispatching(&self, options: BusOptions) -> Bus {
        let bus = self.bus(options);
        dispatch(&bus);
        bus
    }
}

pub(crate) fn schemas() -> Schemas {
    let order = json!({ "properties": { "quantity": { "minimum": 1 } } });
    Schemas::default().event("order", "create", order).unwrap().event("user", "create", json!(true)).unwrap()
}

pub(crate) fn dispatch(bus: &Bus) -> JoinHandle<Result<(), Error>> {
    tokio::spawn(bus.dispatcher(schemas()).run(pending()))
}

pub(crate) fn event(name: &str, id: impl ToString) -> Event {
    Event::new(name, "create", json!({ "quantity": 1 })).unwrap().id(id.to_string())
}

pub(crate) async fn try_publish(bus: &Bus, event: Event) -> Result<String, Error> {
    bus.publisher("shop", ["*"]).unwrap().publish(event).await.map(|receipt| receipt.transaction)
}

/// Publishes orders with these ids, all at once.
pub(crate) async fn publish(bus: &Bus, ids: impl IntoIterator<Item = usize>) {
    futures_util::future::try_join_all(ids.into_iter().map(|id| try_publish(bus, event("order", id)))).await.unwrap();
}

pub(crate) async fn finished(bus: &Bus, id: impl ToString) -> Transaction {
    soon(bus.finished(&format!("shop/{}", id.to_string()))).await.unwrap().unwrap()
}

pub(crate) async fn all_handled(bus: &Bus, ids: impl IntoIterator<Item = usize>) {
    for id in ids {
        let transaction = finished(bus, id).await;
        assert!(transaction.is_handled(), "{id}: {transaction:?}");
    }
}

pub(crate) async fn dead_letters(bus: &Bus) -> Vec<DeadLetter> {
    let (mut cursor, mut letters) = (bus.dead_letters(), Vec::new());
    while let Some(letter) = cursor.next().await.unwrap() {
        letters.push(letter);
    }
    letters
}

pub(crate) fn orders(bus: &Bus, service: &str) -> Consumer {
    bus.consumer(service, ["order"]).unwrap()
}

/// What handlers were given.
#[derive(Clone, Default)]
pub(crate) struct Seen(pub(crate) Arc<Mutex<Vec<Event>>>);

impl Seen {
    pub(crate) fn note(&self, event: &Event) {
        self.0.lock().unwrap().push(event.clone());
    }

    pub(crate) fn len(&self) -> usize {
        self.0.lock().unwrap().len()
    }

    pub(crate) fn ids(&self) -> Vec<usize> {
        let mut ids: Vec<_> = self.0.lock().unwrap().iter().map(|event| event.id.parse().unwrap()).collect();
        ids.sort_unstable();
        ids
    }

    pub(crate) async fn reaches(&self, count: usize) {
        until(async || self.len() >= count).await;
    }
}

/// A running consumer.
pub(crate) struct Instance {
    pub(crate) seen: Seen,
    stop: CancellationToken,
    pub(crate) task: JoinHandle<Result<(), Error>>,
}

impl Instance {
    pub(crate) async fn start(consumer: Consumer) -> Self {
        Self::with(consumer, handler(async |_| Ok(()))).await
    }

    pub(crate) async fn hanging(consumer: Consumer) -> Self {
        Self::with(consumer, handler(|_| pending())).await
    }

    pub(crate) async fn with(consumer: Consumer, handler: impl Handler) -> Self {
        let (seen, stop) = (Seen::default(), CancellationToken::new());
        let noted = seen.clone();
        let noting = tower::util::MapRequest::new(handler, move |event: Event| {
            noted.note(&event);
            event
        });
        consumer.subscribe().await.unwrap();
        Self { seen, task: tokio::spawn(consumer.run(noting, stop.clone().cancelled_owned())), stop }
    }

    pub(crate) async fn stop(self) -> Seen {
        self.stop.cancel();
        soon(self.task).await.unwrap().unwrap();
        self.seen
    }

    /// As SIGKILL would end it: with no word to the broker.
    pub(crate) async fn kill(self) -> Seen {
        self.task.abort();
        let _ = self.task.await;
        self.seen
    }
}
