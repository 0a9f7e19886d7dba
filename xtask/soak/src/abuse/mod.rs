//! Good and bad clients at once, at a service and at a gateway in front of it.

mod http1;
mod http2;

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    time::{Duration, Instant},
};

use fastrand::Rng;
use http::Version;
use layer_contract::support::{Body, Client, get, read, request, soon, spare_port, until};
use serde_json::json;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::{
    program::{MEMORY_CAP_MIB, Program, check_that_a_panic_is_seen, routes_to},
    vitals::Vitals,
};

const MAX_BODY_BYTES: usize = 1 << 20;
const OVERSIZED_HEAD_BYTES: usize = 70_000;
const SAMPLES: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Good,
    Malformed,
    Oversized,
    Stalled,
    Abandoned,
}

impl Kind {
    /// Per program and protocol. Those that stall are slow, so there are more of them.
    const CLIENTS: [(Self, usize); 5] =
        [(Self::Good, 4), (Self::Malformed, 2), (Self::Oversized, 1), (Self::Stalled, 12), (Self::Abandoned, 2)];
}

pub(crate) async fn run(length: Duration) {
    check_that_a_panic_is_seen().await;
    // Short, so that each deadline falls due thousands of times.
    let server = json!({
        "headerTimeout": "2s", "bodyTimeout": "2s", "sendTimeout": "2s", "idleTimeout": "4s", "maxBodyBytes": MAX_BODY_BYTES,
    });
    let mut config = json!({ "shutdownDelay": 0, "server": server });
    let service = Program::start("service", spare_port(), config.clone()).await;
    config["gateway"] = routes_to(&[service.addr().port()]);
    config["gateway"]["routes"][0]["cache"] = true.into();
    config["gateway"]["cache"] = json!({ "defaultTtl": "1s", "maxBytes": "2MiB", "maxEntryBytes": "64KiB" });
    config["gateway"]["pool"] = json!({ "idleTimeout": "3s" });
    config["http"] = json!({ "rateLimit": { "limit": 100_000, "window": "1s" } });
    let programs = [("gateway", Program::start("gateway", spare_port(), config).await), ("service", service)];
    let sample = async || [Vitals::of(&programs[0].1).await, Vitals::of(&programs[1].1).await];
    let mut samples = vec![sample().await];

    let (stop, mut random, mut clients) = (CancellationToken::new(), Rng::with_seed(1), JoinSet::new());
    for (addr, version) in
        programs.iter().flat_map(|(_, it)| [(it.addr(), Version::HTTP_11), (it.addr(), Version::HTTP_2)])
    {
        for kind in Kind::CLIENTS.into_iter().flat_map(|(kind, count)| vec![kind; count]) {
            clients.spawn(keep_calling(addr, version, kind, random.fork(), stop.clone()));
        }
    }
    for _ in 0..SAMPLES {
        tokio::select! {
            () = tokio::time::sleep(length / SAMPLES as u32) => samples.push(sample().await),
            Some(ended) = clients.join_next() => panic!("a client has failed: {ended:?}"),
        }
    }
    stop.cancel();
    let mut counts = BTreeMap::<Kind, u64>::new();
    clients.join_all().await.into_iter().for_each(|(kind, count)| *counts.entry(kind).or_default() += count);
    println!("Requests in {length:?}, with {MEMORY_CAP_MIB} MiB for each program: {counts:?}\n");

    println!("| Program | When | {} |\n|{}", Vitals::COLUMNS, "---|".repeat(7));
    for (index, (name, program)) in programs.into_iter().enumerate() {
        judge(name, &program, &samples.iter().map(|both| both[index]).collect::<Vec<_>>()).await;
        program.stop().await;
    }
}

async fn judge(name: &str, program: &Program, samples: &[Vitals]) {
    const FIFTH: usize = SAMPLES / 5;
    // The first fifth warms up the allocator, the cache and the label sets.
    let (early, late) = (Vitals::median(&samples[FIFTH..2 * FIFTH]), Vitals::median(&samples[4 * FIFTH..]));
    println!("| `{name}` | At the start | {} |", samples[0]);
    println!("| | The second fifth | {early} |\n| | The last fifth | {late} |");
    until(async || Vitals::of(program).await.is_back_at(&samples[0])).await;
    println!("| | Afterwards | {} |", Vitals::of(program).await);

    let is_flat = |field: fn(&Vitals) -> u64| field(&late) as f64 <= field(&early) as f64 * 1.2;
    let fields: [fn(&Vitals) -> u64; 4] = [|it| it.bytes, |it| it.descriptors, |it| it.tasks, |it| it.series];
    assert!(fields.into_iter().all(is_flat), "{name} has grown from {early:?} to {late:?}");
}

/// Returns how many requests it made.
async fn keep_calling(
    addr: SocketAddr,
    version: Version,
    kind: Kind,
    mut random: Rng,
    stop: CancellationToken,
) -> (Kind, u64) {
    let mut count = 0;
    while !stop.is_cancelled() {
        let random = &mut random;
        let visit = async {
            match (kind, version) {
                (Kind::Good, _) => return behave(addr, version, random).await,
                (Kind::Malformed, Version::HTTP_11) => http1::malform(addr, random).await,
                (Kind::Malformed, _) => http2::malform(addr, random).await,
                (Kind::Oversized, Version::HTTP_11) => http1::oversize(addr, random).await,
                (Kind::Oversized, _) => http2::oversize(addr, random).await,
                (Kind::Stalled, Version::HTTP_11) => http1::stall(addr, random).await,
                (Kind::Stalled, _) => http2::stall(addr, random).await,
                (Kind::Abandoned, Version::HTTP_11) => http1::abandon(addr, random).await,
                (Kind::Abandoned, _) => http2::abandon(addr, random).await,
            }
            1
        };
        let started = Instant::now();
        count += soon(visit).await;
        assert!(kind != Kind::Stalled || started.elapsed() > Duration::from_secs(1), "it was cut off before its time");
        // Or the connections would use up the ephemeral ports.
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    (kind, count)
}

/// Whatever the others do, each of these gets its answer. No two have the same path, unless the route is fixed.
async fn behave(addr: SocketAddr, version: Version, random: &mut Rng) -> u64 {
    const REQUESTS: u64 = 50;
    let mut client = Client::connect(addr, version).await;
    for _ in 0..REQUESTS {
        let id = random.u32(1..);
        let (request, status) = match random.u8(..6) {
            0 => (get("/hello"), 200),
            1 => (get(&format!("/users/{id}")), 200),
            2 => (get(&format!("/nowhere/{id}")), 404),
            3 => (request(&format!("M{id}"), "/hello", &[]), 405),
            4 => (get("/fail"), 500),
            _ => {
                let head = request("POST", "/echo", &[("content-type", "application/json")]);
                (head.map(|_| Body::from(json_text(random.usize(2..20_000)))), 200)
            }
        };
        let response = read(client.send(request).await).await;
        assert_eq!(response.status(), status, "{response:?}");
    }
    REQUESTS
}

fn json_text(bytes: usize) -> String {
    format!("\"{}\"", "x".repeat(bytes - 2))
}

/// Changes, drops or adds a few bytes.
fn damage(mut bytes: Vec<u8>, random: &mut Rng) -> Vec<u8> {
    for _ in 0..random.usize(1..4) {
        let at = random.usize(..bytes.len());
        match random.u8(..3) {
            0 => bytes[at] = random.u8(..),
            1 => drop(bytes.remove(at)),
            _ => bytes.insert(at, random.u8(..)),
        }
    }
    bytes
}
