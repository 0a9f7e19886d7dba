//! Real clients, through the layer, to real upstreams.

use std::{
    convert::Infallible,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use axum::Router;
use futures_util::{StreamExt, future::join_all, stream};
use http::{Request, Response, Version};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use layer_contract::{
    App, hosts,
    support::{
        Body, Certificate, Client, GrpcCode, HttpService, Logs, call, get, json, read, request, soon, spare_port, until,
    },
};
use layer_core::{ClientAddr, Final, Identity, Peer, Relayed, RequestContext, RequestId};
use prefix_proxy::{PoolOptions, ProxyLayer, ProxyOptions, ProxyService, RouteOptions};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    time::sleep,
};
use tower::{Layer, service_fn};

layer_contract::suite!(layer([to("/proxied", &[nobody()])]));

const SHORT: Duration = Duration::from_millis(100);
const HOUR: Duration = Duration::from_secs(3600);
const OK: &str = "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok";

fn nobody() -> SocketAddr {
    ([127, 0, 0, 1], spare_port()).into()
}

fn to(prefix: &str, upstreams: &[SocketAddr]) -> RouteOptions {
    RouteOptions::new(prefix, upstreams.iter().map(|addr| format!("http://{addr}")))
}

fn layer(routes: impl IntoIterator<Item = RouteOptions>) -> ProxyLayer {
    ProxyLayer::new(ProxyOptions::default().routes(routes)).unwrap()
}

fn proxy(routes: impl IntoIterator<Item = RouteOptions>) -> ProxyService<App> {
    layer(routes).layer(App::default())
}

fn pooled(route: RouteOptions, pool: PoolOptions) -> ProxyService<App> {
    ProxyLayer::new(ProxyOptions::default().routes([route]).pool(pool)).unwrap().layer(App::default())
}

fn with_body(method: &str, body: impl Into<Body>) -> Request<Body> {
    request(method, "/", &[]).map(|_| body.into())
}

/// An upstream that describes the request.
async fn mirror() -> SocketAddr {
    hosts::serve(service_fn(async |request: Request<Incoming>| {
        let (head, body) = request.into_parts();
        let lines = |name| head.headers.get_all(name).iter().map(|line| line.to_str().unwrap()).collect::<Vec<_>>().join("|");
        let headers: Value = head.headers.keys().map(|name| (name.as_str(), lines(name))).collect();
        let body = String::from_utf8(body.collect().await?.to_bytes().into()).unwrap();
        let seen = json!({ "uri": head.uri.to_string(), "version": format!("{:?}", head.version), "headers": headers, "body": body });
        hyper::Result::Ok(Response::new(Body::from(seen.to_string())))
    }))
    .await
}

/// An upstream that answers each request head of a connection with the next of `replies`. None hangs up; after the last, it is silent.
struct Scripted {
    addr: SocketAddr,
    connections: Arc<AtomicUsize>,
    open: Arc<AtomicUsize>,
    requests: Arc<AtomicUsize>,
}

impl Scripted {
    async fn start(replies: &[Option<&str>]) -> Self {
        Self::at(([127, 0, 0, 1], 0).into(), replies).await
    }

    async fn at(addr: SocketAddr, replies: &[Option<&str>]) -> Self {
        let listener = TcpListener::bind(addr).await.unwrap();
        let addr = listener.local_addr().unwrap();
        let replies: Vec<_> =
            replies.iter().map(|reply| reply.map(|text| text.replace("SELF", &addr.to_string()))).collect();
        let counts: [Arc<AtomicUsize>; 3] = Default::default();
        let [connections, open, requests] = counts.clone();
        tokio::spawn(async move {
            while let Ok((mut socket, _)) = listener.accept().await {
                let ([connections, open, requests], mut replies) = (counts.clone(), replies.clone().into_iter());
                let _ = (connections.fetch_add(1, SeqCst), open.fetch_add(1, SeqCst));
                tokio::spawn(async move {
                    while read_head(&mut socket).await.is_some() {
                        requests.fetch_add(1, SeqCst);
                        match replies.next() {
                            Some(Some(reply)) => drop(socket.write_all(reply.as_bytes()).await),
                            Some(None) => break,
                            None => {}
                        }
                    }
                    open.fetch_sub(1, SeqCst);
                });
            }
        });
        Self { addr, connections, open, requests }
    }

