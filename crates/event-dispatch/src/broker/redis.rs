//! The broker on Redis Streams, format version 1. The manual has the layout.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use ::redis::{Cmd, FromRedisValue, RedisError, RedisWrite, Script, ScriptInvocation, ToRedisArgs, cmd};
use redis_link::Redis;

use super::*;
use crate::{
    BusOptions,
    transaction::{WAITING, word},
};

/// With `allow-oom`, since in a full Redis these are the steps that make room.
macro_rules! script {
    ($($code:tt)*) => { script_with!("#!lua flags=allow-oom\n", $($code)*) };
}

macro_rules! script_with {
    ($shebang:literal, $($code:tt)*) => {{
        static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(concat!($shebang, include_str!("lua/common.lua"), $($code)*)));
        &*SCRIPT
    }};
}

const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(crate) struct OnRedis {
    redis: Redis,
    /// The start of every key.
    base: String,
    is_checked: Arc<AtomicBool>,
    keep_millis: u64,
    max_dead_letters: u64,
}

fn millis(time: Duration) -> u64 {
    time.as_millis().try_into().unwrap_or(u64::MAX)
}

fn entry_id(text: &str) -> EntryId {
    let (time, count) = text.split_once('-').unwrap_or_default();
    EntryId(time.parse().unwrap_or_default(), count.parse().unwrap_or_default())
}

impl ToRedisArgs for EntryId {
    fn write_redis_args<W: RedisWrite + ?Sized>(&self, out: &mut W) {
        out.write_arg(
            [itoa::Buffer::new().format(self.0), "-", itoa::Buffer::new().format(self.1)].concat().as_bytes(),
        );
    }
}

/// An entry's values, in the order that the scripts write them.
struct Values(std::iter::StepBy<std::iter::Skip<std::vec::IntoIter<Vec<u8>>>>);

impl Values {
    fn of(fields: Vec<Vec<u8>>) -> Self {
        Self(fields.into_iter().skip(1).step_by(2))
    }

    fn text(&mut self) -> String {
        self.0.next().and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or_default()
    }

    fn record(&mut self) -> Record {
        Record { transaction: self.text(), topic: self.text(), json: self.0.next().unwrap_or_default().into() }
    }
}

impl Lane {
    fn name(self) -> &'static str {
        if self == Self::Retries { "retries" } else { "suspects" }
    }
}

impl OnRedis {
    pub(crate) fn new(redis: &Redis, options: &BusOptions) -> Self {
        Self {
            redis: redis.separate().with_timeout(TIMEOUT),
            base: format!("{{{}}}:events:v1:", options.prefix.as_deref().unwrap_or(redis.prefix())),
            is_checked: Arc::default(),
            keep_millis: millis(options.keep_finished),
            max_dead_letters: options.max_dead_letters,
        }
    }

    fn key(&self, name: &str) -> String {
        [&self.base, name].concat()
    }

    fn prepare(&self, script: &'static Script, args: impl ToRedisArgs) -> ScriptInvocation<'static> {
        let mut call = script.key(self.key("registry"));
        call.arg(args);
        call
    }

    fn failure(&self, error: RedisError) -> Error {
        if error.code() == Some("OOM") {
            return Error::Full("Redis, at its `maxmemory`,".into());
        }
        // It may come back with other settings.
        self.is_checked.store(false, Relaxed);
        Error::Unavailable(error.to_string())
    }

    async fn checked(&self) -> Result<Redis, Error> {
        if !self.is_checked.load(Relaxed) {
            self.check().await?;
        }
        Ok(self.redis.clone())
    }

    fn run<'a, T: FromRedisValue + Send + 'a>(&'a self, call: ScriptInvocation<'static>) -> Step<'a, T> {
        Box::pin(
            async move { call.invoke_async(&mut self.checked().await?).await.map_err(|error| self.failure(error)) },
        )
    }

