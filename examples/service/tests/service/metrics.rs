use std::process::Command;

use http::Version;
use layer_contract::support::{Client, get, read, request};

use crate::service;

#[tokio::test]
#[ignore = "needs promtool, which `cargo xtask ci` installs"]
async fn needs_promtool_to_accept_the_metrics() {
    let service = service().env("APP_SERVER__MAX_BODY_BYTES", "1").ready().await;
    for path in ["/hello", "/users/0", "/fail", "/panic", "/nowhere", "/robots.txt", "/health"] {
        service.get(path).await;
    }
    Client::once(service.addr, request("POST", "/a.B/C", &[("content-type", "application/grpc")])).await;
    Client::once(service.addr, http::Request::post("/echo").body("12".into()).unwrap()).await;

    std::fs::write(service.path(".scrape"), service.get("/metrics").await.body()).unwrap();
    let scrape = std::fs::File::open(service.path(".scrape")).unwrap();
    let checked = Command::new("promtool").args(["check", "metrics"]).stdin(scrape).output().unwrap();
    assert!(checked.status.success() && checked.stderr.is_empty(), "{checked:?}");
}

#[tokio::test]
async fn five_thousand_unknown_paths_add_no_more_series_than_one() {
    let service = service().ready().await;
    let series = async || service.get("/metrics").await.body().lines().count();
    let mut client = Client::connect(service.addr, Version::HTTP_11).await;
    read(client.send(get("/unknown")).await).await;
    // The first scrape adds its own series.
    series().await;
    let after_one = series().await;
    for index in 0..5000 {
        assert_eq!(read(client.send(get(&format!("/unknown/{index}"))).await).await.status(), 404);
    }
    assert_eq!(series().await, after_one);
}
