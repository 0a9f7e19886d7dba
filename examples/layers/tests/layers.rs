//! The program, as a process.
#![cfg(unix)]

use layer_contract::support::{Client, Launch, json, request};

#[tokio::test]
async fn each_layer_does_its_job_on_plain_hyper() {
    let server = Launch::new(env!("CARGO_BIN_EXE_layers")).ready().await;
    let hello = Client::once(server.addr, request("GET", "/hello", &[("origin", "https://a.example.com")])).await;
    assert!(
        ["x-request-id", "x-response-time", "access-control-allow-origin"]
            .iter()
            .all(|name| hello.headers().contains_key(*name))
    );
    assert_eq!(json(&server.get("/nowhere").await)["error"], "Not Found");
    assert!(server.get("/robots.txt").await.body().contains("Disallow: /"));
    assert!(server.get("/metrics").await.body().contains(r#"{method="GET",route="/hello",status="200"} 1"#));
}
