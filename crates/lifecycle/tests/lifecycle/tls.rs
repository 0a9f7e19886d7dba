use std::fs;

use http::Version;
use layer_contract::support::{Certificate, get, read, soon, until};
use lifecycle::{Lifecycle, LifecycleOptions, ServerOptions, TlsOptions};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::harness::*;

fn secure(certificate: &Certificate, server: ServerOptions) -> LifecycleOptions {
    options().server(server).tls(TlsOptions::default().cert(&certificate.cert).key(&certificate.key))
}

#[tokio::test]
async fn both_versions_are_served_and_drained_and_plain_http_is_not() {
    let certificate = Certificate::generate();
    let server = Running::start(lifecycle(secure(&certificate, patient()))).await;
    let mut clients = Vec::new();
    for version in [Version::HTTP_11, Version::HTTP_2] {
        let mut client = certificate.client(server.addr, version).await;
        assert_eq!(read(client.send(get("/big")).await).await.body().len(), 1 << 20);
        clients.push(client);
    }
    let (mut plain, mut answer) = (TcpStream::connect(server.addr).await.unwrap(), Vec::new());
    plain.write_all(HELLO.as_bytes()).await.unwrap();
    let _ = soon(plain.read_to_end(&mut answer)).await;
    assert!(!answer.starts_with(b"HTTP"));

    let _silent = TcpStream::connect(server.addr).await.unwrap();
    server.handle.stop();
    assert_eq!(soon(server.exit).await.unwrap().code(), 0);
}

#[tokio::test]
async fn a_stalled_handshake_and_a_stalled_reader_time_out() {
    let certificate = Certificate::generate();
    let server = Running::start(lifecycle(secure(&certificate, patient().header_timeout(SHORT)))).await;
    let mut half = TcpStream::connect(server.addr).await.unwrap();
    half.write_all(&[0x16, 3, 1]).await.unwrap();
    until(async || server.handle.connections().timed_out == 1).await;

    let server = Running::start(lifecycle(secure(&certificate, patient().send_timeout(SHORT)))).await;
    let mut stalled = certificate.connect(server.addr, Version::HTTP_11).await.unwrap();
    stalled.write_all(b"GET /flood HTTP/1.1\r\nhost: x\r\n\r\n").await.unwrap();
    until(async || server.handle.connections().timed_out == 1).await;
}

#[tokio::test]
async fn a_renewed_certificate_is_served_with_no_restart() {
    let (old, new) = (Certificate::generate(), Certificate::generate());
    let server = Running::start(lifecycle(secure(&old, patient()))).await;
    assert!(new.connect(server.addr, Version::HTTP_11).await.is_err());
    fs::copy(&new.cert, &old.cert).unwrap();
    fs::copy(&new.key, &old.key).unwrap();
    until(async || new.connect(server.addr, Version::HTTP_11).await.is_ok()).await;
}

#[test]
fn files_that_are_no_pair_are_an_error() {
    let (own, other) = (Certificate::generate(), Certificate::generate());
    for (cert, key, words) in [
        (&own.cert, &other.key, "not a usable pair"),
        (&own.key, &own.key, "no PEM certificate"),
        (&own.cert, &own.cert, "no unencrypted PEM key"),
        (&own.cert, &"missing.pem".into(), "cannot read the file that `tls.key` names"),
    ] {
        let error = Lifecycle::new(options().tls(TlsOptions::default().cert(cert).key(key))).unwrap_err();
        assert!(error.setting() == "tls" && error.problem().contains(words), "{error}");
    }
}
