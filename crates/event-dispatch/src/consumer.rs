use std::{
    collections::HashSet,
    fmt,
    sync::Arc,
    task::{Context, Poll},
};

use layer_core::{
    BoxError, ReadyThenCall, SettingError,
    task::{self, Failure, TaskResult},
};
use parking_lot::Mutex;
use tokio::{
    sync::{Semaphore, mpsc},
    task::JoinSet,
    time::timeout,
};
use tower_service::Service;
use tracing::{Instrument, Span};

use crate::{
    Bus, Error, Event,
    broker::{EntryId, Fate, Lane, Lease},
    instance::Instance,
    names::{self, Queue},
    reader::Reader,
    registry::{EVERY_INSTANCE, LIVE, ONE_INSTANCE, queue_field, service_field, subscription_field},
    report,
};

/// What a [`Consumer`] runs: any `Clone + Send` tower service of events. [`handler`] makes one of a function.
///
/// Success acknowledges the event. An error, a panic or a timeout brings it back later.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a handler of events",
    note = "wrap a function in `handler(..)`; a tower service must take an `Event`, and be `Clone + Send`"
)]
pub trait Handler: Service<Event, Error: Into<BoxError> + Send, Future: Send> + Clone + Send + 'static {}

#[diagnostic::do_not_recommend]
impl<S: Service<Event, Error: Into<BoxError> + Send, Future: Send> + Clone + Send + 'static> Handler for S {}

/// Makes a [`Handler`] of an async function, in which `?` works on any error. It is cloned for each event, with
/// whatever it has captured.
pub fn handler<F>(
    handle: impl FnOnce(Event) -> F + Clone + Send + 'static,
) -> impl Handler<Response = (), Error = BoxError, Future = F>
where
    F: Future<Output = TaskResult> + Send,
{
    #[derive(Clone)]
    struct Function<H>(H);

    impl<H: FnOnce(Event) -> F + Clone, F: Future<Output = TaskResult>> Service<Event> for Function<H> {
        type Response = ();
        type Error = BoxError;
        type Future = F;

        fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<TaskResult> {
            Poll::Ready(Ok(()))
        }

        fn call(&mut self, event: Event) -> F {
            self.0.clone()(event)
        }
    }
    Function(handle)
}

/// One instance of a service that subscribes to events.
#[derive(Clone)]
#[must_use = "nothing is handled until `run` is awaited"]
pub struct Consumer {
    bus: Bus,
    service: String,
    topics: Vec<String>,
    wants_every_event: bool,
    concurrency: usize,
}

/// A lease whose handler has ended.
struct Ended {
    fate: (Lease, Fate),
    span: Span,
    error: Option<String>,
}

impl Bus {
    /// An instance of `service`, which subscribes to the events of these `names`.
    ///
    /// Subscriptions outlive it. Its handler gets all that the service has, also those that another instance has made.
    pub fn consumer(
        &self,
        service: &str,
        names: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<Consumer, SettingError> {
        let topics = names.into_iter().map(|name| names::checked("events", name).map(|name| names::topic(&name)));
        let (service, topics) = (names::checked("service", service)?, topics.collect::<Result<_, _>>()?);
        Ok(Consumer { bus: self.clone(), service, topics, wants_every_event: false, concurrency: 16 })
    }
}

impl Consumer {
    /// Sets how many events it handles at once, from 1 to 4,096, in place of 16.
    pub fn concurrency(self, events: usize) -> Self {
        Self { concurrency: events.clamp(1, 4096), ..self }
    }

    /// Sends each event to every running instance of the service, and not to one of them.
    pub fn every_instance(self) -> Self {
        Self { wants_every_event: true, ..self }
    }

    fn subscriptions(&self) -> Vec<(String, &'static str)> {
        let mode = if self.wants_every_event { EVERY_INSTANCE } else { ONE_INSTANCE };
        let subscriptions = self.topics.iter().map(|topic| (subscription_field(&self.service, topic), mode));
        subscriptions.chain([(service_field(&self.service), "1")]).collect()
    }

    /// Subscribes now, so that the service's events are kept from this moment. [`run`](Self::run) does so too.
    pub async fn subscribe(&self) -> Result<(), Error> {
        self.bus.shared.broker.edit_registry(&self.subscriptions()).await
    }

