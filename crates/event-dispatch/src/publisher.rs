use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll},
};

use layer_core::{BoxFuture, SettingError};
use tower_service::Service;

use crate::{Bus, Error, Event, Schemas, Violation, broker::Record, names, outbox, registry::casts_field};

/// Publishes one service's events. It is a tower service, and clones share it.
#[derive(Clone, Debug)]
pub struct Publisher {
    bus: Bus,
    source: Arc<Source>,
    schemas: Option<Schemas>,
}

#[derive(Debug)]
struct Source {
    service: String,
    casts: Casts,
    /// Whether the registry has its casts.
    is_listed: AtomicBool,
}

/// An event is stored.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Receipt {
    /// For [`Bus::transaction`] and [`Bus::finished`].
    pub transaction: String,
    /// It was stored before: by an earlier call, or by an attempt of this one whose reply was lost.
    pub was_known: bool,
}

/// The topics that a publisher may use.
#[derive(Clone, Debug)]
pub(crate) struct Casts(BTreeSet<String>);

impl Casts {
    const ANY: &str = "*";

    pub(crate) fn new(names: impl IntoIterator<Item = impl Into<String>>) -> Result<Self, SettingError> {
        let topic =
            |name: String| if name == Self::ANY { Ok(name) } else { names::checked("casts", names::topic(&name)) };
        names.into_iter().map(Into::into).map(topic).collect::<Result<_, _>>().map(Self)
    }
}

impl Bus {
    /// A publisher for `service`, which refuses any event whose name is not in `casts`. `*` stands for all.
    pub fn publisher(
        &self,
        service: &str,
        casts: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<Publisher, SettingError> {
        let (service, casts) = (names::checked("service", service)?, Casts::new(casts)?);
        let source = Arc::new(Source { service, casts, is_listed: false.into() });
        Ok(Publisher { bus: self.clone(), source, schemas: None })
    }

    /// With no `casts`, any name may be published.
    pub(crate) async fn publish(
        &self,
        event: Event,
        casts: Option<&Casts>,
        schemas: Option<&Schemas>,
    ) -> Result<Receipt, Error> {
        let stored = async {
            let record = record(event, casts, schemas)?;
            let transaction = record.transaction.clone();
            outbox::store(&self.shared, record).await.map(|was_known| Receipt { transaction, was_known })
        };
        let (stored, tally) = (stored.await, &self.shared.tally);
        if stored.is_ok() { &tally.published } else { &tally.refused }.fetch_add(1, Relaxed);
        stored
    }
}

fn record(event: Event, casts: Option<&Casts>, schemas: Option<&Schemas>) -> Result<Record, Error> {
    event.check()?;
    let topic = names::topic(&event.name);
    if casts.is_some_and(|casts| !casts.0.contains(&topic) && !casts.0.contains(Casts::ANY)) {
        return Err(Error::NotCast(event.name));
    }
    schemas.map(|schemas| schemas.validate_content(&event)).transpose()?;
    let mut json = Vec::with_capacity(event.data.get().len() + 192);
    serde_json::to_writer(&mut json, &event).map_err(|error| Violation::new("", "json", error))?;
    Ok(Record { transaction: event.transaction(), topic, json: json.into() })
}

impl Publisher {
    /// Refuses an invalid event here. Otherwise it is stored, and a dispatcher makes it a dead letter.
    #[must_use]
    pub fn schemas(self, schemas: Schemas) -> Self {
        Self { schemas: Some(schemas), ..self }
    }

    /// Ends once `event` is stored. While the broker cannot be reached, it keeps trying for `publish_timeout`.
    ///
    /// Calls that overlap are stored in one step, so publish many at once for speed.
    pub async fn publish(&self, mut event: Event) -> Result<Receipt, Error> {
        let Source { service, casts, is_listed } = &*self.source;
        event.from.clone_from(service);
        let receipt = self.bus.publish(event, Some(casts), self.schemas.as_ref()).await?;
        // This is only for the status, so its failure is not the event's.
        if !is_listed.load(Relaxed) && !is_listed.swap(true, Relaxed) {
            let (field, casts) = (casts_field(service), Vec::from_iter(casts.0.iter().map(String::as_str)).join(","));
            if self.bus.shared.registry().fields.get(&field) != Some(&casts) {
                is_listed.store(self.bus.shared.broker.edit_registry(&[(field, &casts)]).await.is_ok(), Relaxed);
            }
        }
        Ok(receipt)
    }
}

impl Service<Event> for Publisher {
    type Response = Receipt;
    type Error = Error;
    type Future = BoxFuture<Result<Receipt, Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, event: Event) -> Self::Future {
        let publisher = self.clone();
        Box::pin(async move { publisher.publish(event).await })
    }
}
