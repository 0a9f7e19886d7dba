//! Many events, while each kind of process is killed at random.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use crate::*;

const SERVICES: [&str; 2] = ["mail", "billing"];
const CHUNK: usize = 250;

/// `cargo xtask soak` sets 100,000.
fn event_count() -> usize {
    std::env::var("FAULT_RUN_EVENTS").map_or(4000, |count| count.parse().unwrap())
}

struct Run {
    redis: RedisServer,
    idle_time: &'static str,
    /// Each with its command.
    running: Vec<(String, Process)>,
    /// How often each service has printed each id.
    printed: HashMap<(String, String), usize>,
}

impl Run {
    async fn start(redis: RedisServer, idle_time: &'static str) -> Self {
        let mut run = Self { redis, idle_time, running: Vec::new(), printed: HashMap::new() };
        let consumers = SERVICES.map(|service| format!("consume --service {service} --events order"));
        for command in consumers.into_iter().chain(["dispatcher".into()]).flat_map(|command| [command.clone(), command])
        {
            let process = taking_events(run.launch(&command)).await;
            run.running.push((command, process));
        }
        run
    }

    fn launch(&self, command: &str) -> Launch {
        let quick = [
            ("PING_INTERVAL", "100ms"),
            ("IDLE_TIME", self.idle_time),
            ("CHECK_LAST_ACTIVITY_INTERVAL", "100ms"),
            ("KEEP_FINISHED", "2s"),
        ];
        quick
            .into_iter()
            .fold(events(&self.redis, command), |launch, (key, value)| launch.env(&format!("APP_EVENTS__{key}"), value))
    }

    /// Kills the process at `index` with SIGKILL, and starts another in its place.
    fn replace(&mut self, index: usize) {
        let command = self.running[index].0.clone();
        let successor = self.launch(&command).spawn();
        let mut killed = std::mem::replace(&mut self.running[index].1, successor);
        killed.child.kill().and_then(|()| killed.child.wait()).unwrap();
        for id in ids(&killed.stdout()) {
            *self.printed.entry((command.split(' ').nth(2).unwrap().into(), id)).or_default() += 1;
        }
    }

    fn publisher(&self, chunk: usize) -> Process {
        let lines: String = (chunk * CHUNK..(chunk + 1) * CHUNK).map(|id| order(id, i32::from(is_valid(id)))).collect();
        with_input(self.launch("publish --service till"), lines).spawn()
    }

    async fn used_memory(&self) -> u64 {
        let info = self.redis.ask::<String>(&["INFO", "memory"]).await;
        let number =
            |field| info.split_once(field).unwrap().1.split_whitespace().next().unwrap().parse::<u64>().unwrap();
        number("used_memory:") - number("mem_clients_normal:")
    }

    /// Each valid event must have reached each service, or be its dead letter. Returns how many came twice.
    async fn finish(mut self, count: usize, memory_before: u64) -> usize {
        let is_drained = |table: &str| {
            table.lines().skip(1).all(|row| row.starts_with("(dead)") || row.split_whitespace().nth(2) == Some("0"))
        };
        until(async || is_drained(&output(&self.redis, "status").await)).await;
        (0..self.running.len()).for_each(|index| self.replace(index));
        let mut rejected = BTreeSet::new();
        for letter in
            output(&self.redis, "dead list").await.lines().map(|line| serde_json::from_str::<Value>(line).unwrap())
        {
            let id = letter["event"]["id"].as_str().unwrap().to_owned();
            match letter["service"].as_str() {
                Some(service) => drop(self.printed.entry((service.into(), id)).or_insert(1)),
                None => drop(rejected.insert(id.parse::<usize>().unwrap())),
            }
        }
        assert_eq!(rejected, (0..count).filter(|id| !is_valid(*id)).collect());
        for (service, id) in SERVICES.into_iter().flat_map(|service| (0..count).map(move |id| (service, id))) {
            assert_eq!(
                self.printed.contains_key(&(service.into(), id.to_string())),
                is_valid(id),
                "{service}, event {id}"
            );
        }

        output(&self.redis, "dead purge").await;
        until(async || self.redis.ask::<u32>(&["DBSIZE"]).await < 10).await;
        until(async || self.used_memory().await < memory_before + 1_000_000).await;
        let repeated = self.printed.values().filter(|times| **times > 1).count();
        println!(
            "{count} events, {repeated} repeated; Redis went from {memory_before} to {} bytes",
            self.used_memory().await
        );
        repeated
    }
}

fn is_valid(id: usize) -> bool {
    id % 100 != 99
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn needs_redis_server_with_no_faults_nothing_comes_twice() {
    let run = Run::start(RedisServer::start().await, "1m").await;
    let memory = run.used_memory().await;
    for chunk in 0..event_count() / CHUNK {
        assert_eq!(run.publisher(chunk).ended().await.code, Some(0));
    }
    assert_eq!(run.finish(event_count(), memory).await, 0);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn needs_redis_server_random_kills_of_every_kind_of_process_lose_nothing() {
    let mut run = Run::start(RedisServer::with("--appendonly yes --appendfsync always").await, "1s").await;
    let (memory, mut random) = (run.used_memory().await, fastrand::Rng::with_seed(7));
    let (mut victims, mut kills) = (Vec::new(), 0);
    for chunk in 0..event_count() / CHUNK {
        // Each has its turn, in a random order: the six that run, the publisher, and Redis.
        if victims.is_empty() {
            victims.extend(0..8);
            random.shuffle(&mut victims);
        }
        let (mut publisher, stored) = (run.publisher(chunk), format!("{{shop}}:events:v1:tx:till/{}", chunk * CHUNK));
        // A moment at which this chunk is under way.
        while publisher.is_running() && !run.redis.ask::<bool>(&["EXISTS", &stored]).await {}
        tokio::time::sleep(Duration::from_micros(random.u64(..20_000))).await;
        match victims.pop().unwrap() {
            6 => publisher = run.publisher(chunk),
            7 => run.redis.restart().await,
            index => run.replace(index),
        }
        kills += 1;
        assert_eq!(publisher.ended().await.code, Some(0));
    }
    println!("{kills} kills");
    run.finish(event_count(), memory).await;
}
