//! Two gateways on one Redis.

use futures_util::future::join_all;
use layer_contract::support::{RedisServer, Signal, until};
use serde_json::json;

use crate::{upstream::Upstream, *};

const LIMIT: usize = 40;

async fn replicas(redis: &RedisServer, upstream: &Upstream, redis_timeout: &str) -> Vec<Process> {
    let limit = json!({ "limit": LIMIT, "window": "1h", "redisTimeout": redis_timeout });
    let config = json!({
        "redis": { "url": redis.url() },
        "http": { "trustedProxies": ["127.0.0.1"], "clientIpHeader": "x-real-ip", "rateLimit": limit },
        "gateway": { "routes": [upstream.route("/", json!({}))] },
    });
    join_all([gateway(&config).ready(), gateway(&config).ready()]).await
}

/// How many of 100 concurrent requests to each replica are admitted. No other outcome than 429 is allowed.
async fn admitted(replicas: &[Process], client: &str) -> usize {
    let headers = [("x-real-ip", client)];
    let statuses = join_all(replicas.iter().cycle().take(200).map(|replica| status(replica, "/", &headers))).await;
    assert!(statuses.iter().all(|status| [200, 429].contains(status)), "{statuses:?}");
    statuses.iter().filter(|status| **status == 200).count()
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn needs_redis_server_they_admit_exactly_the_limit_between_them_also_on_a_cluster() {
    for redis in [RedisServer::start().await, RedisServer::cluster().await] {
        let upstream = Upstream::start().await;
        let replicas = replicas(&redis, &upstream, "20s").await;
        for client in ["192.0.2.1", "192.0.2.2", "192.0.2.3", "2001:db8::1"] {
            assert_eq!(admitted(&replicas, client).await, LIMIT);
        }
        assert_eq!(upstream.calls(), 4 * LIMIT);
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn needs_redis_server_killing_or_freezing_it_fails_no_request_and_the_shared_limit_returns() {
    for mut redis in [RedisServer::start().await, RedisServer::cluster().await] {
        let upstream = Upstream::start().await;
        let replicas = replicas(&redis, &upstream, "3s").await;
        for (round, is_frozen) in [(1, true), (2, false)] {
            if is_frozen {
                redis.signal(Signal::STOP)
            } else {
                redis.kill()
            }
            assert_eq!(admitted(&replicas, &format!("192.0.2.{round}")).await, 2 * LIMIT);
            for replica in &replicas {
                assert_eq!(replica.get("/ready").await.status(), 200);
                assert!(
                    replica.get("/metrics").await.body().contains(&format!("rate_limit_fallbacks_total {round}00\n"))
                );
            }

            if is_frozen {
                redis.signal(Signal::CONT)
            } else {
                redis.restart().await
            }
            let times = |replica: &Process, words| replica.stdout().matches(words).count();
            until(async || replicas.iter().all(|replica| times(replica, "the rate limit uses Redis again") == round))
                .await;
            // One node may be back before the others.
            until(async || redis.ask_all::<String>(&["INFO"]).await.iter().all(|info| info.contains("loading:0")))
                .await;
            if redis.ask_all::<()>(&["PING"]).await.len() > 1 {
                until(async || {
                    redis.ask_all::<String>(&["CLUSTER", "INFO"]).await.iter().all(|info| info.contains("state:ok"))
                })
                .await;
            }
            assert_eq!(admitted(&replicas, &format!("198.51.100.{round}")).await, LIMIT);
            assert!(replicas.iter().all(|replica| times(replica, "the rate limit cannot use Redis") == round));
        }
    }
}
