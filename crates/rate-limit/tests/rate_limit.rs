//! The limiter, and one suite for both of its stores.
#![cfg(unix)]

use std::{
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use futures_util::{FutureExt, future::join_all};
use http::{Request, Response};
use layer_contract::{
    App,
    support::{Body, GrpcCode, Logs, RedisServer, Signal, call, get, request, until},
};
use layer_core::{Identity, Peer};
use rate_limit::{Key, RateLimitLayer, RateLimitOptions, Redis, RedisOptions};
use tokio::time::{Instant, sleep};
use tower::Layer;

layer_contract::suite!(RateLimitLayer::new(RateLimitOptions::default()).unwrap());

fn hourly(limit: u32) -> RateLimitOptions {
    RateLimitOptions::default().limit(limit).window(Duration::from_secs(3600)).redis_timeout(Duration::from_secs(20))
}

fn in_memory(options: RateLimitOptions) -> RateLimitLayer {
    RateLimitLayer::new(options).unwrap()
}

fn on(server: &RedisServer, options: RateLimitOptions) -> RateLimitLayer {
    in_memory(options).redis(&Redis::new(RedisOptions::default().url(server.url())).unwrap())
}

fn at(ip: IpAddr, mut request: Request<Body>) -> Request<Body> {
    request.extensions_mut().insert(Peer::from(SocketAddr::new(ip, 1)));
    request
}

fn from(ip: &str) -> Request<Body> {
    at(ip.parse().unwrap(), get("/"))
}

async fn send(layer: &RateLimitLayer, request: Request<Body>) -> Response<String> {
    call(layer.layer(App::default()), request).await
}

async fn statuses<const N: usize>(layer: &RateLimitLayer, requests: [Request<Body>; N]) -> Vec<u16> {
    let mut statuses = Vec::new();
    for request in requests {
        statuses.push(send(layer, request).await.status().as_u16());
    }
    statuses
}

async fn admitted(layer: &RateLimitLayer, ip: &str, count: usize) -> usize {
    join_all((0..count).map(|_| send(layer, from(ip)))).await.iter().filter(|reply| reply.status() == 200).count()
}

/// Each test takes the way to make a layer on the store under test.
macro_rules! for_each_store {
    ($($test:ident),*) => {$(
        mod $test {
            use super::*;

            #[tokio::test(start_paused = true)]
            async fn memory() {
                $test(in_memory).await;
            }

            #[tokio::test]
            #[ignore = "needs Redis"]
            async fn needs_redis_server() {
                let server = RedisServer::start().await;
                $test(|options| on(&server, options)).await;
                assert!(!server.ask::<String>(&["INFO", "commandstats"]).await.contains("cmdstat_scan"));
            }
        }
    )*};
}

for_each_store!(
    exactly_the_limit_is_admitted_per_client,
    a_retry_after_the_advice_succeeds_and_refusals_do_not_count,
    no_rolling_window_holds_more_than_the_limit,
    every_response_says_where_the_client_stands,
    the_key_is_a_choice_and_a_request_without_one_is_still_limited
);

async fn exactly_the_limit_is_admitted_per_client(make: impl Fn(RateLimitOptions) -> RateLimitLayer) {
    let layer = make(hourly(10));
    for (ip, expected) in [
        ("192.0.2.1", 10),
        ("192.0.2.2", 10),
        ("::ffff:192.0.2.2", 0),
        ("2001:db8:0:1::1", 10),
        ("2001:db8:0:1:ffff::2", 0),
        ("2001:db8:0:2::1", 10),
    ] {
        assert_eq!(admitted(&layer, ip, 50).await, expected, "{ip}");
    }
    assert_eq!(layer.fallbacks(), 0);
}

async fn a_retry_after_the_advice_succeeds_and_refusals_do_not_count(
    make: impl Fn(RateLimitOptions) -> RateLimitLayer,
) {
    let layer = make(hourly(2).window(Duration::from_millis(1500)));
    assert_eq!(admitted(&layer, "192.0.2.1", 2).await, 2);
    let refused = send(&layer, from("192.0.2.1")).await;
    let advice = refused.headers()["retry-after"].to_str().unwrap().parse().unwrap();
    assert!(refused.status() == 429 && (1..=2).contains(&advice));
    sleep(Duration::from_secs(advice)).await;
    assert_eq!(admitted(&layer, "192.0.2.1", 1).await, 1);

    // A client that never lets up gets in again.
    until(async || admitted(&layer, "192.0.2.1", 1).await == 0).await;
    until(async || admitted(&layer, "192.0.2.1", 1).await == 1).await;
}

async fn no_rolling_window_holds_more_than_the_limit(make: impl Fn(RateLimitOptions) -> RateLimitLayer) {
    const WINDOW: Duration = Duration::from_millis(200);
    let (layer, mut spans) = (make(hourly(7).window(WINDOW)), Vec::new());
    until(async || {
        let sent = Instant::now();
        spans.extend((admitted(&layer, "192.0.2.1", 1).await == 1).then(|| (sent, Instant::now())));
        spans.len() == 30
    })
    .await;
    // From before one was sent until after the seventh following was answered, however slow the machine is.
    assert!(spans.windows(8).all(|run| run[7].1 - run[0].0 >= WINDOW));
}

async fn every_response_says_where_the_client_stands(make: impl Fn(RateLimitOptions) -> RateLimitLayer) {
    let layer = make(hourly(2).name("api"));
    for (status, left) in [(200, 1), (200, 0), (429, 0)] {
        let response = send(&layer, from("192.0.2.1")).await;
        assert_eq!(response.status(), status);
        assert_eq!(response.headers()["ratelimit-policy"], "\"api\";q=2;w=3600");
        let state = response.headers()["ratelimit"].to_str().unwrap();
        let wait: u32 = state.rsplit('=').next().unwrap().parse().unwrap();
        assert!((3500..=3600).contains(&wait));
        assert_eq!(state, format!("\"api\";r={left};t={wait};a={left};w={wait}"));
    }
}

async fn the_key_is_a_choice_and_a_request_without_one_is_still_limited(
    make: impl Fn(RateLimitOptions) -> RateLimitLayer,
) {
    let named = |name: &str| {
        let mut request = at([192, 0, 2, 1].into(), request("GET", &format!("/?{name}"), &[("x-tenant", name)]));
        request.extensions_mut().insert(Identity::new(name).unwrap());
        request
    };
    for layer in [
        make(hourly(1).name("identity").key(Key::Identity)),
        make(hourly(1).name("header").key(Key::Header("X-Tenant".into()))),
        make(hourly(1).name("closure")).key_with(|head| head.uri.query().map(Into::into)),
    ] {
        assert_eq!(statuses(&layer, [named("ann"), named("ann"), named("192.0.2.1")]).await, [200, 429, 200]);
        assert_eq!(statuses(&layer, [from("192.0.2.1"), from("192.0.2.1"), from("192.0.2.2")]).await, [200, 429, 200]);
        assert_eq!(statuses(&layer, [get("/"), get("/")]).await, [200, 429]);
    }
}

#[tokio::test]
async fn a_refusal_keeps_the_contract() {
    let layer = in_memory(hourly(1));
    send(&layer, get("/")).await;
    layer_contract::early_reply_frees_the_permit(layer.clone(), get("/")).await;
    layer_contract::refuses_grpc_with(layer, get("/"), GrpcCode::ResourceExhausted).await;
}

#[test]
fn a_bad_setting_is_named() {
    let keys = ["limit", "window", "key", "name", "maxClients", "redisTimeout"];
    layer_contract::options_are_one_serde_struct::<RateLimitOptions>(&keys);
    let bad = [
        hourly(0),
        hourly(1).window(Duration::ZERO),
        hourly(1).key(Key::Header("a b".into())),
        hourly(1).name("a\"b"),
        hourly(1).max_clients(0),
        hourly(1).redis_timeout(Duration::ZERO),
    ];
    assert_eq!(bad.map(|options| RateLimitLayer::new(options).unwrap_err().setting().to_owned()), keys);
}

#[test]
fn a_million_keys_stay_within_the_cap_and_reset_no_limited_client() {
    let layer = in_memory(hourly(3));
    let status = |ip: IpAddr| send(&layer, at(ip, get("/"))).now_or_never().unwrap().status().as_u16();
    let (limited, busy) = ("2001:db8::1".parse().unwrap(), "2001:db9::1".parse().unwrap());
    assert_eq!([limited, limited, limited, limited, busy, busy].map(status), [200, 200, 200, 429, 200, 200]);

    let memory = allocation_counter::measure(|| {
        assert!((0..1_000_000_u32).all(|number| status(number.to_be_bytes().into()) == 200));
    });
    assert!((50_000..=100_000).contains(&layer.clients()), "{}", layer.clients());
    assert!(memory.bytes_max < 20_000_000, "{memory:?}");
    assert_eq!([limited, busy, busy].map(status), [429, 200, 429]);
}

#[tokio::test(start_paused = true)]
async fn with_only_limited_clients_left_newcomers_wait_and_idle_clients_are_forgotten() {
    let layer = in_memory(hourly(1).max_clients(2));
    let ips = ["192.0.2.1", "192.0.2.2", "192.0.2.3", "192.0.2.1"];
    assert_eq!(statuses(&layer, ips.map(from)).await, [200, 200, 429, 429]);
    sleep(Duration::from_secs(3600)).await;
    assert_eq!((admitted(&layer, "192.0.2.3", 1).await, layer.clients()), (1, 1));
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn needs_redis_server_replicas_share_one_expiring_key_per_client_on_a_cluster() {
    let cluster = RedisServer::cluster().await;
    let replicas = [on(&cluster, hourly(20)), on(&cluster, hourly(20))];
    for number in 1..=9 {
        let ip = format!("192.0.2.{number}");
        assert_eq!(join_all(replicas.iter().map(|layer| admitted(layer, &ip, 30))).await.iter().sum::<usize>(), 20);
    }
    assert_eq!(
        cluster.keys().await,
        (1..=9).map(|n| format!("kit:rate:{{default:3600000:192.0.2.{n}}}")).collect::<Vec<_>>()
    );
    let spaces = cluster.ask_all::<String>(&["INFO", "keyspace"]).await;
    let counts = cluster.ask_all::<u32>(&["DBSIZE"]).await;
    assert!(spaces.iter().zip(counts).all(|(space, keys)| space.contains(&format!("keys={keys},expires={keys},"))));
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn needs_redis_server_a_key_is_never_stored_as_itself_and_a_lowered_limit_applies() {
    let server = RedisServer::start().await;
    let keyed = |limit| on(&server, hourly(limit).key(Key::Header("x-api-key".into())));
    let sent = || request("GET", "/", &[("x-api-key", "hunter2}")]);
    assert_eq!(statuses(&keyed(5), [sent(), sent(), sent()]).await, [200; 3]);
    assert_eq!(statuses(&keyed(2), [sent()]).await, [429]);
    assert!(matches!(&server.keys().await[..], [key] if !key.contains("hunter2")));
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn needs_redis_server_memory_takes_over_once_and_redis_comes_back_by_itself() {
    let mut server = RedisServer::start().await;
    for fault in ["killed", "frozen", "full"] {
        let logs = Logs::capture();
        let layer = on(&server, hourly(10).name(fault).redis_timeout(Duration::from_secs(1)));
        assert_eq!(admitted(&layer, "192.0.2.1", 4).await, 4);
        match fault {
            "killed" => server.kill(),
            "frozen" => server.signal(Signal::STOP),
            _ => server.ask(&["CONFIG", "SET", "maxmemory", "1"]).await,
        }
        assert_eq!((admitted(&layer, "192.0.2.1", 20).await, layer.fallbacks()), (6, 20), "{fault}");
        assert!(send(&layer, from("192.0.2.2")).now_or_never().is_some(), "a request waited for Redis");
        assert!(logs.only("WARN")["message"].as_str().unwrap().contains("cannot use Redis"));

        match fault {
            "killed" => server.restart().await,
            "frozen" => server.signal(Signal::CONT),
            _ => server.ask(&["CONFIG", "SET", "maxmemory", "0"]).await,
        }
        until(async || !logs.at("INFO").is_empty()).await;
        let other = on(&server, hourly(10).name(fault));
        assert_eq!((admitted(&other, "192.0.2.3", 7).await, admitted(&layer, "192.0.2.3", 7).await), (7, 3));
    }
}
