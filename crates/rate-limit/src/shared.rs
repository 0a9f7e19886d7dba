//! The store in Redis, and doing without it.

use std::{
    sync::{
        Arc, LazyLock, Weak,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use redis::{RedisResult, Script};
use redis_link::{Outage, Redis};

use crate::{client::Client, memory::Memory, quota::Quota, window::Rule};

#[derive(Debug)]
pub(crate) struct SharedStore {
    redis: Redis,
    rule: Rule,
    key_start: String,
    outage: Outage,
    pub(crate) fallbacks: AtomicU64,
}

impl SharedStore {
    pub(crate) fn new(redis: Redis, name: &str, rule: Rule) -> Self {
        Self {
            key_start: format!("{}:rate:{{{name}:{}:", redis.prefix(), rule.window / 1000),
            redis,
            rule,
            outage: Outage::new("the rate limit", "each replica limits by itself until it is back"),
            fallbacks: 0.into(),
        }
    }

    /// Whether memory must decide, which is then counted.
    pub(crate) fn falls_back(&self) -> bool {
        let is_down = self.outage.is_on();
        if is_down {
            self.fallbacks.fetch_add(1, Relaxed);
        }
        is_down
    }

    pub(crate) async fn admit(self: &Arc<Self>, client: Client, memory: &Memory) -> Quota {
        let key = format!("{}{client}}}", self.key_start);
        match self.run(&key, self.rule).await {
            Ok(quota) => {
                if quota.is_admitted {
                    memory.count(client);
                }
                quota
            }
            Err(error) => {
                if self.outage.begin(&error) {
                    // The braces put it on the node that failed.
                    tokio::spawn(recover(Arc::downgrade(self), key + ":probe"));
                }
                self.fallbacks.fetch_add(1, Relaxed);
                memory.admit(client)
            }
        }
    }

    async fn run(&self, key: &str, rule: Rule) -> RedisResult<Quota> {
        static ADMIT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("admit.lua")));
        let (is_admitted, remaining, wait) = ADMIT
            .key(key)
            .arg(rule.limit)
            .arg(rule.window)
            .arg(rule.slot())
            .invoke_async(&mut self.redis.clone())
            .await?;
        Ok(Quota { is_admitted, remaining, wait })
    }
}

/// It writes, since a Redis that is full still answers reads.
async fn recover(store: Weak<SharedStore>, key: String) {
    const ALWAYS_ADMITS: Rule = Rule { limit: u32::MAX, window: 1000 };
    loop {
        tokio::time::sleep(Duration::from_millis(250)).await;
        let Some(store) = store.upgrade() else { return };
        if store.run(&key, ALWAYS_ADMITS).await.is_ok() {
            return store.outage.end();
        }
    }
}
