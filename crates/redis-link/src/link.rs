//! Connects, and knows when to connect again.

use std::{collections::HashMap, io, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::Shared};
use layer_core::{BoxFuture, SettingError};
use parking_lot::Mutex;
use redis::{
    AsyncConnectionConfig, Client, Cmd, ConnectionInfo, ErrorKind, IntoConnectionInfo, Pipeline, RedisError,
    RedisResult, Value,
    aio::{ConnectionLike, MultiplexedConnection},
    cluster::ClusterClient,
    cluster_async::ClusterConnection,
    io::tcp::TcpSettings,
};
use tokio::time::timeout;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(crate) enum Connection {
    Single(MultiplexedConnection),
    Cluster(ClusterConnection),
}

impl Connection {
    pub(crate) async fn command(self, command: &Cmd) -> RedisResult<Value> {
        match self {
            Self::Single(mut server) => server.req_packed_command(command).await,
            Self::Cluster(mut cluster) => cluster.req_packed_command(command).await,
        }
    }

    pub(crate) async fn pipeline(self, commands: &Pipeline, skip: usize, take: usize) -> RedisResult<Vec<Value>> {
        match self {
            Self::Single(mut server) => server.req_packed_commands(commands, skip, take).await,
            Self::Cluster(mut cluster) => cluster.req_packed_commands(commands, skip, take).await,
        }
    }
}

/// All who need a connection wait for one attempt, and none of them cancels it.
type Attempt = Arc<Shared<BoxFuture<RedisResult<Connection>>>>;

pub(crate) struct Link {
    pub(crate) info: ConnectionInfo,
    pub(crate) prefix: String,
    current: Mutex<Option<Attempt>>,
}

fn tcp_settings() -> TcpSettings {
    TcpSettings::default().set_nodelay(true)
}

fn timed_out(after: Duration) -> RedisError {
    io::Error::new(io::ErrorKind::TimedOut, format!("no answer within {after:?}")).into()
}

impl Link {
    pub(crate) fn new(url: &str, prefix: String) -> Result<Self, SettingError> {
        let info = url.trim().into_connection_info().map_err(|error| {
            SettingError::new("url", format!("{error}; write one such as \"redis://127.0.0.1:6379\""))
        })?;
        // `redis` takes the process's provider, and rustls panics if it has to guess that.
        #[cfg(feature = "tls")]
        if matches!(info.addr(), redis::ConnectionAddr::TcpTls { .. }) {
            let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        }
        Ok(Self { info: info.set_tcp_settings(tcp_settings()), prefix, current: Mutex::default() })
    }

    pub(crate) fn unconnected(&self) -> Self {
        Self { info: self.info.clone(), prefix: self.prefix.clone(), current: Mutex::default() }
    }

    pub(crate) async fn send<T: Reply, F>(&self, limit: Duration, send: impl FnOnce(Connection) -> F) -> RedisResult<T>
    where
        F: Future<Output = RedisResult<T>>,
    {
        let attempt = self.current.lock().get_or_insert_with(|| attempt(self.info.clone())).clone();
        let sent = timeout(limit, async { send(Shared::clone(&attempt).await?).await }).await;
        let result = sent.unwrap_or_else(|_| Err(timed_out(limit)));
        let is_spent = match (attempt.peek(), &result) {
            (Some(Err(_)), _) => true,
            // After a failover, the old connection may be silent for ever, or lead to a replica.
            (Some(Ok(Connection::Single(_))), Err(error)) => error.is_io_error() || error.is_unrecoverable_error(),
            (Some(Ok(Connection::Single(_))), Ok(reply)) => reply.is_from_a_replica(),
            // A Cluster's connection mends itself, through nodes that the URL does not name.
            (Some(Ok(Connection::Cluster(_))) | None, _) => false,
        };
        if is_spent {
            self.current.lock().take_if(|current| Arc::ptr_eq(current, &attempt));
        }
        result
    }
}

/// A server's refusal comes as a value.
pub(crate) trait Reply {
    fn is_from_a_replica(&self) -> bool {
        false
    }
}

impl Reply for () {}

impl Reply for Value {
    fn is_from_a_replica(&self) -> bool {
        matches!(self, Self::ServerError(error) if error.code() == "READONLY")
    }
}

impl Reply for Vec<Value> {
    fn is_from_a_replica(&self) -> bool {
        self.iter().any(Reply::is_from_a_replica)
    }
}

fn attempt(info: ConnectionInfo) -> Attempt {
    let task = tokio::spawn(timeout(CONNECT_TIMEOUT, connect(info)));
    let joined = async { task.await.map_err(io::Error::other)?.map_err(|_| timed_out(CONNECT_TIMEOUT))? };
    Arc::new(joined.boxed().shared())
}

async fn connect(info: ConnectionInfo) -> RedisResult<Connection> {
    let config = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
    let mut server = Client::open(info.clone())?.get_multiplexed_async_connection_with_config(&config).await?;
    // Unlike INFO, HELLO is open to every user.
    let hello: HashMap<String, Value> = match redis::cmd("HELLO").query_async(&mut server).await {
        Err(error) if error.code() == Some("NOAUTH") => {
            return Err((ErrorKind::AuthenticationFailed, "Redis wants a password, and its URL has none").into());
        }
        hello => hello?,
    };
    if hello.get("mode") != Some(&Value::BulkString(b"cluster".into())) {
        return Ok(Connection::Single(server));
    }
    let cluster = ClusterClient::builder([info])
        .tcp_settings(tcp_settings())
        .connection_timeout(CONNECT_TIMEOUT)
        .retries(3)
        .min_retry_wait(10)
        .max_retry_wait(100)
        .build()?;
    cluster.get_async_connection().await.map(Connection::Cluster)
}
