//! Events end to end on Redis, beside BullMQ.

use std::{
    fs,
    future::pending,
    io::{Read, Write},
    net::TcpStream,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use event_dispatch::{Bus, BusOptions, Event, Publisher, Redis, RedisOptions, Schemas, handler};
use serde_json::{Value, json};
use tokio::{runtime::Runtime, task::JoinSet, time::sleep};

use crate::{
    Result,
    harness::{Server, free_port, in_turn, sibling},
    table::{head, ratio, row, time},
};

const IN_FLIGHT: usize = 64;
const BULLMQ: [&str; 2] = ["bullmq@6.9", "ioredis@5"];

#[derive(Clone, Copy)]
struct Job {
    events: usize,
    services: usize,
    bytes: usize,
}

fn payload(bytes: usize) -> Value {
    let mut order = json!({ "customer": "c-1029", "items": [{ "sku": "tea", "quantity": 2 }, { "sku": "cup", "quantity": 1 }], "note": "" });
    order["note"] = "x".repeat(bytes - order.to_string().len()).into();
    order
}

fn schemas() -> Result<Schemas> {
    let item = json!({ "required": ["sku", "quantity"], "properties": { "sku": { "type": "string" }, "quantity": { "type": "integer", "minimum": 1 } } });
    let fields = json!({ "customer": { "pattern": "^c-[0-9]+$" }, "items": { "type": "array", "items": item }, "note": { "type": "string" } });
    Ok(Schemas::default().event(
        "order",
        "create",
        json!({ "required": ["customer", "items"], "properties": fields }),
    )?)
}

/// A new one for each run, which keeps nothing on disk.
fn redis() -> Result<Server> {
    let (port, mut command) = (free_port()?, Command::new("redis-server"));
    command.args(["--bind", "127.0.0.1", "--save", "", "--port", &port.to_string()]).stdout(Stdio::null());
    Server::once("redis-server", command, port, |_| used_memory(port).is_ok())
}

fn used_memory(port: u16) -> Result<f64> {
    let (mut socket, mut info) = (TcpStream::connect(("127.0.0.1", port))?, String::new());
    socket.write_all(b"INFO memory\r\nQUIT\r\n")?;
    socket.read_to_string(&mut info)?;
    Ok(info.lines().find_map(|line| line.strip_prefix("used_memory:")).ok_or("no used_memory")?.parse()?)
}

/// A publisher, a dispatcher that validates, and the services' subscriptions.
struct Ours {
    bus: Bus,
    shop: Publisher,
    job: Job,
    epoch: Instant,
    delays: Arc<Mutex<Vec<f64>>>,
}

impl Ours {
    async fn start(port: u16, job: Job) -> Result<Self> {
        let bus = Bus::new(
            BusOptions::default(),
            Some(&Redis::new(RedisOptions::default().url(format!("redis://127.0.0.1:{port}")))?),
        )?;
        for service in 0..job.services {
            bus.consumer(&format!("service{service}"), ["order"])?.subscribe().await?;
        }
        tokio::spawn(bus.dispatcher(schemas()?).run(pending()));
        Ok(Self { shop: bus.publisher("shop", ["order"])?, bus, job, epoch: Instant::now(), delays: Arc::default() })
    }

    /// As BullMQ does, each handler parses its payload.
    fn consume(&self) -> Result {
        for service in 0..self.job.services {
            let (epoch, delays) = (self.epoch, self.delays.clone());
            let handle = handler(async move |event: Event| {
                let sent = event.data_as::<Value>()?["at"].as_f64().ok_or("no time")?;
                delays.lock().map_err(|_| "poisoned")?.push(epoch.elapsed().as_nanos() as f64 - sent);
                Ok(())
            });
            tokio::spawn(
                self.bus
                    .consumer(&format!("service{service}"), ["order"])?
                    .concurrency(IN_FLIGHT)
                    .run(handle, pending()),
            );
        }
        Ok(())
    }

    fn publish(&self, events: usize) -> impl Future<Output = std::result::Result<(), event_dispatch::Error>> + use<> {
        let (shop, epoch, mut data) = (self.shop.clone(), self.epoch, payload(self.job.bytes));
        async move {
            for _ in 0..events {
                data["at"] = (epoch.elapsed().as_nanos() as u64).into();
                shop.publish(Event::new("order", "create", &data)?).await?;
            }
            Ok(())
        }
    }

    async fn publish_all(&self) -> Result {
        let publishers: JoinSet<_> = (0..IN_FLIGHT).map(|_| self.publish(self.job.events / IN_FLIGHT)).collect();
        Ok(publishers.join_all().await.into_iter().collect::<std::result::Result<(), _>>()?)
    }

    async fn until(&self, count: fn(event_dispatch::Counts) -> u64, goal: usize) -> Result {
        while count(self.bus.counts()) < goal as u64 {
            if self.epoch.elapsed() > Duration::from_secs(300) || self.bus.counts().dead > 0 {
                return Err(format!("events went missing: {:?}", self.bus.counts()).into());
            }
            sleep(Duration::from_millis(2)).await;
        }
        Ok(())
    }

    async fn all_handled(&self) -> Result {
        self.until(|counts| counts.handled, self.job.events * self.job.services).await
    }
}

fn ours<T>(job: Job, measure: impl AsyncFnOnce(Ours, u16) -> Result<T>) -> Result<T> {
    let redis = redis()?;
    Runtime::new()?.block_on(async { measure(Ours::start(redis.port, job).await?, redis.port).await })
}

fn install_bullmq() -> Result<PathBuf> {
    let folder = sibling("bullmq")?;
    fs::create_dir_all(&folder)?;
    fs::write(folder.join("peer.mjs"), include_str!("../bullmq/peer.mjs"))?;
    let installed = Command::new("npm").args(["install", "--silent", "--prefix"]).arg(&folder).args(BULLMQ).status()?;
    if installed.success() { Ok(folder.join("peer.mjs")) } else { Err("npm could not install BullMQ".into()) }
}

fn bullmq(script: &Path, measure: &str, Job { events, services, bytes }: Job) -> Result<Vec<f64>> {
    let redis = redis()?;
    let numbers = [redis.port.into(), events, services].map(|number| number.to_string());
    let output =
        Command::new("node").arg(script).arg(measure).args(numbers).arg(payload(bytes).to_string()).output()?;
    let figures: Vec<_> = String::from_utf8(output.stdout)?.split_whitespace().flat_map(str::parse).collect();
    if figures.is_empty() { Err(String::from_utf8_lossy(&output.stderr).into()) } else { Ok(figures) }
}

fn rates(script: &Path) -> Result {
    head(
        "Events per second, from publisher to handlers",
        &["Events", "Services", "event-dispatch", "BullMQ", "To BullMQ"],
    );
    for (name, bytes, services, events) in
        [("200 bytes", 200, 1, 32_000), ("64 KiB", 64 * 1024, 1, 3200), ("200 bytes", 200, 10, 3200)]
    {
        let job = Job { events, services, bytes };
        let rates = in_turn(&[true, false], |is_ours| match is_ours {
            false => Ok(bullmq(script, "rate", job)?[0]),
            true => ours(job, async |ours, _| {
                let started = ours.consume().map(|()| Instant::now())?;
                ours.publish_all().await?;
                ours.all_handled().await.map(|()| events as f64 / started.elapsed().as_secs_f64())
            }),
        })?;
        row(&[&name, &services, &format!("{:.0}", rates[0]), &format!("{:.0}", rates[1]), &ratio(rates[0], rates[1])]);
    }
    Ok(())
}

fn delays(script: &Path) -> Result {
    head("From publishing to the handler, at 1,000 events a second", &["Broker", "Median", "p99"]);
    let job = Job { events: 10_000, services: 1, bytes: 200 };
    let own = ours(job, async |ours, _| {
        ours.consume()?;
        let mut ticks = tokio::time::interval(Duration::from_millis(1));
        for _ in 0..job.events {
            ticks.tick().await;
            tokio::spawn(ours.publish(1));
        }
        ours.all_handled().await?;
        let mut delays = ours.delays.lock().map_err(|_| "poisoned")?.clone();
        delays.sort_by(f64::total_cmp);
        Ok(vec![delays[job.events / 2], delays[job.events * 99 / 100]])
    })?;
    for (name, figures) in [("event-dispatch", own), ("BullMQ", bullmq(script, "delay", job)?)] {
        row(&[&name, &time(figures[0]), &time(figures[1])]);
    }
    Ok(())
}

fn backlog() -> Result {
    head(
        "A backlog of a million events of 200 bytes",
        &["Stored and routed per second", "Redis then holds", "Handled per second"],
    );
    let job = Job { events: 1_000_000, services: 1, bytes: 200 };
    ours(job, async |ours, port| {
        let (rate, started) =
            (|since: Instant| format!("{:.0}", job.events as f64 / since.elapsed().as_secs_f64()), Instant::now());
        ours.publish_all().await?;
        ours.until(|counts| counts.routed, job.events).await?;
        let (stored, memory, started) = (rate(started), used_memory(port)?, ours.consume().map(|()| Instant::now())?);
        ours.all_handled().await?;
        row(&[&stored, &format!("{:.0} MB", memory / 1e6), &rate(started)]);
        Ok(())
    })
}

pub(crate) fn run() -> Result {
    let script = install_bullmq()?;
    // Off the main thread, which is within a runtime.
    let measure = move || {
        rates(&script).and_then(|()| delays(&script)).and_then(|()| backlog()).map_err(|error| error.to_string())
    };
    Ok(std::thread::spawn(measure).join().map_err(|_| "the suite panicked")??)
}
