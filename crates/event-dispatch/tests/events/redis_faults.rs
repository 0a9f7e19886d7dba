//! What Redis, and the way to it, can do to a bus.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use event_dispatch::{Bus, Error, Event, State, Transaction};
use layer_contract::support::{RedisServer, Signal, until};
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

use crate::harness::*;

fn key(name: &str) -> String {
    format!("{{kit}}:events:v1:{name}")
}

/// Publishes one order after another, while `fault` strikes after every 40 of them. None may be lost.
async fn survives(server: &mut RedisServer, mut fault: impl AsyncFnMut(&mut RedisServer)) {
    let bus = bus_at(&server.url(), options());
    dispatch(&bus);
    let services = [Instance::start(orders(&bus, "mail")).await, Instance::start(orders(&bus, "tax")).await];
    let (publishing, published) = (bus.clone(), Arc::new(AtomicUsize::new(0)));
    let count = published.clone();
    let publisher = tokio::spawn(async move {
        for first in (0..400).step_by(4) {
            publish(&publishing, first..first + 4).await;
            count.fetch_add(4, SeqCst);
            tokio::time::sleep(millis(2)).await;
        }
    });
    for round in 1..5 {
        until(async || published.load(SeqCst) >= round * 40).await;
        fault(server).await;
    }
    publisher.await.unwrap();
    all_handled(&bus, 0..400).await;
    assert!(services.iter().all(|service| service.seen.ids().into_iter().eq(0..400)));
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn needs_redis_server_a_restart_from_its_append_only_file_loses_nothing() {
    survives(&mut RedisServer::with("--appendonly yes --appendfsync always").await, async |server| {
        server.restart().await
    })
    .await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn needs_redis_server_dropped_connections_and_forgotten_scripts_lose_nothing() {
    for command in [&["CLIENT", "KILL", "TYPE", "normal"][..], &["SCRIPT", "FLUSH"]] {
        for mut server in [RedisServer::start().await, RedisServer::cluster().await] {
            survives(&mut server, async |server| drop(server.ask_all::<()>(command).await)).await;
        }
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn needs_redis_server_at_maxmemory_publishers_are_refused_and_the_backlog_still_drains() {
    let server = RedisServer::with("--maxmemory 4mb").await;
    let (bus, mut stored) = (bus_at(&server.url(), options()), 0);
    let large = |id: usize| Event::new("order", "create", "x".repeat(20_000)).unwrap().id(id.to_string());
    let refusal = loop {
        match try_publish(&bus, large(stored)).await {
            Ok(_) => stored += 1,
            Err(error) => break error,
        }
    };
    assert!(stored > 20 && refusal.to_string() == "Redis, at its `maxmemory`, is full", "{refusal}");
    server.ask::<()>(&["CONFIG", "SET", "maxmemory", "1"]).await;
    server.ask::<()>(&["SCRIPT", "FLUSH"]).await;

    let services = [Instance::start(orders(&bus, "mail")).await, Instance::start(orders(&bus, "tax")).await];
    dispatch(&bus);
    all_handled(&bus, 0..stored).await;
    assert!(services.iter().all(|service| service.seen.len() == stored));
    server.ask::<()>(&["CONFIG", "SET", "maxmemory", "4mb"]).await;
    try_publish(&bus, large(stored)).await.unwrap();
}

/// Stands before Redis, and cuts a connection in place of passing on one reply.
struct Saboteur {
    url: String,
    plan: Arc<Mutex<Option<(&'static str, &'static str)>>>,
}

impl Saboteur {
    async fn before(server: &RedisServer) -> Self {
        let (listener, port, plan) =
            (TcpListener::bind("127.0.0.1:0").await.unwrap(), server.port(), Arc::new(Mutex::new(None)));
        let this = Self { url: format!("redis://{}", listener.local_addr().unwrap()), plan: plan.clone() };
        tokio::spawn(async move {
            while let Ok((mut client, _)) = listener.accept().await {
                let (mut redis, plan) = (TcpStream::connect(("127.0.0.1", port)).await.unwrap(), plan.clone());
                tokio::spawn(async move {
                    let (mut asked, mut told, mut requests) = (vec![0; 1 << 16], vec![0; 1 << 16], String::new());
                    loop {
                        tokio::select! {
                            read = client.read(&mut asked) => {
                                let request = &asked[..read.ok().filter(|count| *count > 0)?];
                                // Pings share the connection, so a request is kept until the plan has been carried out.
                                if plan.lock().unwrap().is_none_or(|(sign, _)| !requests.contains(sign)) {
                                    requests.clear();
                                }
                                requests += &String::from_utf8_lossy(request);
                                redis.write_all(request).await.ok()?;
                            }
                            read = redis.read(&mut told) => {
                                let reply = &told[..read.ok().filter(|count| *count > 0)?];
                                let text = String::from_utf8_lossy(reply);
                                let is_due = |(request, reply): &mut (&str, &str)| requests.contains(*request) && text.contains(*reply);
                                if plan.lock().unwrap().take_if(is_due).is_some() {
                                    return Some(());
                                }
                                client.write_all(reply).await.ok()?;
                            }
                        }
                    }
                });
            }
        });
        this
    }

    fn has_struck(&self) -> bool {
        self.plan.lock().unwrap().is_none()
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn needs_redis_server_a_lost_reply_to_any_step_loses_nothing_and_repeats_nothing() {
    let server = RedisServer::start().await;
    let (saboteur, direct) = (Saboteur::before(&server).await, bus_at(&server.url(), options()));
    let bus = bus_at(&saboteur.url, options());
    dispatch(&bus);
    let mail = Instance::start(orders(&bus, "mail")).await;
    let shop = bus_at(&saboteur.url, options()).publisher("shop", ["order"]).unwrap();
    let steps = [
        ("\"operation\"", ":0\r\n"),
        (":intake", "\"operation\""),
        ("?inbox:mail", ":0\r\n"),
        (":inbox:mail", "\"operation\""),
        (":tx:shop", ":0\r\n"),
    ];
    for (id, step) in steps.into_iter().enumerate() {
        *saboteur.plan.lock().unwrap() = Some(step);
        let receipt = shop.publish(event("order", id)).await.unwrap();
        assert_eq!(finished(&direct, id).await, Transaction::Routed(vec![("mail".into(), State::Handled)]));
        until(async || saboteur.has_struck()).await;
        assert_eq!(receipt.was_known, id == 0);
    }
    assert_eq!(mail.stop().await.ids(), [0, 1, 2, 3, 4]);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn needs_redis_server_a_publisher_gives_up_after_its_timeout() {
    let mut server = RedisServer::start().await;
    let bus = bus_at(&server.url(), options().publish_timeout(millis(500)));
    server.signal(Signal::STOP);
    assert!(matches!(try_publish(&bus, event("order", 0)).await, Err(Error::Unavailable(_))));
    server.kill();
    assert!(matches!(try_publish(&bus, event("order", 0)).await, Err(Error::Unavailable(_))));
    server.restart().await;
    until(async || try_publish(&bus, event("order", 0)).await.is_ok()).await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn needs_redis_server_after_it_has_lost_its_data_running_instances_register_again() {
    let server = RedisServer::start().await;
    let bus = bus_at(&server.url(), options());
    dispatch(&bus);
    let mail = Instance::start(orders(&bus, "mail")).await;
    for (id, loss) in
        [vec!["FLUSHALL".into()], vec!["DEL".into(), key("inbox:mail")], vec!["DEL".into(), key("intake")]]
            .iter()
            .enumerate()
    {
        server.ask::<()>(&loss.iter().map(String::as_str).collect::<Vec<_>>()).await;
        publish(&bus, [id]).await;
        all_handled(&bus, [id]).await;
    }
    assert_eq!(mail.seen.ids(), [0, 1, 2]);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn needs_redis_server_after_it_has_lost_its_data_the_first_service_back_does_not_take_all() {
    let server = RedisServer::start().await;
    let [quick, slow] = [400, 1000].map(|ping| bus_at(&server.url(), options().ping_interval(millis(ping))));
    dispatch(&quick);
    let services = [Instance::start(orders(&quick, "mail")).await, Instance::start(orders(&slow, "tax")).await];
    publish(&quick, [0]).await;
    all_handled(&quick, [0]).await;
    server.ask::<()>(&["FLUSHALL"]).await;
    publish(&quick, 1..30).await;
    all_handled(&quick, 1..30).await;
    assert!(services.iter().all(|service| service.seen.ids().into_iter().eq(0..30)));
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn needs_redis_server_one_that_comes_back_with_an_evicting_policy_is_refused() {
    let server = RedisServer::start().await;
    let bus = bus_at(&server.url(), options());
    let dispatcher = dispatch(&bus);
    until(async || bus.status().await.unwrap().dispatchers == 1).await;
    server.ask::<()>(&["CONFIG", "SET", "maxmemory-policy", "allkeys-lru"]).await;
    until(async || {
        server.ask::<u32>(&["CLIENT", "KILL", "TYPE", "normal"]).await;
        dispatcher.is_finished()
    })
    .await;
    assert!(matches!(dispatcher.await.unwrap(), Err(Error::Unfit(_))));
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn needs_redis_server_an_evicted_instance_cannot_settle_what_is_anothers_now() {
    let server = RedisServer::start().await;
    let (bus, gate) = (bus_at(&server.url(), options().max_attempts(1)), Arc::new(tokio::sync::Notify::new()));
    dispatch(&bus);
    let opened = gate.clone();
    let late = event_dispatch::handler(async move |_| {
        opened.notified().await;
        Err("too late".into())
    });
    let mail = Instance::with(orders(&bus, "mail"), late).await;
    publish(&bus, [0]).await;
    mail.seen.reaches(1).await;
    let entry = server.ask::<Vec<(String, Vec<String>)>>(&["XRANGE", &key("inbox:mail"), "-", "+"]).await.remove(0).0;
    server.ask::<()>(&["HSET", &key("instances"), "mail@other", "99999999999999"]).await;
    server.ask::<()>(&["XCLAIM", &key("inbox:mail"), "main", "mail@other", "0", &entry]).await;
    gate.notify_one();
    mail.stop().await;
    assert_eq!((dead_letters(&bus).await.len(), server.ask::<u32>(&["XLEN", &key("inbox:mail")]).await), (0, 1));
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn needs_redis_server_prefixes_keep_buses_apart() {
    let server = RedisServer::start().await;
    let [test, staging] = ["test", "staging"].map(|prefix| bus_at(&server.url(), options().prefix(prefix)));
    publish(&test, [0]).await;
    assert_eq!(
        [test.transaction("shop/0").await, staging.transaction("shop/0").await],
        [Ok(Some(Transaction::Stored)), Ok(None)]
    );
    assert!(server.keys().await.iter().all(|key| key.starts_with("{test}:events:v1:")));
}

/// The keys are written by hand, since they stand for what any release of this format has stored.
#[tokio::test]
#[ignore = "needs Redis"]
async fn needs_redis_server_format_version_1_opens_whole() {
    let server = RedisServer::start().await;
    let run = async |line: String| server.ask::<()>(&line.split('|').collect::<Vec<_>>()).await;
    let store = async |queue: &str, id: usize, words: &str, more: &str| {
        let json = json!({ "id": id.to_string(), "name": "order", "operation": "create", "data": {}, "from": "shop" });
        run(format!("XADD|{}|1-{id}|t|shop/{id}|n|order|e|{json}{more}", key(queue))).await;
        run(format!("SET|{}|{words}", key(&format!("tx:shop/{id}")))).await;
    };
    run(format!(
        "HSET|{}|version|a|service:mail|1|sub:mail:order|one|queue:parked:order|parked|queue:inbox:mail@old|live",
        key("registry")
    ))
    .await;
    run(format!("HSET|{}|order|1", key("waiting"))).await;
    store("intake", 1, "?intake ", "").await;
    store("parked:order", 2, "?parked:order ", "").await;
    store("inbox:mail@old", 3, "?inbox:mail@old ", "").await;
    store("dead", 4, "!inbox:mail ", "|q|inbox:mail|a|10|r|the handler failed").await;
    for id in 5..9 {
        store("inbox:mail", id, "+inbox:tax ?inbox:mail ", "").await;
    }
    let inbox = key("inbox:mail");
    run(format!("XGROUP|CREATE|{inbox}|main|0")).await;
    run(format!("XREADGROUP|GROUP|main|resting|COUNT|2|STREAMS|{inbox}|>")).await;
    run(format!("XREADGROUP|GROUP|main|mail@old|COUNT|1|STREAMS|{inbox}|>")).await;
    run(format!("ZADD|{inbox}:retries|1|1-5")).await;
    run(format!("ZADD|{inbox}:suspects|1|1-6")).await;

    let bus: Bus = bus_at(&server.url(), options());
    let letter = dead_letters(&bus).await.remove(0);
    assert_eq!((letter.attempts, &*letter.reason, bus.replay(&letter).await), (10, "the handler failed", Ok(true)));
    dispatch(&bus);
    let mail = Instance::start(orders(&bus, "mail")).await;
    all_handled(&bus, 1..9).await;
    assert!(mail.seen.ids().into_iter().eq(1..9));
}
