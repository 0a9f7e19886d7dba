//! Against real servers.
#![cfg(unix)]

use std::time::Duration;

use layer_contract::support::{RedisServer, Signal, until};
use redis::RedisResult;
use redis_link::{Redis, RedisOptions};

fn link(url: String) -> Redis {
    Redis::new(RedisOptions::default().url(url)).unwrap()
}

async fn count(redis: &Redis, key: &str) -> RedisResult<u32> {
    redis::cmd("INCR").arg(key).query_async(&mut redis.clone()).await
}

#[test]
fn a_bad_setting_is_named_and_no_password_is_shown() {
    let error = Redis::new(RedisOptions::default().url("http://user:hunter2@host")).unwrap_err();
    assert!(error.setting() == "url" && !error.to_string().contains("hunter2"), "{error}");
    assert_eq!(Redis::new(RedisOptions::default()).unwrap_err().setting(), "url");
    assert_eq!(Redis::new(RedisOptions::default().url("redis://host").prefix("a{b}")).unwrap_err().setting(), "prefix");
    assert!(!format!("{:?}", link("redis://:hunter2@host".into())).contains("hunter2"));
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn needs_redis_server_it_connects_late_and_again() {
    let mut server = RedisServer::with("--requirepass hunter2").await;
    let redis = link(server.url().replace("//", "//:hunter2@"));
    assert!(count(&link(server.url()), "a").await.unwrap_err().to_string().contains("wants a password"));
    server.kill();
    assert!(count(&redis, "a").await.is_err());
    for _ in 0..2 {
        server.restart().await;
        until(async || count(&redis, "a").await.is_ok()).await;
    }
    server.signal(Signal::STOP);
    assert!(count(&redis.with_timeout(Duration::from_millis(20)), "a").await.unwrap_err().is_timeout());
    server.signal(Signal::CONT);
    assert_eq!(count(&redis, "b").await.unwrap(), 1);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn needs_redis_server_a_connection_that_leads_to_a_replica_is_given_up() {
    let server = RedisServer::start().await;
    let redis = link(server.url());
    let id = async || redis::cmd("CLIENT").arg("ID").query_async::<u64>(&mut redis.clone()).await.unwrap();
    let first = id().await;
    assert_eq!(id().await, first);
    server.ask::<()>(&["REPLICAOF", "127.0.0.1", &layer_contract::support::spare_port().to_string()]).await;
    assert!(count(&redis, "a").await.is_err());
    assert_ne!(id().await, first);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn needs_redis_server_one_node_leads_to_the_whole_cluster() {
    let cluster = RedisServer::cluster().await;
    let redis = link(cluster.url());
    for key in ["a", "b", "c"] {
        assert_eq!(count(&redis, key).await.unwrap(), 1);
    }
    assert_eq!(cluster.ask_all::<u32>(&["DBSIZE"]).await, [1, 1, 1]);
}
