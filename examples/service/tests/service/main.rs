//! The real process, with real sockets and real signals.
#![cfg(unix)]

mod browser;
mod command_line;
mod config;
mod logs;
mod metrics;
mod pressure;
mod routes;
mod signals;

use layer_contract::support::{Launch, Process};
use tokio::{io::AsyncWriteExt, net::TcpStream};

const PROGRAM: &str = env!("CARGO_BIN_EXE_service");

/// Longer than any test waits, so a test that ends did not wait for it.
const FOREVER: &str = "1h";

fn service() -> Launch {
    Launch::new(PROGRAM)
}

/// Opens a connection and writes `bytes`.
async fn send(service: &Process, bytes: &str) -> TcpStream {
    let mut socket = TcpStream::connect(service.addr).await.unwrap();
    socket.write_all(bytes.as_bytes()).await.unwrap();
    socket
}