    fn send<'a, T: FromRedisValue + Send + 'a>(&'a self, name: &str, key: &str, args: impl ToRedisArgs) -> Step<'a, T> {
        let mut command: Cmd = cmd(name);
        command.arg(self.key(key)).arg(args);
        Box::pin(
            async move { command.query_async(&mut self.checked().await?).await.map_err(|error| self.failure(error)) },
        )
    }
}

/// The scripts that end leases.
impl OnRedis {
    fn routing(&self, instance: &str, version: &str, fates: &[&(Lease, Fate)]) -> ScriptInvocation<'static> {
        let ids = || fates.iter().map(|(lease, _)| lease.id);
        let [first, last] = [ids().min(), ids().max()].map(Option::unwrap_or_default);
        let mut call = self.prepare(script!(include_str!("lua/route.lua")), (instance, version, first, last));
        for run in fates.chunk_by(|(a, _), (b, _)| a.record.topic == b.record.topic) {
            let (Lease { record, .. }, Fate::Routed(queues)) = run[0] else { continue };
            call.arg((&record.topic, queues.iter().map(|queue| word(WAITING, queue)).collect::<String>(), run.len()));
            run.iter()
                .for_each(|(lease, _)| _ = call.arg((lease.id, &lease.record.transaction, &lease.record.json[..])));
        }
        call
    }

    fn handling(&self, queue: &Queue, fates: &[&(Lease, Fate)]) -> ScriptInvocation<'static> {
        let mut call = self.prepare(script!(include_str!("lua/handled.lua")), (&*queue.0, self.keep_millis));
        fates.iter().for_each(|(lease, _)| _ = call.arg(lease.id));
        fates.iter().for_each(|(lease, _)| _ = call.arg([&self.base, "tx:", &lease.record.transaction].concat()));
        call
    }

    fn failing(&self, queue: &Queue, instance: &str, fates: &[&(Lease, Fate)]) -> ScriptInvocation<'static> {
        let header = (&*queue.0, instance, self.keep_millis, self.max_dead_letters);
        let mut call = self.prepare(script!(include_str!("lua/failed.lua")), header);
        for (Lease { id, record, attempt, lane }, fate) in fates {
            let (lane, delay, json, reason) = match fate {
                Fate::Dead { reason, otherwise } => (*lane, otherwise, &record.json[..], reason.as_str()),
                Fate::Retry(delay) => (Lane::Retries, delay, &[][..], ""),
                _ => continue,
            };
            call.arg((id, lane.name(), millis(*delay), &record.transaction, &record.topic, json, attempt, reason));
        }
        call
    }
}