    /// Handles events until `stop`, and then finishes those that it has. It waits out any outage, and fails only if the
    /// broker is [unfit](Error::Unfit). If it is dropped, its events are handed on as after a crash.
    pub async fn run(self, handler: impl Handler, stop: impl Future<Output = ()>) -> Result<(), Error> {
        let mut instance = Instance::new(&self.bus.shared, &self.service);
        let own = self.wants_every_event.then(|| Queue::inbox(&instance.name));
        instance.fields =
            self.subscriptions().into_iter().chain(own.iter().map(|own| (queue_field(own), LIVE))).collect();

        // The service's inbox has what came while no instance ran, and what others have left.
        instance.queues = own.into_iter().chain([Queue::inbox(&self.service)]).collect();
        let running = Arc::new(Semaphore::new(self.concurrency));
        let serve = |inbox| self.serve(&instance, inbox, handler.clone(), running.clone());
        let serving: Vec<_> = instance.queues.iter().map(serve).collect();
        instance.run(stop, async { futures_util::future::try_join_all(serving).await.map(drop) }).await
    }

    async fn serve(
        &self,
        instance: &Instance,
        inbox: &Queue,
        handler: impl Handler,
        running: Arc<Semaphore>,
    ) -> Result<(), Error> {
        let bus = &self.bus.shared;
        // A place is taken from before an entry is leased until it is settled.
        let (places, held) = (&Semaphore::new(self.concurrency), &Mutex::new(HashSet::<EntryId>::new()));
        let (report_end, mut ends) = mpsc::unbounded_channel::<Ended>();

        let lease = async move {
            let (mut reader, mut tasks, mut ran_alone) = (Reader::new(instance, inbox), JoinSet::new(), false);
            loop {
                let is_alone = std::mem::replace(&mut ran_alone, reader.has_suspect()) || reader.has_suspect();
                let room = places.acquire_many(if is_alone { self.concurrency as u32 } else { 1 });
                if instance.halt.run_until_cancelled(room).await.map(drop).is_none() {
                    break;
                }
                let leases = reader.next(places.available_permits(), || held.lock().iter().copied().collect()).await?;
                places.forget_permits(leases.len());
                held.lock().extend(leases.iter().map(|lease| lease.id));
                while tasks.try_join_next().is_some() {}
                for lease in leases {
                    // A suspect also keeps out the events of the instance's other inbox.
                    let share = if lease.lane == Lane::Suspects { self.concurrency as u32 } else { 1 };
                    let turn = running.clone().acquire_many_owned(share);
                    let ending = attempt(self.bus.clone(), inbox.clone(), lease, handler.clone());
                    let report_end = report_end.clone();
                    tasks.spawn(async move {
                        let _turn = turn.await;
                        let _ = report_end.send(ending.await);
                    });
                }
            }
            while tasks.join_next().await.is_some() {}
            Ok(())
        };
        let settle = async {
            let mut batch = Vec::new();
            while ends.recv_many(&mut batch, 256).await > 0 {
                let (fates, notes): (Vec<_>, Vec<_>) =
                    batch.drain(..).map(|ended| (ended.fate, (ended.span, ended.error))).unzip();
                let settled = bus.persist(|| bus.broker.settle(inbox, &instance.name, None, &fates)).await?;
                fates.iter().for_each(|(lease, _)| _ = held.lock().remove(&lease.id));
                places.add_permits(fates.len());
                for ((fate, (span, error)), settled) in fates.iter().zip(notes).zip(settled.unwrap_or_default()) {
                    self.bus.report(&span, fate, settled, error.as_deref());
                }
            }
            Ok(())
        };
        tokio::try_join!(lease, settle).map(drop)
    }
}

async fn attempt<H: Handler>(bus: Bus, inbox: Queue, lease: Lease, handler: H) -> Ended {
    let options = &bus.shared.options;
    let event = match lease.open(options).map_err(|refused| *refused) {
        Ok(event) => event,
        Err((event, fate)) => {
            return Ended { span: report::span(event.as_ref(), &lease, &[inbox]), fate: (lease, fate), error: None };
        }
    };
    let span = report::span(Some(&event), &lease, &[inbox]);
    let handling = task::run(async || ReadyThenCall::new(handler, event).await.map(drop).map_err(Into::into));
    let result = timeout(options.handler_timeout, handling).instrument(span.clone()).await;
    let failure = result.unwrap_or(Err(Failure::TimedOut(options.handler_timeout))).err();
    let error = failure.map(|failure| format!("the handler {failure}"));
    let fate = error.as_ref().map_or(Fate::Handled, |error| lease.failed(error, options));
    Ended { fate: (lease, fate), span, error }
}

impl fmt::Debug for Consumer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Consumer").field("service", &self.service).field("names", &self.topics).finish_non_exhaustive()
    }
}