    fn requests(&self) -> usize {
        self.requests.load(SeqCst)
    }
}

async fn read_head(socket: &mut TcpStream) -> Option<()> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(socket.read_u8().await.ok()?);
    }
    Some(())
}

#[tokio::test]
async fn the_longest_prefix_takes_whole_segments_and_keeps_the_bytes() {
    let upstream = mirror().await;
    let proxy = proxy([
        RouteOptions::new("/svc", [format!("http://{upstream}/api")]),
        RouteOptions::new("/svc/kept/", [format!("http://{upstream}/v2/")]).strip_prefix(false),
        to("/bare", &[upstream]).strip_prefix(true),
        to("/same", &[upstream]),
    ]);
    for (sent, expected) in [
        ("/svc?q=1", "/api?q=1"),
        ("/svc/", "/api/"),
        ("/svc/a%2Fb?x=%2e%2e/..", "/api/a%2Fb?x=%2e%2e/.."),
        ("/svc/.well-known/A;b//..c", "/api/.well-known/A;b//..c"),
        ("/svc/keptx", "/api/keptx"),
        ("/svc/kept/1", "/v2/svc/kept/1"),
        ("/bare?q", "/?q"),
        ("/bare/1", "/1"),
        ("http://elsewhere/same/1?", "/same/1?"),
    ] {
        assert_eq!(json(&call(proxy.clone(), get(sent)).await)["uri"], expected, "{sent}");
    }
    assert_eq!(call(proxy.clone(), get("/svcx")).await.body(), "hello");
    for path in [
        "/svc/../x",
        "/svc/.",
        "/svc/%2e%2E/x",
        "/svc/a%2F..%2Fb",
        "/svc/..;/x",
        "/svc/..%5Cx",
        "/x/../svc",
        "/svc/%6Bept",
        "/svc//kept",
        "/svc/KEPT",
        "/svc/kept;a",
    ] {
        assert_eq!(call(proxy.clone(), get(path)).await.status(), 400, "{path}");
    }
}

#[tokio::test]
async fn the_hops_headers_go_and_ours_replace_the_clients() {
    let upstream = mirror().await;
    let options = ProxyOptions::default()
        .routes([to("/svc", &[upstream]).strip_prefix(true)])
        .trusted_headers(["x-forwarded-proto"]);
    let proxy = ProxyLayer::new(options).unwrap().layer(App::default());
    let forged = [
        "x-forwarded-for",
        "x-forwarded-host",
        "x-forwarded-proto",
        "x-forwarded-prefix",
        "x_forwarded_for",
        "forwarded",
        "x-real-ip",
        "x-original-url",
    ];
    let hop = ["keep-alive", "proxy-authorization", "x-hop", "expect", "http2-settings"];
    for (reported, client, proto) in [(None, "10.0.0.1", "http"), (Some([203, 0, 113, 9]), "203.0.113.9", "forged")] {
        let mut headers = vec![
            ("host", "shop.example"),
            ("x-request-id", "7"),
            ("x-identity", "ann"),
            ("traceparent", "00-ab"),
            ("te", "gzip, trailers"),
        ];
        headers.extend([
            ("connection", "x-hop, upgrade, http2-settings, x-request-id, x-identity, host"),
            ("upgrade", "h2c"),
        ]);
        headers.extend(forged.into_iter().chain(hop).map(|name| (name, "forged")));
        let (mut sent, context) =
            (request("GET", "/svc/a", &headers), RequestContext::new(Peer::Tcp("10.0.0.1:1".parse().unwrap()), false));
        reported.inspect(|ip| context.set_client_addr(ClientAddr((*ip).into())));
        let extensions = sent.extensions_mut();
        let _ = (
            extensions.insert(context.clone()),
            extensions.insert(RequestId::new("7").unwrap()),
            extensions.insert(Identity::new("ann").unwrap()),
        );
        assert_eq!(
            json(&call(proxy.clone(), sent).await)["headers"],
            json!({
                "host": upstream.to_string(), "x-forwarded-for": client, "x-forwarded-host": "shop.example", "x-forwarded-proto": proto,
                "x-forwarded-prefix": "/svc", "x-request-id": "7", "x-identity": "ann", "traceparent": "00-ab", "te": "trailers",
            })
        );
        assert_eq!(
            (context.route().unwrap().as_str(), context.upstream()),
            ("/svc", Some(&*format!("http://{upstream}")))
        );
    }
}

