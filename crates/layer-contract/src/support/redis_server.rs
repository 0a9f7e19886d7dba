use redis::{FromRedisValue, RedisResult};
use tempfile::TempDir;

use super::{Launch, Process, Signal, spare_port, until};

/// A `redis-server` of this test's own, or a Cluster of three. It is killed when this is dropped.
#[derive(Debug)]
pub struct RedisServer {
    nodes: Vec<Node>,
}

#[derive(Debug)]
struct Node {
    port: u16,
    args: String,
    process: Option<Process>,
    data: TempDir,
}

impl Node {
    async fn start(args: String) -> Self {
        let mut node = Self { port: spare_port(), args, process: None, data: TempDir::new().unwrap() };
        node.run().await;
        node
    }

    async fn run(&mut self) {
        let args = format!("--bind 127.0.0.1 --port {} --dir {} {}", self.port, self.data.path().display(), self.args);
        let args: Vec<_> = args.split_whitespace().chain(["--save", ""]).collect();
        let process = self.process.insert(Launch::outside("redis-server").args(&args).spawn());
        process.prints("Ready to accept connections").await;
    }

    async fn ask<T: FromRedisValue>(&self, words: &[&str]) -> RedisResult<T> {
        let config = redis::AsyncConnectionConfig::new().set_response_timeout(None).set_connection_timeout(None);
        let client = redis::Client::open(("127.0.0.1", self.port))?;
        let mut connection = client.get_multiplexed_async_connection_with_config(&config).await?;
        redis::cmd(words[0]).arg(&words[1..]).query_async(&mut connection).await
    }
}

impl RedisServer {
    /// One server that keeps nothing on disk.
    pub async fn start() -> Self {
        Self::with("").await
    }

    /// One server with more arguments, such as `--appendonly yes`.
    pub async fn with(args: &str) -> Self {
        Self { nodes: vec![Node::start(args.into()).await] }
    }

    /// A Cluster of three primaries.
    pub async fn cluster() -> Self {
        let (mut nodes, mut buses) = (Vec::<Node>::new(), Vec::new());
        for slots in [["0", "5460"], ["5461", "10922"], ["10923", "16383"]] {
            let bus = spare_port();
            let node = Node::start(format!("--cluster-enabled yes --cluster-port {bus}")).await;
            node.ask::<()>(&["CLUSTER", "ADDSLOTSRANGE", slots[0], slots[1]]).await.unwrap();
            for (known, bus) in nodes.iter().zip(&buses) {
                node.ask::<()>(&["CLUSTER", "MEET", "127.0.0.1", &known.port.to_string(), &format!("{bus}")])
                    .await
                    .unwrap();
            }
            nodes.push(node);
            buses.push(bus);
        }
        let cluster = Self { nodes };
        let is_up = |info: &String| info.contains("cluster_state:ok");
        until(async || cluster.ask_all::<String>(&["CLUSTER", "INFO"]).await.iter().all(is_up)).await;
        cluster
    }

    /// The URL of the server, or of the first node.
    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port())
    }

    /// The port in that URL.
    pub fn port(&self) -> u16 {
        self.nodes[0].port
    }

    /// Sends a command to the server, or to the first node.
    pub async fn ask<T: FromRedisValue>(&self, words: &[&str]) -> T {
        self.nodes[0].ask(words).await.unwrap()
    }

    /// Sends a command to each node.
    pub async fn ask_all<T: FromRedisValue>(&self, words: &[&str]) -> Vec<T> {
        futures_util::future::try_join_all(self.nodes.iter().map(|node| node.ask(words))).await.unwrap()
    }

    /// The keys on all nodes, sorted.
    pub async fn keys(&self) -> Vec<String> {
        let mut keys = self.ask_all::<Vec<String>>(&["KEYS", "*"]).await.concat();
        keys.sort();
        keys
    }

    /// Sends each node a signal, such as `STOP` or `CONT`.
    pub fn signal(&self, signal: Signal) {
        self.nodes.iter().filter_map(|node| node.process.as_ref()).for_each(|process| process.signal(signal));
    }

    /// Kills it with SIGKILL.
    pub fn kill(&mut self) {
        self.nodes.iter_mut().for_each(|node| node.process = None);
    }

    /// Kills it, and starts it again with the same port and files.
    pub async fn restart(&mut self) {
        self.kill();
        for node in &mut self.nodes {
            node.run().await;
        }
    }
}
