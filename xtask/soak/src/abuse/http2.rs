//! The ways to misuse HTTP/2.

use std::{net::SocketAddr, time::Duration};

use bytes::Bytes;
use fastrand::Rng;
use h2::{
    Reason, SendStream,
    client::{ResponseFuture, SendRequest},
};
use http::{Request, request::Builder};
use tokio::{net::TcpStream, task::JoinHandle};

use super::{MAX_BODY_BYTES, OVERSIZED_HEAD_BYTES, damage, http1, json_text};

const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

/// Dropping it drops the socket, with no goodbye.
struct Connection {
    sender: SendRequest<Bytes>,
    driver: JoinHandle<Result<(), h2::Error>>,
}

impl Connection {
    async fn open(addr: SocketAddr) -> Self {
        let socket = TcpStream::connect(addr).await.expect("it accepts");
        socket.set_nodelay(true).expect("a TCP socket");
        let (sender, connection) = h2::client::handshake(socket).await.expect("it speaks HTTP/2");
        Self { sender, driver: tokio::spawn(connection) }
    }

    fn get(&mut self, head: Builder) -> (ResponseFuture, SendStream<Bytes>) {
        self.sender.send_request(head.body(()).expect("a valid head"), true).expect("a stream")
    }

    fn post(&mut self, body: String, is_whole: bool) -> (ResponseFuture, SendStream<Bytes>) {
        let head = to("/echo").method("POST").header("content-type", "application/json");
        let (response, mut stream) =
            self.sender.send_request(head.body(()).expect("a valid head"), false).expect("a stream");
        stream.send_data(body.into(), is_whole).expect("it is open");
        (response, stream)
    }

    async fn closed(&mut self) {
        let _ = (&mut self.driver).await;
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

fn to(path: &str) -> Builder {
    Request::builder().uri(format!("http://a{path}"))
}

async fn expect_status(response: ResponseFuture, status: u16) {
    assert_eq!(response.await.unwrap_or_else(|error| panic!("no {status}: {error}")).status(), status);
}

fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32).to_be_bytes()[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

pub(super) async fn malform(addr: SocketAddr, random: &mut Rng) {
    let (data, headers, settings, window_update, end_stream, end_headers) = (0, 1, 4, 8, 1, 4);
    // In HPACK: POST, http, the path, the authority and the content type.
    let head = b"\x83\x86\x04\x05/echo\x01\x01a\x0f\x10\x10application/json";
    let sound = [
        frame(settings, 0, 0, &[0, 4, 0, 1, 0, 0]),
        frame(headers, end_headers, 1, head),
        frame(window_update, 0, 1, &[0, 0, 1, 0]),
        frame(data, end_stream, 1, b"{\"a\":1}"),
    ];
    let socket = http1::send(addr, [PREFACE, &damage(sound.concat(), random)].concat()).await;
    // Time to act on those frames.
    tokio::time::sleep(Duration::from_millis(random.u64(..5))).await;
    http1::finish(socket).await;
}

pub(super) async fn oversize(addr: SocketAddr, random: &mut Rng) {
    let mut connection = Connection::open(addr).await;
    let ((response, _stream), status) = match random.bool() {
        true => (connection.get(to("/hello").header("x-padding", "x".repeat(OVERSIZED_HEAD_BYTES))), 431),
        false => (connection.post(json_text(MAX_BODY_BYTES + 1000), true), 413),
    };
    expect_status(response, status).await;
}

/// Returns when the server has given up on it.
pub(super) async fn stall(addr: SocketAddr, random: &mut Rng) {
    let mut connection = Connection::open(addr).await;
    match random.u8(..5) {
        0 => connection.closed().await,
        4 => {
            let (_working, (response, _stream)) = (connection.get(to("/sse")), connection.post("\"x".into(), false));
            expect_status(response, 408).await;
        }
        1 => {
            let (response, _stream) = connection.post("\"x".into(), false);
            expect_status(response, 408).await;
        }
        // It opens no window for the answer.
        2 => {
            let _unread = connection.post(json_text(MAX_BODY_BYTES / 2), true);
            connection.closed().await;
        }
        _ => {
            expect_status(connection.get(to("/hello")).0, 200).await;
            connection.closed().await;
        }
    }
}

pub(super) async fn abandon(addr: SocketAddr, random: &mut Rng) {
    let mut connection = Connection::open(addr).await;
    let (response, mut stream) = match random.u8(..3) {
        0 => connection.get(to("/slow?ms=3600000").header("cache-control", "no-cache")),
        1 => connection.post("1".repeat(50_000), false),
        _ => connection.get(to("/sse")),
    };
    let _head = tokio::time::timeout(Duration::from_millis(random.u64(1..5)), &mut Box::pin(response)).await;
    if random.bool() {
        stream.send_reset(Reason::CANCEL);
        expect_status(connection.get(to("/hello")).0, 200).await;
    }
}
