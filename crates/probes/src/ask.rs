//! The prober's side, for images that have no curl.

use std::{
    io::{self, Read, Write},
    net::{TcpStream, ToSocketAddrs},
    time::Duration,
};

use layer_core::task::TaskResult;

/// Long enough for `/health` to wait out a check with the default timeout.
const PATIENCE: Duration = Duration::from_secs(10);

/// Calls the probe at `path` of a server on this machine. `host` is the one that the server listens on: a name or an
/// address, `unix:` and a path, or None for all interfaces. The error says what the probe answered, or why it did not.
pub fn ask(host: Option<&str>, port: u16, path: &str) -> TaskResult {
    let request = format!("GET {path} HTTP/1.0\r\nhost: localhost\r\naccept: text/plain\r\n\r\n");
    let reply = call(host, port, &request).map_err(|error| format!("no answer from {path} on port {port}: {error}"))?;
    match (reply.split(' ').nth(1), reply.split_once("\r\n\r\n")) {
        (Some("200"), _) => Ok(()),
        (Some(status), Some((_, word))) => {
            Err(format!("{path} answered {} {}", status.escape_debug(), word.escape_debug()).into())
        }
        _ => Err(format!("the answer from {path} on port {port} is not HTTP").into()),
    }
}

fn call(host: Option<&str>, port: u16, request: &str) -> io::Result<String> {
    #[cfg(unix)]
    if let Some(path) = host.and_then(layer_core::settings::socket_path) {
        let socket = std::os::unix::net::UnixStream::connect(path)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        return exchange(socket, request);
    }
    let host = match host.map(|host| host.trim_matches(['[', ']'])) {
        None | Some("0.0.0.0" | "::") => "127.0.0.1",
        Some(host) => host,
    };
    let addr =
        (host, port).to_socket_addrs()?.min_by_key(|addr| addr.is_ipv6()).ok_or(io::ErrorKind::AddrNotAvailable)?;
    let socket = TcpStream::connect_timeout(&addr, PATIENCE)?;
    socket.set_read_timeout(Some(PATIENCE))?;
    exchange(socket, request)
}

fn exchange(mut socket: impl Read + Write, request: &str) -> io::Result<String> {
    const MAX_REPLY_BYTES: u64 = 8 * 1024;
    socket.write_all(request.as_bytes())?;
    io::read_to_string(socket.take(MAX_REPLY_BYTES))
}