#[tokio::test]
async fn an_upstreams_answer_is_final_but_for_its_hop_and_its_own_address() {
    let reply = "HTTP/1.0 503 Busy\r\nconnection: x-hop\r\nx-hop: 1\r\nkeep-alive: 5\r\nset-cookie: a\r\nset-cookie: b\r\nlocation: http://SELF/api/next?a\r\n\r\nlater";
    let upstream = Scripted::start(&[Some(&reply.replace("\r\n\r\n", "\r\ncontent-length: 5\r\n\r\n"))]).await;
    let response =
        call(proxy([RouteOptions::new("/svc", [format!("http://{}/api", upstream.addr)])]), get("/svc")).await;
    assert_eq!((response.status().as_u16(), response.version(), &**response.body()), (503, Version::HTTP_11, "later"));
    let mut headers: Vec<_> =
        response.headers().iter().map(|(name, value)| format!("{name}: {}", value.to_str().unwrap())).collect();
    headers.sort();
    assert_eq!(headers, ["content-length: 5", "location: /svc/next?a", "set-cookie: a", "set-cookie: b"]);
    assert!(response.extensions().get::<Final>().is_some() && response.extensions().get::<Relayed>().is_some());
}

#[tokio::test]
async fn uploads_events_trailers_and_websockets_stream_by_either_version() {
    let upstream = hosts::serve(App::default()).await;
    for http2 in [false, true] {
        soon(hosts::exercise(hosts::serve(proxy([to("/", &[upstream]).http2(http2)])).await)).await;
    }
}

#[tokio::test]
async fn the_upstreams_version_is_independent_of_the_clients() {
    let upstream = mirror().await;
    let front =
        hosts::serve(proxy([to("/one", &[upstream]).preserve_host(true), to("/two", &[upstream]).http2(true)])).await;
    let mut client = Client::connect(front, Version::HTTP_2).await;
    let seen = json(&read(client.send(request("GET", "/one", &[("cookie", "a=1"), ("cookie", "b=2")])).await).await);
    assert_eq!(
        [&seen["version"], &seen["headers"]["cookie"], &seen["headers"]["host"]],
        ["HTTP/1.1", "a=1; b=2", "localhost"]
    );
    let seen = json(&Client::get(front, "/two").await);
    assert_eq!([&seen["version"], &seen["uri"]], ["HTTP/2.0", &format!("http://{upstream}/two")]);

    let unsized_get = get("/one").map(|_| Body::from_stream(stream::iter([Ok::<_, Infallible>("query")])));
    assert_eq!(json(&read(client.send(unsized_get).await).await)["body"], "query");
}

#[tokio::test]
async fn grpc_needs_no_setting() {
    let (reporter, health) = tonic_health::server::health_reporter();
    let upstream = hosts::serve(tonic::service::Routes::new(health)).await;
    soon(hosts::exercise_grpc(hosts::serve(proxy([to("/grpc.health.v1.Health", &[upstream])])).await, reporter)).await;
    layer_contract::refuses_grpc_with(layer([to("/", &[nobody()])]), get("/"), GrpcCode::Unavailable).await;
    layer_contract::early_reply_frees_the_permit(layer([to("/", &[nobody()])]), get("/")).await;
}

#[tokio::test]
async fn more_streams_than_one_http2_connection_carries_all_start() {
    let mut proxy = proxy([to("/", &[hosts::serve(App::default()).await]).http2(true)]);
    let mut pending = Vec::new();
    for _ in 0..450 {
        pending.push(proxy.start(get("/sse")).await);
    }
    assert!(soon(join_all(pending)).await.iter().all(|response| response.as_ref().unwrap().status() == 200));
}

