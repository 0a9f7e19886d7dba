//! The stream in Redis, format version 1.

use std::{sync::LazyLock, time::Duration};

use redis::{RedisResult, Script, Value, cmd};
use redis_link::{Redis, StreamEntry};

const GROUP: &str = "workers";
const BATCH_RECORDS: usize = 1000;

/// How long a worker may hold records before another takes them.
const ABANDONED_AFTER: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(crate) struct Stream {
    redis: Redis,
    key: String,
}

impl Stream {
    pub(crate) fn new(redis: &Redis) -> Self {
        Self {
            redis: redis.separate().with_timeout(Duration::from_secs(2)),
            key: format!("{}:access:v1", redis.prefix()),
        }
    }

    /// Adds as many of `lines` as there is room for, and says how many that was.
    pub(crate) async fn add(&self, lines: &[&[u8]], max_records: u64) -> RedisResult<usize> {
        static ADD: LazyLock<Script> = LazyLock::new(|| {
            Script::new(
                "local length = redis.call('XLEN', KEYS[1])
                 local count = math.min(#ARGV - 2, math.max(ARGV[1] - length, 0))
                 -- Here, since a worker could not make it once Redis is full.
                 if length == 0 then redis.pcall('XGROUP', 'CREATE', KEYS[1], ARGV[2], 0, 'MKSTREAM') end
                 for line = 3, count + 2 do redis.call('XADD', KEYS[1], '*', 'json', ARGV[line]) end
                 return count",
            )
        });
        ADD.key(&self.key).arg((max_records, GROUP)).arg(lines).invoke_async(&mut self.redis.clone()).await
    }

    /// What `worker` was given and has not acknowledged.
    pub(crate) async fn unfinished(&self, worker: &str) -> RedisResult<Vec<StreamEntry>> {
        self.read(worker, "0").await
    }

    /// Waits up to a second for entries that nobody was given yet.
    pub(crate) async fn next(&self, worker: &str) -> RedisResult<Vec<StreamEntry>> {
        self.read(worker, ">").await
    }

    async fn read(&self, worker: &str, from: &str) -> RedisResult<Vec<StreamEntry>> {
        let mut redis = self.redis.with_timeout(Duration::from_secs(10));
        let mut read = cmd("XREADGROUP");
        read.arg(("GROUP", GROUP, worker, "COUNT", BATCH_RECORDS, "BLOCK", 1000, "STREAMS", &self.key, from));
        match read.query_async::<Value>(&mut redis).await {
            Ok(reply) => redis_link::stream_entries(reply),
            Err(error) if matches!(error.code(), Some("NOGROUP" | "UNBLOCKED")) => {
                let created =
                    cmd("XGROUP").arg(("CREATE", &self.key, GROUP, 0, "MKSTREAM")).exec_async(&mut redis).await;
                created
                    .or_else(|error| if error.code() == Some("BUSYGROUP") { Ok(()) } else { Err(error) })
                    .map(|()| Vec::new())
            }
            Err(error) => Err(error),
        }
    }

    /// Gives `worker` a batch of what others have abandoned, and forgets workers that are long gone and hold nothing.
    pub(crate) async fn adopt(&self, worker: &str) -> RedisResult<usize> {
        static ADOPT: LazyLock<Script> = LazyLock::new(|| {
            Script::new(
                "local group, worker, idle, most = unpack(ARGV)
                 local left = redis.call('XPENDING', KEYS[1], group, 'IDLE', idle, '-', '+', most)
                 for _, entry in ipairs(left) do redis.call('XCLAIM', KEYS[1], group, worker, 0, entry[1], 'JUSTID') end
                 for _, other in ipairs(redis.call('XINFO', 'CONSUMERS', KEYS[1], group)) do
                   local name, pending, silent = other[2], other[4], other[6]
                   if pending == 0 and silent > 3600000 then redis.call('XGROUP', 'DELCONSUMER', KEYS[1], group, name) end
                 end
                 return #left",
            )
        });
        let args = (GROUP, worker, ABANDONED_AFTER.as_millis() as u64, BATCH_RECORDS);
        ADOPT.key(&self.key).arg(args).invoke_async(&mut self.redis.clone()).await
    }

    /// Works in a full Redis too, which it helps to empty.
    pub(crate) async fn acknowledge(&self, ids: &[String]) -> RedisResult<()> {
        static ACKNOWLEDGE: LazyLock<Script> = LazyLock::new(|| {
            Script::new(
                "redis.call('XACK', KEYS[1], unpack(ARGV))
                 redis.call('XDEL', KEYS[1], unpack(ARGV, 2))",
            )
        });
        ACKNOWLEDGE.key(&self.key).arg(GROUP).arg(ids).invoke_async(&mut self.redis.clone()).await
    }
}