impl Broker for OnRedis {
    fn check(&self) -> Step<'_, ()> {
        // A script, so that it runs on our Cluster node; with no shebang, so that an old Redis can say what it is.
        static ABOUT: LazyLock<Script> = LazyLock::new(|| {
            Script::new(
                "local memory = redis.pcall('INFO', 'memory')
                 return { redis.REDIS_VERSION_NUM and 1 or 0, type(memory) == 'string' and memory:match('maxmemory_policy:(%S+)') or '' }",
            )
        });
        Box::pin(async {
            let about = ABOUT.key(self.key("registry")).invoke_async::<(bool, String)>(&mut self.redis.clone()).await;
            match about.map_err(|error| self.failure(error))? {
                (false, _) => Err(Error::Unfit("it is older than 7.0".into())),
                (_, policy) if policy.starts_with("allkeys-") => Err(Error::Unfit(format!(
                    "its `maxmemory-policy` is {policy}, which would evict them; set it to noeviction"
                ))),
                _ => {
                    self.is_checked.store(true, Relaxed);
                    Ok(())
                }
            }
        })
    }

    fn separate(self: Arc<Self>) -> Arc<dyn Broker> {
        Arc::new(Self { redis: self.redis.separate(), ..Arc::unwrap_or_clone(self) })
    }

    fn has_volatile_work(&self) -> bool {
        false
    }

    fn registry(&self) -> Step<'_, BTreeMap<String, String>> {
        self.send("HGETALL", "registry", None::<&str>)
    }

    fn edit_registry<'a>(&'a self, edits: &'a [(String, &'a str)]) -> Step<'a, ()> {
        // Not a counter, which could come back to a value that someone holds after Redis has lost its data.
        let version = uuid::Uuid::new_v4().to_string();
        self.run(self.prepare(script!(include_str!("lua/edit_registry.lua")), (version, edits)))
    }

    fn ping<'a>(&'a self, instance: &'a str) -> Step<'a, ()> {
        self.run(
            self.prepare(script!("call('HSET', base .. 'instances', ARGV[1], string.format('%d', now()))"), instance),
        )
    }

    fn remove_instances<'a>(&'a self, instances: &'a [String]) -> Step<'a, ()> {
        // HDEL needs at least one field.
        self.send("HDEL", "instances", ("", instances))
    }

    fn instances(&self, idle: Duration) -> Step<'_, (Vec<String>, Vec<String>)> {
        self.run(self.prepare(script!(include_str!("lua/instances.lua")), millis(idle)))
    }

    fn publish<'a>(
        &'a self,
        version: &'a str,
        limits: &'a [Limit],
        records: &'a [Record],
    ) -> Step<'a, Option<Vec<Admitted>>> {
        let limits: Vec<_> = limits.iter().map(|limit| (&*limit.queue.0, limit.max, &limit.topics)).collect();
        let limits = serde_json::to_string(&limits).unwrap_or_default();
        let mut call = self.prepare(script_with!("#!lua\n", include_str!("lua/publish.lua")), (version, limits));
        for record in records {
            call.arg((&record.transaction, &record.topic, &record.json[..]));
        }
        let admitted = |code: i64| match code {
            0 => Admitted::Stored,
            ..0 => Admitted::Known,
            number => Admitted::Refused(number as usize - 1),
        };
        Box::pin(async move {
            Ok(self.run::<Option<Vec<i64>>>(call).await?.map(|codes| codes.into_iter().map(admitted).collect()))
        })
    }

    fn take_new<'a>(
        &'a self,
        queue: &'a Queue,
        instance: &'a str,
        most: usize,
        wait: Duration,
    ) -> Step<'a, Vec<Lease>> {
        Box::pin(async move {
            let mut read = cmd("XREADGROUP");
            // To Redis, 0 is for ever.
            read.arg((
                "GROUP",
                "main",
                instance,
                "COUNT",
                most,
                "BLOCK",
                millis(wait).max(1),
                "STREAMS",
                self.key(&queue.0),
                ">",
            ));
            let entries = match read.query_async(&mut self.checked().await?).await.and_then(redis_link::stream_entries)
            {
                // The queue is new, or has been deleted.
                Err(error) if matches!(error.code(), Some("NOGROUP" | "UNBLOCKED")) => {
                    let create = script!("redis.pcall('XGROUP', 'CREATE', base .. ARGV[1], GROUP, 0, 'MKSTREAM')");
                    return self.run(self.prepare(create, &*queue.0)).await.map(|()| Vec::new());
                }
                entries => entries.map_err(|error| self.failure(error))?,
            };
            let lease = |(id, fields): redis_link::StreamEntry| Lease {
                id: entry_id(&id),
                record: Values::of(fields.unwrap_or_default()).record(),
                attempt: 1,
                lane: Lane::Retries,
            };
            Ok(entries.into_iter().map(lease).collect())
        })
    }

    fn take_due<'a>(
        &'a self,
        queue: &'a Queue,
        instance: &'a str,
        lane: Lane,
        most: usize,
    ) -> Step<'a, (Vec<Lease>, bool)> {
        let call = self.prepare(script!(include_str!("lua/take_due.lua")), (&*queue.0, instance, lane.name(), most));
        Box::pin(async move {
            let (due, suspects): (Vec<_>, u64) = self.run(call).await?;
            let lease = |(id, fields, attempt): (String, _, u32)| Lease {
                id: entry_id(&id),
                record: Values::of(fields).record(),
                attempt,
                lane,
            };
            Ok((due.into_iter().map(lease).collect(), suspects > 0))
        })
    }

    fn settle<'a>(
        &'a self,
        queue: &'a Queue,
        instance: &'a str,
        version: Option<&'a str>,
        fates: &'a [(Lease, Fate)],
    ) -> Step<'a, Option<Vec<Settled>>> {
        let kind = |fate: &Fate| match fate {
            Fate::Routed(_) => 0,
            Fate::Handled => 1,
            Fate::Retry(_) | Fate::Dead { .. } => 2,
        };
        Box::pin(async move {
            let mut settled = vec![Settled::Done; fates.len()];
            // Routing first, since only that can find the registry changed.
            for step in 0..3 {
                let (places, part): (Vec<_>, Vec<_>) =
                    fates.iter().enumerate().filter(|(_, (_, fate))| kind(fate) == step).unzip();
                let call = match step {
                    _ if part.is_empty() => continue,
                    0 => self.routing(instance, version.unwrap_or_default(), &part),
                    1 => self.handling(queue, &part),
                    _ => self.failing(queue, instance, &part),
                };
                let Some(codes) = self.run::<Option<Vec<i64>>>(call).await? else { return Ok(None) };
                for (place, code) in places.into_iter().zip(codes).filter(|(_, code)| *code != 0) {
                    settled[place] = if code == 1 { Settled::NotOurs } else { Settled::NoRoomForDeadLetter };
                }
            }
            Ok(Some(settled))
        })
    }

    fn reclaim<'a>(&'a self, queue: &'a Queue, instance: &'a str, held: &'a [EntryId]) -> Step<'a, ()> {
        self.run(
            self.prepare(script!(include_str!("lua/reclaim.lua")), (&*queue.0, instance, FIRST_LONE_ATTEMPT, held)),
        )
    }

    fn shift<'a>(&'a self, from: &'a Queue, to: Option<&'a Queue>, state: &'a str) -> Step<'a, u64> {
        let args = (&*from.0, to.map_or("", |to| &to.0), state, self.keep_millis);
        self.run(self.prepare(script!(include_str!("lua/shift.lua")), args))
    }

    fn transaction<'a>(&'a self, id: &'a str) -> Step<'a, Option<String>> {
        self.send("GET", &format!("tx:{id}"), None::<&str>)
    }

    fn backlogs<'a>(&'a self, queues: &'a [Queue]) -> Step<'a, Vec<Backlog>> {
        let names: Vec<_> = queues.iter().map(|queue| &*queue.0).chain(["dead"]).collect();
        let call = self.prepare(script!(include_str!("lua/backlogs.lua")), names);
        Box::pin(async move {
            let backlog = |(events, age)| Backlog { events, oldest_age: Duration::from_millis(age) };
            Ok(self.run::<Vec<(u64, u64)>>(call).await?.into_iter().map(backlog).collect())
        })
    }

    fn dead_letters(&self, after: EntryId) -> Step<'_, (Vec<Buried>, EntryId)> {
        type Entries = Vec<(String, Vec<Vec<u8>>)>;
        Box::pin(async move {
            let last: Entries = self.send("XREVRANGE", "dead", ("+", "-", "COUNT", 1)).await?;
            let page: Entries = self.send("XRANGE", "dead", (format!("({after}"), "+", "COUNT", 64)).await?;
            let buried = page.into_iter().map(|(id, fields)| {
                let mut values = Values::of(fields);
                let (record, queue, attempts) =
                    (values.record(), Queue(values.text().into()), values.text().parse().unwrap_or_default());
                Buried { id: entry_id(&id), record, queue, attempts, reason: values.text() }
            });
            Ok((buried.collect(), last.first().map(|(id, _)| entry_id(id)).unwrap_or_default()))
        })
    }

    fn unbury<'a>(&'a self, id: EntryId, to: Option<&'a Queue>) -> Step<'a, bool> {
        self.run(
            self.prepare(script!(include_str!("lua/unbury.lua")), (id, to.map_or("", |to| &to.0), self.keep_millis)),
        )
    }
}
