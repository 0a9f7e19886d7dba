//! Two replicas behind the gateway, restarted in turn under load.

use std::{collections::VecDeque, net::SocketAddr};

use http::Version;
use layer_contract::support::{Body, Client, get, read, request, soon, spare_port};
use serde_json::json;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::program::{Program, routes_to};

const RESTARTS: usize = 20;
const CLIENTS: usize = 32;

pub(crate) async fn run() {
    // One keeps the default wait for balancers. The other closes its port at once.
    let configs = [(spare_port(), json!({})), (spare_port(), json!({ "shutdownDelay": 0 }))];
    let mut replicas = VecDeque::new();
    for (port, config) in &configs {
        replicas.push_back(Program::start("service", *port, config.clone()).await);
    }
    let config = json!({ "shutdownDelay": 0, "gateway": routes_to(&[configs[0].0, configs[1].0]) });
    let gateway = Program::start("gateway", spare_port(), config).await;

    let stop = CancellationToken::new();
    let versions = [Version::HTTP_11, Version::HTTP_2].into_iter().cycle().take(CLIENTS);
    let clients: JoinSet<_> = versions.map(|version| keep_calling(gateway.addr(), version, stop.clone())).collect();
    let mut posts_served = 0;
    for (port, config) in configs.iter().cycle().take(RESTARTS) {
        let posts = replicas.pop_front().expect("two run").stop().await.posts;
        assert!(posts > 0, "a replica had no load");
        posts_served += posts;
        replicas.push_back(Program::start("service", *port, config.clone()).await);
    }
    stop.cancel();
    let rounds: u64 = clients.join_all().await.into_iter().sum();
    gateway.stop().await;
    for replica in replicas {
        posts_served += replica.stop().await.posts;
    }
    assert_eq!(posts_served, rounds, "each POST reaches one replica, once");
    println!("{RESTARTS} restarts under {} GETs and {rounds} POSTs: none failed, and no POST came twice", rounds * 2);
}

/// Never retries, and never reconnects. Returns its number of rounds.
async fn keep_calling(gateway: SocketAddr, version: Version, stop: CancellationToken) -> u64 {
    let (mut client, mut rounds) = (Client::connect(gateway, version).await, 0);
    while !stop.is_cancelled() {
        let echo = request("POST", "/echo", &[("content-type", "application/json")]);
        for (request, expected) in [
            (get("/hello"), json!({ "hello": "world" })),
            (echo.map(|_| Body::from(json!([rounds]).to_string())), json!([rounds])),
            (get("/slow?ms=5"), json!({ "ms": 5 })),
        ] {
            let response = soon(async { read(client.send(request).await).await }).await;
            assert_eq!((response.status().as_u16(), response.into_body()), (200, expected.to_string()));
        }
        rounds += 1;
    }
    rounds
}
