use std::time::Duration;

use axum::{Router, extract::Request, routing::get};
use layer_contract::{
    hosts::exercise,
    support::{Client, Logs, soon},
};
use lifecycle::{Exit, Lifecycle, LifecycleOptions, Peer, ServerOptions};
use tokio::{net::TcpStream, sync::oneshot};

use crate::harness::*;

#[tokio::test]
async fn it_serves_both_protocols_and_upgrades_on_a_port_that_it_logs() {
    let logs = Logs::capture();
    let server = Running::start(lifecycle(options())).await;
    soon(exercise(server.addr)).await;
    assert_eq!(logs.at("INFO")[0]["url"], format!("http://{}", server.addr));
}

#[test]
fn the_defaults_are_as_documented() {
    let (production, development) = (LifecycleOptions::default(), LifecycleOptions::development());
    assert_eq!((production.port, &production.host, development.host.as_deref()), (8080, &None, Some("127.0.0.1")));
    let LifecycleOptions { startup_delay, shutdown_delay, drain_timeout, shutdown_timeout, server, .. } = production;
    let seconds = [startup_delay, shutdown_delay, development.shutdown_delay, drain_timeout, shutdown_timeout];
    assert_eq!(seconds.map(|time| time.as_secs()), [0, 5, 0, 20, 60]);
    let timeouts = [server.header_timeout, server.idle_timeout, server.body_timeout, server.send_timeout];
    assert_eq!(timeouts.map(|time| time.as_secs()), [10, 90, 30, 60]);
    assert_eq!((server.max_body_bytes, server.max_header_bytes), (16 << 20, 64 << 10));
}

#[tokio::test]
async fn handlers_get_the_peer_on_any_host_setting() {
    let mut everywhere = options();
    everywhere.host = None;
    for options in [everywhere, options().host("localhost")] {
        let peer = async |request: Request| Peer::of(request.extensions()).unwrap().addr().unwrap().to_string();
        let server = Running::serving(lifecycle(options), Router::new().route("/", get(peer))).await;
        let mut socket = TcpStream::connect(("127.0.0.1", server.addr.port())).await.unwrap();
        tokio::io::AsyncWriteExt::write_all(&mut socket, b"GET / HTTP/1.0\r\n\r\n").await.unwrap();
        let local = socket.local_addr().unwrap();
        assert!(read_to_close(&mut socket).await.ends_with(&format!("\r\n{local}")));
    }
}

#[tokio::test]
async fn it_serves_a_listener_that_is_handed_in_and_leaves_it_usable() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let addr = listener.local_addr().unwrap();
    for _successor in 0..2 {
        let server = Running::start(lifecycle(options()).listener(listener.try_clone().unwrap())).await;
        assert_eq!(Client::get(addr, "/").await.body(), "hello");
        assert_eq!(server.stop().await, Exit::CLEAN);
    }
}

#[cfg(unix)]
#[tokio::test]
async fn it_serves_a_unix_socket_in_place_of_a_dead_one_and_removes_it() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("app.sock");
    drop(std::os::unix::net::UnixListener::bind(&path).unwrap());
    let at_path = || lifecycle(options().host(format!("unix:{}", path.display())));
    let first = at_path();
    let handle = first.handle();
    let exit = tokio::spawn(first.serve(app()));
    assert_eq!(handle.addr().await, None);
    assert_eq!(at_path().serve(app()).await.code(), 1, "a live socket is not replaced");

    let mut socket = tokio::net::UnixStream::connect(&path).await.unwrap();
    tokio::io::AsyncWriteExt::write_all(&mut socket, HELLO.as_bytes()).await.unwrap();
    read_until(&mut socket, "hello").await;
    handle.stop();
    assert_eq!((soon(exit).await.unwrap(), path.exists()), (Exit::CLEAN, false));
}

#[tokio::test]
async fn a_port_in_use_is_one_readable_failure() {
    let first = Running::start(lifecycle(options())).await;
    let second = lifecycle(options().port(first.addr.port()));
    let handle = second.handle();
    let exit = second.serve(app()).await;
    assert_eq!((exit.code(), handle.addr().await), (1, None));
    let message = exit.to_string();
    assert!(message.starts_with(&format!("cannot listen on port {} of 127.0.0.1: ", first.addr.port())), "{message}");
    assert!(message.ends_with("set another `port`"), "{message}");
}

#[tokio::test]
async fn the_admin_listener_closes_last() {
    let (hook_started, in_hook) = oneshot::channel();
    let (end_hook, hook_ended) = oneshot::channel::<()>();
    let with_admin =
        lifecycle(options().admin_port(0)).admin(Router::new().fallback(async || "admin")).on_stop("slow", async {
            hook_started.send(()).unwrap();
            Ok(hook_ended.await?)
        });
    let server = Running::start(with_admin).await;
    let admin = server.handle.admin_addr().await.unwrap();
    server.handle.stop();
    soon(in_hook).await.unwrap();
    assert!(TcpStream::connect(server.addr).await.is_err());
    assert_eq!(Client::get(admin, "/").await.body(), "admin");

    end_hook.send(()).unwrap();
    assert_eq!(server.stop().await, Exit::CLEAN);
    assert!(TcpStream::connect(admin).await.is_err());
    assert_eq!(lifecycle(options().admin_port(0)).serve(app()).await.code(), 2);
}

#[test]
fn bad_settings_are_named() {
    let server = |server: ServerOptions| LifecycleOptions::default().server(server);
    for (options, setting) in [
        (LifecycleOptions::default().admin_port(8080), "adminPort"),
        (LifecycleOptions::default().host("0.0.0.0:80"), "host"),
        (server(patient().idle_timeout(Duration::ZERO)), "server.idleTimeout"),
        (server(patient().max_connections(0)), "server.maxConnections"),
        (server(patient().max_header_bytes(1 << 40)), "server.maxHeaderBytes"),
        (server(patient().streaming_paths(["upload"])), "server.streamingPaths"),
    ] {
        assert_eq!(Lifecycle::new(options).unwrap_err().setting(), setting);
    }
}

#[cfg(feature = "serde")]
#[test]
fn options_are_one_serde_struct() {
    layer_contract::options_are_one_serde_struct::<LifecycleOptions>(&[
        "port",
        "host",
        "adminPort",
        "startupDelay",
        "shutdownDelay",
        "drainTimeout",
        "shutdownTimeout",
        "exitOnFalseStart",
        "exitOnUnhandledRejection",
        "server",
        "tls",
    ]);
    layer_contract::options_are_one_serde_struct::<ServerOptions>(&[
        "headerTimeout",
        "idleTimeout",
        "bodyTimeout",
        "sendTimeout",
        "requestTimeout",
        "maxBodyBytes",
        "maxHeaderBytes",
        "streamingPaths",
        "maxInFlight",
        "maxConnections",
    ]);
}
