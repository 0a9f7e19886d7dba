use std::{convert::Infallible, sync::Arc};

use axum::{body::Body, routing};
use futures_util::{FutureExt, StreamExt, stream};
use http::Version;
use layer_contract::support::{Client, Logs, get, read, soon, until};
use lifecycle::{Exit, Phase};
use tokio::{io::AsyncWriteExt, net::TcpStream, sync::Semaphore};

use crate::harness::*;

const UPGRADE: &str = "GET /ws HTTP/1.1\r\nconnection: upgrade\r\nupgrade: websocket\r\nsec-websocket-key: a\r\n\r\n";

#[tokio::test]
async fn during_the_delay_it_accepts_and_asks_each_client_to_leave() {
    let server = Running::start(lifecycle(options().shutdown_delay(FOREVER))).await;
    let mut http2 = Client::connect(server.addr, Version::HTTP_2).await;
    read(http2.send(get("/")).await).await;
    server.handle.stop();
    assert_eq!(server.handle.phase(), Phase::Draining);

    assert_eq!(Client::get(server.addr, "/").await.headers()["connection"], "close");
    assert!(read_until(&mut server.send(UPGRADE).await, "\r\n\r\n").await.contains("connection: upgrade"));
    soon(http2.closed()).await.expect("GOAWAY ends it cleanly");

    let mut late = Client::connect(server.addr, Version::HTTP_2).await;
    assert_eq!(read(late.send(get("/")).await).await.body(), "hello");
    soon(late.closed()).await.expect("GOAWAY follows its first request");
    assert!(!server.handle.shutdown_token().is_cancelled());
}

#[tokio::test]
async fn open_requests_are_finished_after_the_port_has_closed() {
    let (entered, release) = (Arc::new(Semaphore::new(0)), Arc::new(Semaphore::new(0)));
    let permits = (entered.clone(), release.clone());
    let slow = async move || {
        permits.0.add_permits(1);
        drop(permits.1.acquire().await);
        vec![b'x'; 8 << 20]
    };
    let server = Running::serving(lifecycle(options()), app().route("/slow", routing::get(slow))).await;
    let addr = server.addr;
    let calls = [Version::HTTP_11, Version::HTTP_2].map(|version| {
        tokio::spawn(async move { read(Client::connect(addr, version).await.send(get("/slow")).await).await })
    });
    drop(soon(entered.acquire_many(2)).await);

    server.handle.stop();
    until(async || TcpStream::connect(addr).await.is_err()).await;
    release.add_permits(1);
    for call in calls {
        assert_eq!(soon(call).await.unwrap().body().len(), 8 << 20);
    }
    assert_eq!(server.stop().await, Exit::CLEAN);
}

#[tokio::test]
async fn clients_in_the_accept_queue_and_between_requests_are_served() {
    let server = Running::start(lifecycle(options())).await;
    let mut between_requests = server.idle_connection().await;
    let mut mid_head = server.send(&HELLO[..10]).await;
    // These connect with no await, so the server, on this same thread, cannot have accepted them.
    server.handle.stop();
    let queued = [(); 20].map(|()| {
        let mut socket = std::net::TcpStream::connect(server.addr).unwrap();
        std::io::Write::write_all(&mut socket, HELLO.as_bytes()).unwrap();
        socket.set_nonblocking(true).unwrap();
        TcpStream::from_std(socket).unwrap()
    });

    server.handle.shutdown_token().cancelled().await;
    between_requests.write_all(HELLO.as_bytes()).await.unwrap();
    mid_head.write_all(&HELLO.as_bytes()[10..]).await.unwrap();
    for mut socket in queued.into_iter().chain([between_requests, mid_head]) {
        assert!(read_to_close(&mut socket).await.ends_with("hello"));
    }
    assert_eq!(server.stop().await, Exit::CLEAN);
}

#[tokio::test]
async fn quiet_connections_and_polite_streams_hold_nothing_up() {
    let logs = Logs::capture();
    let lifecycle = lifecycle(options());
    let token = lifecycle.handle().shutdown_token();
    let polite = async move || {
        let goodbye = token.cancelled_owned().map(|()| Ok::<_, Infallible>("goodbye"));
        Body::from_stream(stream::iter([Ok("first")]).chain(stream::once(goodbye)))
    };
    let server = Running::serving(lifecycle, app().route("/polite", routing::get(polite))).await;
    let _silent = server.send("").await;
    let _half_a_head = server.send("GET / HT").await;
    let _idle = server.idle_connection().await;
    let _mute_http2 = server.send("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n").await;
    let mut stream = server.send("GET /polite HTTP/1.1\r\n\r\n").await;
    read_until(&mut stream, "first").await;

    assert_eq!(server.stop().await, Exit::CLEAN);
    assert!(read_to_close(&mut stream).await.ends_with("goodbye\r\n0\r\n\r\n"));
    assert!(logs.at("WARN").is_empty());
}

#[tokio::test]
async fn the_drain_timeout_cuts_the_rest_and_says_how_many() {
    let logs = Logs::capture();
    let server = Running::start(lifecycle(options().drain_timeout(SHORT))).await;
    let mut hanging = server.send("GET /hang HTTP/1.1\r\n\r\n").await;
    let mut upgraded = server.send(UPGRADE).await;
    read_until(&mut upgraded, "\r\n\r\n").await;
    let mut http2 = Client::connect(server.addr, Version::HTTP_2).await;
    let _endless = http2.send(get("/sse")).await;
    let handle = server.handle.clone();
    assert_eq!((handle.connections().open, handle.connections().upgraded), (3, 1));

    assert_eq!(server.stop().await, Exit::CLEAN);
    assert_eq!(logs.only("WARN")["connections"], 3);
    assert_eq!(read_to_close(&mut hanging).await + &read_to_close(&mut upgraded).await, "");
    until(async || handle.connections().open == 0).await;
}

#[tokio::test]
async fn an_upgraded_socket_is_waited_for() {
    let server = Running::start(lifecycle(options())).await;
    let mut upgraded = server.send(UPGRADE).await;
    read_until(&mut upgraded, "\r\n\r\n").await;
    let mut idle = server.idle_connection().await;
    server.handle.stop();
    read_to_close(&mut idle).await;

    upgraded.write_all(b"\x81\x82\0\0\0\0hi").await.unwrap();
    read_until(&mut upgraded, "hi").await;
    assert!(!server.exit.is_finished());
    drop(upgraded);
    assert_eq!(server.stop().await, Exit::CLEAN);
}
