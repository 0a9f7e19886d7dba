//! The program, as a process.
#![cfg(unix)]

use layer_contract::support::Launch;

#[tokio::test]
async fn it_serves_behind_the_preset_and_stops_cleanly() {
    let hello = Launch::new(env!("CARGO_BIN_EXE_hello")).ready().await;
    let response = hello.get("/hello").await;
    assert!(response.body() == "hi" && response.headers().contains_key("x-request-id"));
    let ended = hello.terminate().await;
    assert_eq!((ended.code, ended.stderr.as_str()), (Some(0), ""));
}
