use std::convert::Infallible;

use axum::body::Body;
use futures_util::{StreamExt, stream};
use http::{Request, Version};
use layer_contract::support::{Client, get, read, request, soon, until};
use tokio::{io::AsyncWriteExt, net::TcpStream};

use crate::harness::*;

const HALF_A_HEAD: &str = "GET /hello HTTP/1.1\r\nho";
const HALF_A_BODY: &str = "POST /upload HTTP/1.1\r\nhost: x\r\ncontent-length: 9\r\n\r\nhalf";

async fn ask_again(socket: &mut TcpStream) {
    socket.write_all(HELLO.as_bytes()).await.unwrap();
    read_until(socket, "hello").await;
}

#[tokio::test]
async fn the_header_timeout_runs_from_accept_and_from_a_later_first_byte_but_not_while_idle() {
    let server = Running::with(patient().header_timeout(SHORT)).await;
    let mut idle = server.idle_connection().await;
    let mut idle_http2 = Client::connect(server.addr, Version::HTTP_2).await;
    for start in ["", HALF_A_HEAD] {
        assert_eq!(read_to_close(&mut server.send(start).await).await, "");
    }
    ask_again(&mut idle).await;
    assert_eq!(idle_http2.send(get("/")).await.status(), 200);

    idle.write_all(HALF_A_HEAD.as_bytes()).await.unwrap();
    assert_eq!(read_to_close(&mut idle).await, "");
    assert_eq!(server.handle.connections().timed_out, 3);
}

#[tokio::test]
async fn the_idle_timeout_closes_idle_connections_and_spares_working_ones() {
    let server = Running::with(patient().idle_timeout(SHORT)).await;
    let _slow = server.send("GET /hang HTTP/1.1\r\n\r\n").await;
    let _stream = server.send("GET /sse HTTP/1.1\r\n\r\n").await;
    assert_eq!(read_to_close(&mut server.idle_connection().await).await, "");

    let mut http2 = Client::connect(server.addr, Version::HTTP_2).await;
    read(http2.send(get("/big")).await).await;
    soon(http2.closed()).await.expect("GOAWAY ends it cleanly");
    until(async || server.handle.connections().open == 2).await;
    assert_eq!(server.handle.connections().timed_out, 2);
}

#[tokio::test]
async fn a_stalled_body_gets_408() {
    let server = Running::with(patient().body_timeout(SHORT)).await;
    assert!(read_to_close(&mut server.send(HALF_A_BODY).await).await.starts_with("HTTP/1.1 408"));
}

#[tokio::test]
async fn a_client_that_stops_reading_is_cut_off() {
    let server = Running::with(patient().send_timeout(SHORT)).await;
    let _http1 = server.send("GET /flood HTTP/1.1\r\n\r\n").await;

    // This one reads its socket, and withholds flow-control credit instead.
    let (mut http2, connection) = h2::client::handshake(TcpStream::connect(server.addr).await.unwrap()).await.unwrap();
    tokio::spawn(connection);
    let (response, _) = http2.send_request(Request::get("http://x/big").body(()).unwrap(), true).unwrap();
    let _unread = response.await.unwrap();

    until(async || (server.handle.connections().timed_out, server.handle.connections().open) == (2, 0)).await;
}

#[tokio::test]
async fn an_unread_http2_stream_does_not_cut_off_a_working_one() {
    let server = Running::with(patient().send_timeout(SHORT)).await;
    let (mut http2, connection) = h2::client::handshake(TcpStream::connect(server.addr).await.unwrap()).await.unwrap();
    tokio::spawn(connection);
    let mut ask = |path| http2.send_request(Request::get(format!("http://x{path}")).body(()).unwrap(), true).unwrap();
    let (working, (flood, _), (big, _)) = (ask("/hang"), ask("/flood"), ask("/big"));
    let _unread = (flood.await.unwrap(), big.await.unwrap());

    // This one stalls later, so the first would have been cut by the time that it is.
    let _http1 = server.send("GET /flood HTTP/1.1\r\n\r\n").await;
    until(async || server.handle.connections().timed_out > 0).await;
    assert_eq!(server.handle.connections().timed_out, 1);
    drop(working);
    until(async || server.handle.connections().timed_out == 2).await;
}

fn post_of(path: &str, size: usize) -> String {
    format!("POST {path} HTTP/1.1\r\ncontent-length: {size}\r\n\r\n{}", "x".repeat(size))
}

#[tokio::test]
async fn after_an_unread_body_the_connection_goes_on_or_says_that_it_will_not() {
    let server = Running::with(patient()).await;
    let mut socket = server.send(&post_of("/hello", 200_000)).await;
    assert!(!read_until(&mut socket, "hello").await.contains("connection: close"));
    ask_again(&mut socket).await;

    let held_back = "POST /hello HTTP/1.1\r\nexpect: 100-continue\r\ncontent-length: 5\r\n\r\n";
    for request in [&post_of("/hello", 300_000), held_back] {
        assert!(read_to_close(&mut server.send(request).await).await.contains("connection: close"));
    }
}

#[tokio::test]
async fn a_client_that_leaves_is_noticed_behind_a_body_that_nobody_reads() {
    let holds_the_body = async |request: axum::extract::Request| {
        let _unread = request;
        std::future::pending::<()>().await;
    };
    let server = Running::serving(lifecycle(options()), axum::Router::new().fallback(holds_the_body)).await;
    let socket = server.send(&post_of("/", 40_000)).await;
    until(async || server.handle.connections().open == 1).await;
    drop(socket);
    until(async || server.handle.connections().open == 0).await;
}