/// An HTTP/2 upstream that echoes bodies. It refuses every third stream unread, and never answers `/hang`.
async fn refusing_upstream(most_streams: u32) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (addr, count) = (listener.local_addr().unwrap(), Arc::new(AtomicUsize::new(0)));
    let serve = move |socket, count: Arc<AtomicUsize>| async move {
        let mut connection = h2::server::Builder::new().max_concurrent_streams(most_streams).handshake(socket).await?;
        while let Some((mut request, mut respond)) = connection.accept().await.transpose()? {
            let is_refused = request.uri().path() != "/hang" && count.fetch_add(1, SeqCst) % 3 == 2;
            tokio::spawn(async move {
                let data = request.body_mut().data().await.transpose()?.unwrap_or_default();
                if is_refused {
                    respond.send_reset(h2::Reason::REFUSED_STREAM);
                    return Ok(());
                }
                let mut body = respond.send_response(Response::new(()), false)?;
                if request.uri().path() == "/hang" { std::future::pending().await } else { body.send_data(data, true) }
            });
        }
        Ok::<_, h2::Error>(())
    };
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            tokio::spawn(serve(socket, count.clone()));
        }
    });
    addr
}

#[tokio::test]
async fn a_post_that_http2_has_not_looked_at_goes_again_and_an_upstreams_stream_limit_is_kept() {
    let mut proxy = proxy([to("/", &[refusing_upstream(3).await]).http2(true)]);
    for number in 0..12 {
        assert_eq!(*call(proxy.clone(), with_body("POST", number.to_string())).await.body(), number.to_string());
    }
    let mut streams = Vec::new();
    for _ in 0..10 {
        streams.push(soon(proxy.respond(get("/hang"))).await);
    }
    assert!(streams.iter().all(|stream| stream.status() == 200));
}

#[tokio::test]
async fn neither_a_clients_choice_of_protocol_nor_a_full_pool_counts_against_an_upstream() {
    let (logs, upstream) = (Logs::capture(), Scripted::start(&[Some(OK); 2]).await);
    let grpc = request("POST", "/", &[("content-type", "application/grpc")]);
    assert_eq!(call(proxy([to("/", &[upstream.addr])]), grpc).await.headers()["grpc-status"], "14");
    let proxy =
        pooled(to("/", &[upstream.addr]), PoolOptions::default().max_connections(1).post_idle_timeout(Duration::ZERO));
    for method in ["GET", "POST"] {
        assert_eq!(call(proxy.clone(), request(method, "/", &[])).await.status(), 200);
    }
    assert_eq!(logs.at("WARN").len(), 0);
}

#[tokio::test]
async fn connections_are_pooled_bounded_and_closed_when_idle_or_abandoned() {
    let upstream = Scripted::start(&[Some(OK); 20]).await;
    let mut proxy = pooled(
        to("/", &[upstream.addr]),
        PoolOptions::default().max_connections(1).idle_timeout(SHORT * 10).post_idle_timeout(HOUR),
    );
    for method in ["GET", "POST"].repeat(10) {
        assert_eq!(call(proxy.clone(), request(method, "/", &[])).await.body(), "ok");
    }
    assert_eq!(upstream.connections.load(SeqCst), 1);

    let unanswered = tokio::spawn(proxy.start(get("/")).await);
    until(async || upstream.requests() == 21).await;
    assert_eq!(call(proxy.clone(), get("/")).await.status(), 503);
    unanswered.abort();
    until(async || upstream.open.load(SeqCst) == 0).await;
    until(async || call(proxy.clone(), get("/")).await.status() == 200).await;
    until(async || upstream.open.load(SeqCst) == 0).await;
}

#[tokio::test]
async fn upstreams_take_turns_and_a_failing_one_is_left_out_for_a_while() {
    let logs = Logs::capture();
    let (first, down, third) = (
        Scripted::start(&[Some(OK); 99]).await,
        Scripted::start(&[None]).await,
        Scripted::start(&[Some(OK); 99]).await,
    );
    let proxy = pooled(to("/", &[first.addr, down.addr, third.addr]), PoolOptions::default().fail_timeout(HOUR));
    for _ in 0..20 {
        assert_eq!(call(proxy.clone(), get("/")).await.status(), 200);
    }
    assert_eq!([first.requests(), down.requests(), third.requests()], [10, 1, 10]);
    assert_eq!(logs.only("WARN")["upstream"], format!("http://{}", down.addr));

    let late = nobody();
    let proxy = pooled(to("/", &[late, mirror().await]), PoolOptions::default().fail_timeout(SHORT));
    assert_eq!(json(&call(proxy.clone(), with_body("POST", "it never left")).await)["body"], "it never left");
    let _late = Scripted::at(late, &[Some(OK)]).await;
    until(async || call(proxy.clone(), get("/")).await.body() == "ok").await;
    assert_eq!(logs.only("INFO")["message"], "an upstream is back");
}

