//! Many connections that have made a request, and wait.

use std::time::Instant;

use http::Version;
use layer_contract::support::{Client, get, read, soon, spare_port};
use serde_json::json;

use crate::{program::Program, vitals::Vitals};

const CONNECTIONS: usize = 10_000;

pub(crate) async fn run() {
    println!("| {CONNECTIONS} idle connections | {} | Each | The stop |\n|{}", Vitals::COLUMNS, "---|".repeat(8));
    for version in [Version::HTTP_11, Version::HTTP_2] {
        // The default cap is half the descriptor limit, which may be too few here.
        let config = json!({ "shutdownDelay": 0, "server": { "maxConnections": CONNECTIONS + 100 } });
        let service = Program::start("service", spare_port(), config).await;
        let start = Vitals::of(&service).await;
        let mut clients = Vec::new();
        for _ in 0..CONNECTIONS {
            let mut client = Client::connect(service.addr(), version).await;
            greet(&mut client).await;
            clients.push(client);
        }
        let idle = Vitals::of(&service).await;
        assert!(idle.descriptors > CONNECTIONS as u64 && idle.in_flight == 0, "{idle:?}");
        for client in &mut clients {
            greet(client).await;
        }

        let signalled = Instant::now();
        service.stop().await;
        let each = (idle.bytes - start.bytes) as f64 / CONNECTIONS as f64 / 1e3;
        println!("| {version:?} | {idle} | {each:.1} kB | {:.1?} |", signalled.elapsed());
    }
}

async fn greet(client: &mut Client) {
    assert_eq!(soon(async { read(client.send(get("/hello")).await).await }).await.status(), 200);
}