#[tokio::test]
async fn a_head_over_the_limit_gets_431() {
    let server = Running::with(patient().max_header_bytes(1000)).await;
    let head_of = |size: usize| format!("GET / HTTP/1.0\r\nx: {}\r\n\r\n", "a".repeat(size - 23));
    assert!(read_to_close(&mut server.send(&head_of(1000)).await).await.starts_with("HTTP/1.0 200"));
    assert!(read_to_close(&mut server.send(&head_of(1001)).await).await.starts_with("HTTP/1.1 431"));

    let large = request("GET", "/", &[("x", &"a".repeat(1001))]);
    assert_eq!(Client::connect(server.addr, Version::HTTP_2).await.send(large).await.status(), 431);
}

#[tokio::test]
async fn a_client_that_writes_its_whole_body_first_still_reads_the_413() {
    let server = Running::with(patient().max_body_bytes(1000)).await;
    let mut socket = server.send(&format!("POST /upload HTTP/1.1\r\ncontent-length: {}\r\n\r\n", 32 << 20)).await;
    soon(socket.write_all(&vec![0; 32 << 20])).await.unwrap();
    assert!(read_to_close(&mut socket).await.starts_with("HTTP/1.1 413"));
}

#[tokio::test]
async fn a_body_of_unknown_size_is_limited_as_it_comes() {
    let server = Running::with(patient().max_body_bytes(1000)).await;
    for version in [Version::HTTP_11, Version::HTTP_2] {
        for (chunks, status) in [(10, 200), (11, 413)] {
            let body = Body::from_stream(stream::repeat(Ok::<_, Infallible>(vec![0; 100])).take(chunks));
            let response =
                Client::connect(server.addr, version).await.send(Request::post("/upload").body(body).unwrap()).await;
            assert_eq!(response.status(), status);
        }
    }
}

#[cfg(feature = "axum")]
#[tokio::test]
async fn axum_gets_the_same_body_limit_and_connect_info() {
    use axum::extract::ConnectInfo;

    let peer = async |ConnectInfo(peer): ConnectInfo<std::net::SocketAddr>| peer.ip().to_string();
    let server = Running::serving(lifecycle(options()), app().route("/peer", axum::routing::get(peer))).await;
    assert_eq!(Client::get(server.addr, "/peer").await.body(), "127.0.0.1");
    let upload = Request::post("/upload").body(Body::from(vec![0; 3_000_000])).unwrap();
    assert_eq!(Client::once(server.addr, upload).await.body(), "3000000");
}

#[tokio::test]
async fn at_the_cap_the_longest_idle_connection_makes_room_and_then_a_stalled_one() {
    let server = Running::with(patient().max_connections(3)).await;
    let mut active = server.send("GET /sse HTTP/1.1\r\n\r\n").await;
    read_until(&mut active, "data: 1").await;
    let mut stalled = server.send(HALF_A_BODY).await;
    let mut idle = server.idle_connection().await;

    // Each newcomer stays active, so the next must push out someone else.
    let mut newcomers = Vec::new();
    for victim in [&mut idle, &mut stalled] {
        until(async || {
            let mut client = Client::connect(server.addr, Version::HTTP_11).await;
            let response = client.send(get("/sse")).await;
            (response.status() == 200).then(|| newcomers.push((client, response))).is_some()
        })
        .await;
        assert_eq!(read_to_close(victim).await, "");
    }
    assert_eq!(server.handle.connections().evicted, 2);
    assert!(active.try_read(&mut [0; 1]).is_ok_and(|read| read == 1), "the active one is still open");
}

#[tokio::test]
async fn a_silent_body_on_a_streaming_path_is_active() {
    let server = Running::with(patient().max_connections(2).streaming_paths(["/echo"])).await;
    let mut streaming = server.send(&HALF_A_BODY.replace("/upload", "/echo")).await;
    read_until(&mut streaming, "half").await;
    let mut stalled = server.send(HALF_A_BODY).await;
    until(async || Client::get(server.addr, "/").await.status() == 200).await;
    assert_eq!(read_to_close(&mut stalled).await, "");
    streaming.write_all(b" more").await.unwrap();
    read_until(&mut streaming, " more").await;
}

#[tokio::test]
async fn when_every_connection_is_active_a_newcomer_gets_503() {
    let server = Running::with(patient().max_connections(1)).await;
    let mut active = server.send("GET /sse HTTP/1.1\r\n\r\n").await;
    read_until(&mut active, "data: 1").await;
    let refusal = read_to_close(&mut server.send(HELLO).await).await;
    assert!(refusal.starts_with("HTTP/1.1 503") && refusal.contains("connection: close"), "{refusal}");
    assert_eq!((server.handle.connections().refused, server.handle.connections().evicted), (1, 0));

    drop(active);
    until(async || server.handle.connections().open == 0).await;
    assert_eq!(Client::get(server.addr, "/").await.status(), 200);
}

#[tokio::test]
async fn responses_on_both_sides_of_the_size_that_is_copied_arrive_whole() {
    let text = |length: usize| (0..length).map(|index| char::from(b'a' + (index % 26) as u8)).collect::<String>();
    let sized = axum::routing::get(async move |axum::extract::Path(length)| text(length));
    let running = Running::serving(lifecycle(options()), axum::Router::new().route("/{length}", sized)).await;
    for length in 1850..2050 {
        assert_eq!(*Client::get(running.addr, &format!("/{length}")).await.body(), text(length));
    }
}
