//! Behind nginx, and with TLS of its own.

use std::net::SocketAddr;

use http::Version;
use layer_contract::support::{Certificate, get, json, read, spare_port, until};
use serde_json::json;
use tokio::net::{TcpSocket, TcpStream};

use crate::{upstream::Upstream, *};

#[tokio::test]
#[ignore = "needs nginx"]
async fn needs_nginx_the_clients_address_is_right_and_its_own_forwarding_headers_change_nothing() {
    let upstream = Upstream::start().await;
    let http = json!({ "trustedProxies": ["127.0.0.1/32"], "clientIpHeader": "x-real-ip", "rateLimit": { "limit": 2, "window": "1h" } });
    let gateway =
        gateway(&json!({ "http": http, "gateway": { "routes": [upstream.route("/", json!({}))] } })).ready().await;
    let (front, behind) = (SocketAddr::from(([127, 0, 0, 1], spare_port())), gateway.addr);
    let folders =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path .;")).concat();
    let config = format!(
        "daemon off; master_process off; pid nginx.pid; events {{}}
         http {{ access_log off; {folders} server {{ listen {front}; location / {{
           proxy_set_header Host $host;
           proxy_set_header X-Real-IP $remote_addr;
           proxy_pass http://{behind};
         }} }} }}"
    );
    let _nginx = Launch::outside("nginx")
        .file("nginx.conf", config)
        .args(&["-p", ".", "-c", "nginx.conf", "-e", "stderr"])
        .spawn();
    until(async || TcpStream::connect(front).await.is_ok()).await;

    let from = async |client: &str, server, path, headers: &[(&str, &str)]| {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(format!("{client}:0").parse().unwrap()).unwrap();
        let mut client = Client::over(socket.connect(server).await.unwrap(), Version::HTTP_11).await;
        read(client.send(request("GET", path, headers)).await).await
    };
    let names =
        ["x-real-ip", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-forwarded-port", "true-client-ip"];
    let forged = [&names.map(|name| (name, "203.0.113.9"))[..], &[("forwarded", "for=203.0.113.9")]].concat();
    for (client, server) in [("127.0.0.2", front), ("127.0.0.3", front), ("127.0.0.4", behind)] {
        for headers in [&[][..], &forged] {
            let mut seen = json(&from(client, server, "/", headers).await)["headers"].take();
            seen.as_object_mut().unwrap().retain(|name, _| !["host", "x-request-id"].contains(&&**name));
            assert_eq!(
                seen,
                json!({ "x-forwarded-for": client, "x-forwarded-host": "localhost", "x-forwarded-proto": "http" })
            );
        }
        assert_eq!(from(client, server, "/", &forged).await.status(), 429);
    }
    assert_eq!(from("127.0.0.5", front, "/metrics", &[]).await.status(), 404);
    gateway.prints("\"clientIp\":\"127.0.0.3\"").await;
    assert!(!gateway.stdout().contains("203.0.113.9"));
}

#[tokio::test]
async fn a_proxy_that_sets_x_forwarded_for_is_believed_about_the_protocol_too() {
    let upstream = Upstream::start().await;
    let http = json!({ "trustedProxies": ["127.0.0.1"], "clientIpHeader": "x-forwarded-for" });
    let gateway =
        gateway(&json!({ "http": http, "gateway": { "routes": [upstream.route("/", json!({}))] } })).ready().await;
    let sent =
        [("x-forwarded-for", "10.9.9.9, 192.0.2.1"), ("x-forwarded-proto", "https"), ("x-forwarded-host", "evil")];
    let seen = &json(&ask(&gateway, "/", &sent).await)["headers"];
    assert_eq!(sent.map(|(name, _)| &seen[name]), ["192.0.2.1", "https", "localhost"]);
}

#[tokio::test]
async fn it_serves_tls_and_says_so_upstream() {
    let (upstream, certificate) = (Upstream::start().await, Certificate::generate());
    let tls = json!({ "cert": certificate.cert, "key": certificate.key });
    let config = json!({ "tls": tls, "gateway": { "routes": [upstream.route("/", json!({}))] } });
    let running = gateway(&config).listening().await;
    for version in [Version::HTTP_11, Version::HTTP_2] {
        let response = read(certificate.client(running.addr, version).await.send(get("/")).await).await;
        assert_eq!(json(&response)["headers"]["x-forwarded-proto"], "https");
    }
    assert!(running.stdout().contains("https://127.0.0.1"));
    assert!(gateway(&config).args(&["--probe", "ready"]).spawn().ended().await.stderr.contains("adminPort"));
}
