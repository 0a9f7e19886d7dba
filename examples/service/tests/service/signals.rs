use std::{
    io::ErrorKind,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use futures_util::StreamExt;
use http::Version;
use http_body_util::BodyExt;
use layer_contract::support::{Client, Process, Signal, get, json, read, soon, until};
use tokio::{net::TcpStream, task::JoinSet};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{Message, protocol::frame::coding::CloseCode},
};

use crate::{FOREVER, send, service};

/// Sends requests back to back, and reconnects when told to, until the port refuses it.
/// A request that was sent and got no 200 fails the test.
async fn busy_client(addr: SocketAddr, answered: Arc<AtomicUsize>) {
    loop {
        let mut client = match TcpStream::connect(addr).await {
            Ok(socket) => Client::over(socket, Version::HTTP_11).await,
            Err(error) => return assert_eq!(error.kind(), ErrorKind::ConnectionRefused),
        };
        loop {
            let response = read(client.try_send(get("/hello")).await.expect("a request was lost")).await;
            assert_eq!(response.status(), 200);
            answered.fetch_add(1, Relaxed);
            if response.headers().get("connection").is_some_and(|value| value == "close") {
                break;
            }
        }
    }
}

#[tokio::test]
async fn sigterm_under_32_busy_keep_alive_clients_loses_no_request() {
    for delay in ["0", "0", "0", "100", "100", "100"] {
        let (service, answered) = (service().env("SHUTDOWN_DELAY", delay).ready().await, Arc::new(AtomicUsize::new(0)));
        let clients: JoinSet<_> = (0..32).map(|_| busy_client(service.addr, answered.clone())).collect();
        until(async || answered.load(Relaxed) > 500).await;
        let ended = service.terminate().await;
        soon(clients.join_all()).await;
        assert_eq!(ended.code, Some(0));
    }
}

#[tokio::test]
async fn ready_is_503_and_ping_200_before_the_port_closes() {
    for signal in [Signal::TERM, Signal::INT] {
        let service = service().env("SHUTDOWN_DELAY", FOREVER).ready().await;
        service.signal(signal);
        until(async || service.get("/ready").await.status() == 503).await;
        assert_eq!(json(&service.get("/ready").await)["status"], "draining");
        assert_eq!(
            (service.get("/ping").await.status().as_u16(), service.get("/hello").await.status().as_u16()),
            (200, 200)
        );

        let ended = service.terminate().await;
        assert!(
            ended.code == Some(0) && ended.stdout.contains("goodbye"),
            "a second signal skips to the stop hooks: {ended:?}"
        );
    }
}

async fn websocket(service: &Process) -> WebSocketStream<TcpStream> {
    let socket = TcpStream::connect(service.addr).await.unwrap();
    tokio_tungstenite::client_async(format!("ws://{}/ws", service.addr), socket).await.unwrap().0
}

#[tokio::test]
async fn polite_streams_and_half_a_head_do_not_wait_for_the_drain_timeout() {
    let service = service().env("APP_DRAIN_TIMEOUT", FOREVER).env("APP_SERVER__HEADER_TIMEOUT", FOREVER).ready().await;
    let _half_a_head = send(&service, "GET /hello HTTP/1.1\r\nho").await;
    let events = Client::connect(service.addr, Version::HTTP_11).await.send(get("/sse")).await;
    let mut socket = websocket(&service).await;

    assert_eq!(service.terminate().await.code, Some(0));
    events.into_body().collect().await.expect("the stream ends in good order");
    assert!(matches!(socket.next().await, Some(Ok(Message::Close(Some(frame)))) if frame.code == CloseCode::Away));
}

#[tokio::test]
async fn nothing_holds_the_exit_past_the_drain_timeout() {
    let patient = ["APP_SERVER__BODY_TIMEOUT", "APP_SERVER__SEND_TIMEOUT"]
        .iter()
        .fold(service(), |launch, name| launch.env(name, FOREVER));
    let service = patient.env("APP_DRAIN_TIMEOUT", "700ms").ready().await;
    let _half_a_body =
        send(&service, "POST /echo HTTP/1.1\r\ncontent-type: application/json\r\ncontent-length: 9\r\n\r\n[").await;
    let _slow = send(&service, "GET /slow?ms=3600000 HTTP/1.1\r\n\r\n").await;
    let endless = Client::connect(service.addr, Version::HTTP_11).await.send(get("/sse?stubborn=1")).await;
    // It never reads its echo, so the service cannot even send its goodbye.
    let mut deaf = websocket(&service).await;
    soon(futures_util::SinkExt::send(&mut deaf, Message::binary(vec![0; 15 << 20]))).await.unwrap();
    soon(deaf.get_ref().readable()).await.unwrap();

    let ended = service.terminate().await;
    assert_eq!(ended.code, Some(0));
    assert_eq!(ended.events().iter().find_map(|event| event["connections"].as_u64()), Some(4), "{ended:?}");
    assert!(endless.into_body().collect().await.is_err());
}

#[tokio::test]
async fn a_signal_during_start_up_gives_waiters_503_and_never_turns_ready() {
    let service = service().env("APP_DEMO__WARMUP", FOREVER).listening().await;
    assert_eq!(json(&service.get("/ready").await)["status"], "starting");
    let waiter = tokio::spawn(Client::get(service.addr, "/hello"));
    until(async || service.get("/metrics").await.body().contains("http_requests_in_flight 1")).await;

    let ended = service.terminate().await;
    assert_eq!(soon(waiter).await.unwrap().status(), 503);
    assert!(ended.code == Some(0) && !ended.stdout.contains("\"ready\""), "{ended:?}");
}

#[tokio::test]
async fn a_port_in_use_exits_with_1_and_one_message() {
    let first = service().listening().await;
    let ended = service().env("PORT", first.addr.port().to_string()).spawn().ended().await;
    assert_eq!((ended.code, ended.stderr.lines().count()), (Some(1), 1));
    assert!(ended.stderr.starts_with(&format!("error: cannot listen on port {}", first.addr.port())), "{ended:?}");
}
