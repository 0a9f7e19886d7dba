//! A running dispatcher or consumer: its heartbeat, its registration, and the chores that all of them share.

use std::{convert::Infallible, pin::pin, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::{
    Error,
    bus::Shared,
    names::{Queue, service_of},
    registry::{GONE, LIVE, PARKED, RECOVERING, queue_field, service_field},
};

pub(crate) struct Instance {
    pub(crate) bus: Arc<Shared>,
    /// `<service>@<id>`.
    pub(crate) name: String,
    /// What it keeps in the registry.
    pub(crate) fields: Vec<(String, &'static str)>,
    /// What it leases from.
    pub(crate) queues: Vec<Queue>,
    /// Fires when it is to take no more work.
    pub(crate) halt: CancellationToken,
    /// Since when its own pings have gone through.
    in_touch_since: Mutex<Option<Instant>>,
}

impl Instance {
    pub(crate) fn new(bus: &Arc<Shared>, service: &str) -> Self {
        let name = format!("{service}@{:012x}", uuid::Uuid::new_v4().as_u128() & 0xffff_ffff_ffff);
        Self {
            bus: bus.clone(),
            name,
            fields: Vec::new(),
            queues: Vec::new(),
            halt: CancellationToken::new(),
            in_touch_since: Mutex::default(),
        }
    }

    /// Runs `work`, which ends once it is halted, until `stop` and the drain after that.
    pub(crate) async fn run(
        &self,
        stop: impl Future<Output = ()>,
        work: impl Future<Output = Result<(), Error>>,
    ) -> Result<(), Error> {
        let mut stop = pin!(stop);
        tokio::select! {
            biased;
            joined = self.bus.persist(|| self.join()) => joined?,
            () = &mut stop => return Ok(()),
        }
        tracing::info!(instance = self.name, "taking events");
        let drain = async {
            stop.await;
            let _ = timeout(self.bus.options.drain_timeout, async {
                while self.bus.broker.has_volatile_work() {
                    sleep(Duration::from_millis(5)).await;
                }
                self.halt.cancel();
                std::future::pending::<()>().await;
            })
            .await;
            tracing::warn!(instance = self.name, "stopped with events unfinished; they will be delivered again");
        };
        let ended = tokio::select! {
            ended = work => ended,
            () = drain => Ok(()),
            Err(error) = self.keep_pinging() => Err(error),
            Err(error) = self.keep_sweeping() => Err(error),
        };
        // If this fails, it is evicted later.
        let _ = timeout(Duration::from_secs(2), self.leave()).await;
        ended
    }

    async fn join(&self) -> Result<(), Error> {
        self.bus.broker.ping(&self.name).await?;
        if self.fields.is_empty() { Ok(()) } else { self.bus.broker.edit_registry(&self.fields).await }
    }

    async fn leave(&self) -> Result<(), Error> {
        for queue in &self.queues {
            self.bus.broker.reclaim(queue, &self.name, &[]).await?;
        }
        self.bus.broker.remove_instances(std::slice::from_ref(&self.name)).await?;
        self.sweep(Duration::MAX).await
    }

    /// It registers again if it was evicted or forgotten, or if the broker has lost its data.
    async fn ping(&self) -> Result<(), Error> {
        self.bus.broker.ping(&self.name).await?;
        let registry = self.bus.reload_registry().await?;
        let is_missing = |(field, _): &(String, _)| registry.fields.get(field).is_none_or(|value| value == GONE);
        if !self.fields.iter().any(is_missing) {
            return Ok(());
        }
        let mut fields = self.fields.clone();
        if !registry.fields.contains_key(&service_field(service_of(&self.name))) {
            // The other services may be missing too, and would miss what is routed before their next ping.
            tracing::warn!(instance = self.name, "the broker has lost this service's subscriptions; registering again");
            fields.push((RECOVERING.into(), "1"));
        }
        self.bus.broker.edit_registry(&fields).await
    }

    async fn keep_pinging(&self) -> Result<Infallible, Error> {
        let options = &self.bus.options;
        loop {
            let started = Instant::now();
            let is_through = self.bus.note(self.ping().await)?.is_some();
            // A slow round means that the broker or this process was frozen, and then the others may have been too.
            sleep(options.ping_interval.saturating_sub(started.elapsed())).await;
            let is_timely = is_through && started.elapsed() < options.idle_time;
            let mut since = self.in_touch_since.lock();
            *since = is_timely.then(|| since.unwrap_or(started));
        }
    }

    async fn keep_sweeping(&self) -> Result<Infallible, Error> {
        const PINGS_TO_RECOVER: u32 = 6;
        let (options, mut recovering_since) = (&self.bus.options, None::<Instant>);
        loop {
            // After an outage everyone looks idle, until they have had time to ping.
            let may_judge =
                self.in_touch_since.lock().is_some_and(|since| since.elapsed() >= 2 * options.ping_interval);
            let swept = self.bus.note(self.sweep(if may_judge { options.idle_time } else { Duration::MAX }).await)?;
            let is_recovering = swept.is_some() && self.bus.registry().is_recovering();
            recovering_since = is_recovering.then(|| recovering_since.unwrap_or_else(Instant::now));
            if recovering_since.take_if(|since| since.elapsed() >= PINGS_TO_RECOVER * options.ping_interval).is_some() {
                self.bus.note(self.bus.broker.edit_registry(&[(RECOVERING.into(), "")]).await)?;
            }
            sleep(options.check_last_activity_interval).await;
        }
    }

    /// Evicts the instances that have been silent for `idle`, and moves events that wait in the wrong place.
    async fn sweep(&self, idle: Duration) -> Result<(), Error> {
        // In this order, since an instance pings before it registers.
        let (broker, registry) = (&self.bus.broker, self.bus.reload_registry().await?);
        let (silent, alive) = broker.instances(idle).await?;
        if !silent.is_empty() {
            broker.remove_instances(&silent).await?;
        }
        for instance in silent {
            tracing::warn!(instance, "evicted a silent instance; its events are handed on");
        }

        let is_orphan = |inbox: &Queue| !alive.iter().any(|instance| Some(&**instance) == inbox.owner());
        let orphans: Vec<_> = registry.queues(LIVE).filter(is_orphan).collect();
        if !orphans.is_empty() {
            broker.edit_registry(&orphans.iter().map(|inbox| (queue_field(inbox), GONE)).collect::<Vec<_>>()).await?;
        }
        for inbox in registry.queues(GONE).chain(orphans) {
            let shared = Queue::inbox(service_of(inbox.owner().unwrap_or_default()));
            while broker.shift(&inbox, Some(&shared), GONE).await? > 0 {}
        }
        // As last seen, or with its subscriber gone meanwhile, they would go round for ever.
        let is_wanted = |parked: &Queue| parked.parked_topic().is_some_and(|it| self.bus.registry().has_subscriber(it));
        for parked in registry.queues(PARKED) {
            while is_wanted(&parked) && broker.shift(&parked, Some(&Queue::intake()), PARKED).await? > 0 {}
        }
        Ok(())
    }
}
