//! Large bodies, long streams, and upstreams that come and go.

use std::{cell::Cell, collections::HashSet};

use futures_util::future::join_all;
use http::Version;
use layer_contract::{
    App, hosts,
    support::{Body, get, read, soon, until},
};
use serde_json::json;

use crate::{upstream::*, *};

#[tokio::test]
#[cfg(target_os = "linux")]
async fn a_gibibyte_passes_each_way_in_under_50_megabytes() {
    let upstream = Upstream::start().await;
    let gateway = gateway(
        &json!({ "gateway": { "routes": [upstream.route("/", json!({ "maxBodyBytes": "1GiB", "cache": true }))] } }),
    )
    .ready()
    .await;
    let (mut client, expected) = (Client::connect(gateway.addr, Version::HTTP_11).await, (1024 * MIB).to_string());
    assert_eq!(
        *read(client.send(request("POST", "/count", &[]).map(|_| mebibytes(1024))).await).await.body(),
        expected
    );

    // While another client reads nothing of its own.
    let _stalled = Client::connect(gateway.addr, Version::HTTP_11).await.send(get("/gibibyte")).await;
    assert_eq!(length(Body::new(client.send(get("/gibibyte")).await.into_body())).await, expected);
    assert!(gateway.peak_kb() * 1024 < 50_000_000, "{} kB", gateway.peak_kb());
}

#[tokio::test]
async fn events_websockets_trailers_and_grpc_pass_every_layer() {
    let (reporter, health) = tonic_health::server::health_reporter();
    let (app, grpc) = (hosts::serve(App::default()).await, hosts::serve(tonic::service::Routes::new(health)).await);
    let routes = [("/", app), ("/grpc.health.v1.Health", grpc)]
        .map(|(prefix, addr)| json!({ "prefix": prefix, "upstreams": [format!("http://{addr}")], "cache": true }));
    let gateway = gateway(&json!({ "http": { "rateLimit": true }, "gateway": { "routes": routes } })).ready().await;
    soon(hosts::exercise(gateway.addr)).await;
    soon(hosts::exercise_grpc(gateway.addr, reporter)).await;
}

#[tokio::test]
async fn restarting_one_of_two_upstreams_under_load_fails_no_get_and_repeats_no_post() {
    let (steady, mut restarted) = (Upstream::start().await, Upstream::start().await);
    let route = json!({ "prefix": "/", "upstreams": [steady.url, restarted.url] });
    let gateway =
        gateway(&json!({ "gateway": { "routes": [route], "pool": { "failTimeout": "50ms" } } })).ready().await;
    let (is_done, answered_posts) = (Cell::new(false), Cell::new(0));
    let load = async |method| {
        let mut client = Client::connect(gateway.addr, Version::HTTP_11).await;
        while !is_done.get() {
            let sent = request(method, "/", &[]).map(|_| Body::from(if method == "POST" { "order" } else { "" }));
            let status = read(client.send(sent).await).await.status();
            assert!(status == 200 || (method == "POST" && status == 502), "{method} got {status}");
            answered_posts.set(answered_posts.get() + usize::from(method == "POST" && status == 200));
        }
    };
    let restarts = async {
        for _ in 0..5 {
            let before = restarted.calls();
            until(async || restarted.calls() > before + 50).await;
            restarted.crash().await;
            let before = steady.calls();
            until(async || steady.calls() > before + 50).await;
            restarted.resume().await;
        }
        is_done.set(true);
    };
    tokio::join!(join_all(["GET", "POST"].repeat(8).into_iter().map(load)), restarts);

    let posts: Vec<_> =
        [steady.seen(), restarted.seen()].concat().into_iter().filter(|(method, _)| method == "POST").collect();
    assert!(answered_posts.get() > 100 && posts.len() >= answered_posts.get());
    assert_eq!(posts.iter().collect::<HashSet<_>>().len(), posts.len());
}
