use std::{fmt, sync::Arc, time::Duration};

use layer_core::SettingError;
use parking_lot::Mutex;
use redis_link::{Outage, Redis};
use tokio::time::sleep;

use crate::{
    BrokerKind, BusOptions, Error, Event, Transaction,
    broker::{Broker, Memory, OnRedis},
    outbox::Outbox,
    registry::Registry,
    report::Tally,
};

/// How long to wait after the broker has failed.
pub(crate) const PAUSE: Duration = Duration::from_millis(200);

pub(crate) type LogFormat = Arc<dyn Fn(&Event, &str) -> String + Send + Sync>;

/// A broker of events. Clones share it.
#[derive(Clone)]
pub struct Bus {
    pub(crate) shared: Arc<Shared>,
    pub(crate) log_format: Option<LogFormat>,
}

pub(crate) struct Shared {
    pub(crate) options: BusOptions,
    pub(crate) broker: Arc<dyn Broker>,
    pub(crate) outbox: Outbox,
    pub(crate) tally: Tally,
    /// As last seen. The broker refuses a step that was planned from an outdated one.
    registry: Mutex<Arc<Registry>>,
    outage: Outage,
}

impl Bus {
    /// Checks `options`, and connects to nothing yet. It needs `redis`, unless `options` choose memory by name.
    pub fn new<'a>(options: BusOptions, redis: impl Into<Option<&'a Redis>>) -> Result<Self, SettingError> {
        options.check()?;
        options.prefix.as_deref().map(redis_link::check_prefix).transpose()?;
        let broker: Arc<dyn Broker> = match (options.broker, redis.into()) {
            (Some(BrokerKind::Memory), _) => Arc::new(Memory::new(&options)),
            (_, Some(redis)) => Arc::new(OnRedis::new(redis, &options)),
            (_, None) => {
                let problem = "there is no Redis; set `redis.url`, or choose \"memory\" here, which a restart empties";
                return Err(SettingError::new("broker", problem));
            }
        };
        let outage = Outage::new("the event bus", "it keeps trying");
        let shared = Shared {
            options,
            broker,
            outbox: Outbox::default(),
            tally: Tally::default(),
            registry: Mutex::default(),
            outage,
        };
        Ok(Self { shared: Arc::new(shared), log_format: None })
    }

    /// A bus within this process, with the default options. A restart loses what it holds.
    pub fn in_memory() -> Self {
        Self::new(BusOptions::default().broker(BrokerKind::Memory), None).expect("the default options are valid")
    }

    /// Words the log lines about events, for the parts that are made from now on. `format` gets the event and our message.
    #[must_use]
    pub fn log_with(self, format: impl Fn(&Event, &str) -> String + Send + Sync + 'static) -> Self {
        Self { log_format: Some(Arc::new(format)), ..self }
    }

    /// Fails if the broker cannot be reached, or could lose events.
    pub async fn check(&self) -> Result<(), Error> {
        self.shared.broker.check().await
    }

    /// Where the event with this [transaction](Event::transaction) stands. None if it is unknown, or has expired.
    pub async fn transaction(&self, id: &str) -> Result<Option<Transaction>, Error> {
        Ok(self.shared.broker.transaction(id).await?.as_deref().map(Transaction::parse))
    }

    /// Waits until that [is finished](Transaction::is_finished), for however long it takes.
    pub async fn finished(&self, id: &str) -> Result<Option<Transaction>, Error> {
        let mut pause = Duration::from_millis(1);
        loop {
            match self.shared.persist(|| self.transaction(id)).await? {
                Some(open) if !open.is_finished() => sleep(pause).await,
                ended => return Ok(ended),
            }
            pause = (pause * 2).min(self.shared.options.check_transaction_interval);
        }
    }
}

impl Shared {
    pub(crate) fn registry(&self) -> Arc<Registry> {
        self.registry.lock().clone()
    }

    pub(crate) async fn reload_registry(&self) -> Result<Arc<Registry>, Error> {
        let registry = Arc::new(Registry::new(self.broker.registry().await?));
        *self.registry.lock() = registry.clone();
        Ok(registry)
    }

    /// Logs the start and the end of an outage.
    pub(crate) fn log_outage<T>(&self, result: &Result<T, Error>) {
        match result {
            Ok(_) => self.outage.end(),
            Err(Error::Unavailable(cause)) => _ = self.outage.begin(cause),
            Err(_) => {}
        }
    }

    /// Logs any outage. None after a failure that may pass.
    pub(crate) fn note<T>(&self, result: Result<T, Error>) -> Result<Option<T>, Error> {
        self.log_outage(&result);
        match result {
            Err(Error::Unavailable(_)) => Ok(None),
            result => result.map(Some),
        }
    }

    /// Repeats `step` for as long as the broker is unavailable.
    pub(crate) async fn persist<T, F: Future<Output = Result<T, Error>>>(
        &self,
        step: impl Fn() -> F,
    ) -> Result<T, Error> {
        loop {
            match self.note(step().await)? {
                Some(done) => return Ok(done),
                None => sleep(PAUSE).await,
            }
        }
    }
}

impl fmt::Debug for Bus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bus").field("options", &self.shared.options).finish_non_exhaustive()
    }
}
