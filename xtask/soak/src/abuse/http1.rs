//! The ways to misuse HTTP/1.1.

use std::{net::SocketAddr, time::Duration};

use fastrand::Rng;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpSocket, TcpStream},
};

use super::{MAX_BODY_BYTES, OVERSIZED_HEAD_BYTES, damage, json_text};

const UPGRADE: &str = "GET /ws HTTP/1.1\r\nhost: a\r\nconnection: upgrade\r\nupgrade: websocket\r\n\
    sec-websocket-version: 13\r\nsec-websocket-key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n";

fn get(path: &str, header: &str) -> String {
    format!("GET {path} HTTP/1.1\r\nhost: a\r\n{header}\r\n\r\n")
}

fn post(framing: &str, body: &str) -> String {
    format!("POST /echo HTTP/1.1\r\nhost: a\r\ncontent-type: application/json\r\n{framing}\r\n\r\n{body}")
}

fn post_of(declared: usize, body: &str) -> String {
    post(&format!("content-length: {declared}"), body)
}

fn chunked(body: &str) -> String {
    post("transfer-encoding: chunked", &format!("{:x}\r\n{body}\r\n0\r\n\r\n", body.len()))
}

pub(super) async fn send(addr: SocketAddr, bytes: impl AsRef<[u8]>) -> TcpStream {
    let mut socket = TcpStream::connect(addr).await.expect("it accepts");
    // The server may have heard enough before the end.
    let _ = socket.write_all(bytes.as_ref()).await;
    socket
}

/// Sends no more, and reads until the server closes.
pub(super) async fn finish(mut socket: TcpStream) {
    let _ = (socket.shutdown().await, socket.read_to_end(&mut Vec::new()).await);
}

async fn expect_status(socket: &mut TcpStream, status: u16) {
    let mut start = [0; "HTTP/1.1 200".len()];
    socket.read_exact(&mut start).await.unwrap_or_else(|error| panic!("no {status}: {error}"));
    assert_eq!(String::from_utf8_lossy(&start), format!("HTTP/1.1 {status}"));
}

pub(super) async fn malform(addr: SocketAddr, random: &mut Rng) {
    let sound = match random.u8(..7) {
        5 => return expect_status(&mut send(addr, get("/hello", "no colon")).await, 400).await,
        6 => {
            return expect_status(&mut send(addr, post("content-length: 1\r\ncontent-length: 2", "1")).await, 400)
                .await;
        }
        0 => get("/users/7?a=b", "if-none-match: W/\"a\", \"b\"\r\naccept: text/html;q=0.5, */*"),
        1 => get("/hello", "origin: https://example.com\r\nx-request-id: abc\r\nx-forwarded-for: 192.0.2.1"),
        2 => post_of(7, "{\"a\":1}"),
        3 => chunked("{\"a\":1}"),
        _ => UPGRADE.into(),
    };
    let socket = send(addr, damage(sound.into_bytes(), random)).await;
    // A damaged length or line end leaves the server waiting for more.
    let _ = tokio::time::timeout(Duration::from_millis(20), socket.readable()).await;
    finish(socket).await;
}

pub(super) async fn oversize(addr: SocketAddr, random: &mut Rng) {
    let (request, status) = match random.u8(..3) {
        0 => (get("/hello", &format!("x-padding: {}", "x".repeat(OVERSIZED_HEAD_BYTES))), 431),
        1 => (post_of(1 << 40, "\"x"), 413),
        _ => (chunked(&json_text(MAX_BODY_BYTES + 1000)), 413),
    };
    expect_status(&mut send(addr, request).await, status).await;
}

/// Returns when the server has given up on it.
pub(super) async fn stall(addr: SocketAddr, random: &mut Rng) {
    let closed = |mut socket: TcpStream| async move { drop(socket.read_to_end(&mut Vec::new()).await) };
    match random.u8(..5) {
        0 => closed(send(addr, "").await).await,
        1 => closed(send(addr, "GET /hello HTTP/1.1\r\nho").await).await,
        2 => closed(send(addr, get("/hello", "accept: */*")).await).await,
        3 => expect_status(&mut send(addr, post_of(1000, "\"x")).await, 408).await,
        _ => never_read(addr).await,
    }
}

async fn never_read(addr: SocketAddr) {
    let socket = TcpSocket::new_v4().and_then(|socket| socket.set_recv_buffer_size(4096).map(|()| socket));
    let mut socket = socket.expect("a socket").connect(addr).await.expect("it accepts");
    socket.write_all(post_of(MAX_BODY_BYTES, &json_text(MAX_BODY_BYTES)).as_bytes()).await.expect("it reads");
    // The close cannot arrive behind the unread response, but a write then brings a reset.
    while socket.write_all(b"\r\n").await.is_ok() {
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

pub(super) async fn abandon(addr: SocketAddr, random: &mut Rng) {
    let (request, status) = match random.u8(..4) {
        0 => (get("/slow?ms=3600000", "cache-control: no-cache"), None),
        1 => (post_of(100_000, &"1".repeat(50_000)), None),
        2 => (get("/sse", "accept: text/event-stream"), Some(200)),
        _ => (UPGRADE.into(), Some(101)),
    };
    let mut socket = send(addr, request).await;
    match status {
        Some(status) => expect_status(&mut socket, status).await,
        None => tokio::time::sleep(Duration::from_millis(random.u64(..5))).await,
    }
    if random.bool() {
        socket.set_zero_linger().expect("a reset in place of a close");
    }
}