#[tokio::test]
async fn only_what_is_idempotent_and_replayable_is_sent_twice() {
    let unsized_body = || Body::from_stream(stream::iter([Ok::<_, Infallible>("a")]));
    for (sent, is_retried) in [
        (get("/"), true),
        (with_body("PUT", "small"), true),
        (with_body("PUT", unsized_body()), false),
        (with_body("PUT", vec![b'x'; 65_537]), false),
        (with_body("POST", ""), false),
        (with_body("POST", "a"), false),
        (with_body("PATCH", "a"), false),
    ] {
        let (crashing, case) = (Scripted::start(&[None]).await, format!("{sent:?}"));
        let response = call(proxy([to("/", &[crashing.addr, mirror().await])]), sent).await;
        assert_eq!(
            (response.status().as_u16(), crashing.requests()),
            (if is_retried { 200 } else { 502 }, 1),
            "{case}"
        );
        assert!(!case.contains("PUT") || !is_retried || json(&response)["body"] == "small");
    }

    let crashing = join_all((0..5).map(|_| Scripted::start(&[None]))).await;
    let response =
        call(proxy([to("/", &crashing.iter().map(|upstream| upstream.addr).collect::<Vec<_>>())]), get("/")).await;
    assert_eq!((response.status().as_u16(), crashing.iter().map(Scripted::requests).sum()), (502, 3));
}

#[tokio::test]
async fn a_connection_that_the_upstream_closes_under_a_request_fails_no_get_and_no_sparse_post() {
    let (logs, upstream) = (Logs::capture(), Scripted::start(&[Some(OK), None]).await);
    let proxy = pooled(to("/", &[upstream.addr]), PoolOptions::default().post_idle_timeout(Duration::ZERO));
    for (method, requests) in [("GET", 1), ("GET", 3), ("POST", 4), ("POST", 5)] {
        assert_eq!(
            (call(proxy.clone(), request(method, "/", &[])).await.status().as_u16(), upstream.requests()),
            (200, requests)
        );
    }
    assert_eq!(logs.at("WARN").len(), 0);
}

#[tokio::test]
async fn a_502_or_504_names_the_upstream_only_in_the_log() {
    let (silent, eager) =
        (Scripted::start(&[]).await, Scripted::start(&[Some("HTTP/1.1 101 Go\r\nupgrade: h2c\r\n\r\n")]).await);
    let certificate = Certificate::generate();
    let no_handshake =
        RouteOptions::new("/", [format!("https://{}", silent.addr)]).connect_timeout(SHORT).ca_file(&certificate.cert);
    for (route, status, cause) in [
        (to("/", &[nobody()]), 502, "refused"),
        (to("/", &[eager.addr]), 502, "upgrade"),
        (to("/", &[silent.addr, silent.addr]).response_timeout(SHORT), 504, "responseTimeout"),
        (no_handshake, 504, "connectTimeout"),
    ] {
        let (logs, upstream) = (Logs::capture(), route.upstreams[0].clone());
        let response = call(proxy([route]), get("/")).await;
        assert!(response.status() == status && !format!("{response:?}").contains("127.0.0.1"), "{response:?}");
        let event = logs.only("ERROR");
        assert!(event["upstream"] == upstream && event["error"].as_str().unwrap().contains(cause), "{event}");
    }
    assert!(silent.requests() <= 1);
}

