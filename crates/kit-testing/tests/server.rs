//! Starting, calling and stopping.

use axum::{Router, routing::any};
use kit_testing::TestServer;
use layer_contract::support::until;

fn serving(name: &'static str) -> TestServer<std::io::Result<()>> {
    let app = Router::new()
        .route("/", any(async move |method: http::Method, body: String| format!("{name} {method} {body}")));
    TestServer::start(async |listener, stop| {
        axum::serve(tokio::net::TcpListener::from_std(listener)?, app)
            .with_graceful_shutdown(stop.cancelled_owned())
            .await
    })
}

#[tokio::test]
async fn servers_run_side_by_side_and_stop_when_told_or_dropped() {
    let (first, second) = (serving("first"), serving("second"));
    assert_eq!(first.get("/").await.text(), "first GET ");
    assert_eq!(second.request(http::Method::PUT, "/").json(&[1]).await.text(), "second PUT [1]");

    let addr = second.addr();
    first.stop().await.unwrap();
    drop(second);
    until(async || tokio::net::TcpStream::connect(addr).await.is_err()).await;
}

#[tokio::test]
#[should_panic(expected = "the reply (200 OK) is not the expected JSON")]
async fn a_reply_that_is_not_json_says_so() {
    serving("text").get("/").await.json::<u8>();
}