#[tokio::test]
async fn the_response_timeout_spares_a_slow_client_and_a_silent_stream_but_not_a_stalled_body() {
    let limit = SHORT * 5;
    let slow = stream::iter(["a", "b"]).then(move |piece| async move {
        sleep(limit * 2).await;
        Ok::<_, Infallible>(piece)
    });
    let upload =
        call(proxy([to("/", &[mirror().await]).response_timeout(limit)]), with_body("POST", Body::from_stream(slow)));

    let mut events = proxy([to("/", &[hosts::serve(App::default()).await]).response_timeout(limit)]);
    let events = events.respond(get("/sse")).await.into_body().collect();
    let stalling = Scripted::start(&[Some("HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\nhalf")]).await;
    let stalled =
        proxy([to("/", &[stalling.addr]).response_timeout(limit)]).respond(get("/")).await.into_body().collect();
    tokio::select! {
        _ = events => panic!("the stream was cut"),
        (uploaded, stalled) = soon(async { tokio::join!(upload, stalled) }) => assert!(json(&uploaded)["body"] == "ab" && stalled.is_err()),
    }
}

#[tokio::test]
async fn a_broken_upload_is_not_the_upstreams_fault() {
    let logs = Logs::capture();
    for (method, http2) in [("POST", false), ("POST", true)] {
        let broken = Body::from_stream(stream::iter([Ok("a"), Err(std::io::Error::other("gone"))]));
        assert_eq!(
            call(proxy([to("/", &[mirror().await]).http2(http2)]), with_body(method, broken)).await.status(),
            400
        );
    }
    assert_eq!(logs.at("WARN").len(), 0);
}

#[tokio::test]
async fn an_https_upstream_is_verified() {
    let (own, other) = (Certificate::generate(), Certificate::generate());
    let port = own.in_front_of(mirror().await).await.port();
    let route = |host| RouteOptions::new("/", [format!("https://{host}:{port}")]);
    for (http2, version) in [(false, "HTTP/1.1"), (true, "HTTP/2.0")] {
        assert_eq!(
            json(&call(proxy([route("localhost").ca_file(&own.cert).http2(http2)]), get("/")).await)["version"],
            version
        );
    }
    for untrusted in
        [route("localhost").ca_file(&other.cert), route("127.0.0.1").ca_file(&own.cert), route("localhost")]
    {
        let logs = Logs::capture();
        assert_eq!(call(proxy([untrusted]), get("/")).await.status(), 502);
        assert!(logs.only("ERROR")["error"].as_str().unwrap().contains("certificate"));
    }
}

#[tokio::test]
async fn each_route_can_have_layers_of_its_own() {
    let upstream = mirror().await;
    let layer = layer([to("/a", &[upstream]), to("/b", &[upstream])]).wrap_routes(|index, route| {
        tower::util::MapResponse::new(route, move |mut response: Response<_>| {
            response.headers_mut().insert("x-route", index.into());
            response
        })
    });
    let mut service = layer.layer(Router::new());
    for (path, index) in [("/a", "0"), ("/a", "0"), ("/b", "1"), ("/a", "0")] {
        assert_eq!(service.respond(get(path)).await.headers()["x-route"], index);
    }
}

#[test]
fn a_bad_setting_is_named() {
    layer_contract::options_are_one_serde_struct::<ProxyOptions>(&["routes", "trustedHeaders", "pool"]);
    let route = |prefix: &str, upstream: &str| RouteOptions::new(prefix, [upstream]);
    let prefixes =
        ["", "svc", "/customers*", "/a?b", "/a/../b", "/Taken/"].map(|prefix| (route(prefix, "http://a"), "prefix"));
    let urls = ["", "a:80", "ftp://a", "http://u:hunter2@a", "http://a?b", "http://a:99999", "http://"]
        .map(|url| (route("/", url), "upstreams"));
    let others = [
        (RouteOptions::default().prefix("/"), "upstreams"),
        (route("/", "http://a").response_timeout(Duration::ZERO), "responseTimeout"),
        (route("/", "https://a").ca_file("missing.pem"), "caFile"),
    ];
    for (bad, setting) in prefixes.into_iter().chain(urls).chain(others) {
        let error =
            ProxyLayer::new(ProxyOptions::default().routes([route("/taken", "http://[::1]:80/"), bad])).unwrap_err();
        assert!(error.setting() == format!("routes[1].{setting}") && !error.problem().contains("hunter2"), "{error}");
    }
}
