//! The shared types and plain functions, through the public API.

use std::{
    error::Error,
    io,
    net::SocketAddr,
    sync::mpsc::{Sender, channel},
    time::Duration,
};

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, stream};
use http::{HeaderMap, HeaderValue, Response, StatusCode, header};
use http_body::Frame;
use http_body_util::{BodyExt, Full, StreamBody};
use layer_contract::{
    App,
    support::{Body, GrpcCode, HttpService, call, get, request, seeded},
};
use layer_core::{
    observe::{Ending, Observer, Outcome, Watch},
    *,
};
use proptest::prelude::*;
use tower::{Layer, Service, limit::ConcurrencyLimit};

fn route(path: &str) -> BuiltinRoute {
    let answer = |asked: Asked<'_>| Answer::Now(reply(StatusCode::OK, TEXT, asked.name.unwrap_or("all").to_owned()));
    BuiltinRoute::new("path", path, answer).unwrap()
}

fn serving(route: BuiltinRoute) -> BuiltinService<App> {
    BuiltinLayer::new([route]).unwrap().layer(App::default())
}

layer_contract::suite!(BuiltinLayer::new([route("/built-in").named()]).unwrap());

mod builtin_routes {
    use super::*;

    #[tokio::test]
    async fn match_the_path_alone() {
        for (path, body) in [
            ("/up", "all"),
            ("/up/", "all"),
            ("/up?x=/1", "all"),
            ("/up/db", "db"),
            ("/up/db/", "db"),
            ("/up//", "hello"),
            ("/upper", "hello"),
            ("/UP", "hello"),
            ("/up/db/x", "hello"),
            ("/a/up", "hello"),
        ] {
            assert_eq!(call(serving(route("/up").named()), get(path)).await.body(), body, "{path}");
        }
        assert_eq!(call(serving(route("/")), get("/")).await.body(), "all");
        assert_eq!(call(serving(route("/")), get("/x")).await.body(), "hello");
    }

    #[tokio::test]
    async fn a_whole_path_beats_a_name() {
        let layer = BuiltinLayer::new([route("/up").named(), route("/up/live")]).unwrap();
        assert_eq!(call(layer.layer(App::default()), get("/up/live")).await.body(), "all");
    }

    #[tokio::test]
    async fn head_gives_the_headers_of_get() {
        let head = call(serving(route("/up")), request("HEAD", "/up", &[])).await;
        assert_eq!(head.headers()[header::CONTENT_LENGTH], "3");
        assert_eq!(head.headers()[header::CONTENT_TYPE], TEXT);
        assert_eq!(head.body(), "");
    }

    #[tokio::test]
    async fn other_methods_get_a_final_405() {
        let response = call(serving(route("/up")), request("POST", "/up", &[])).await;
        assert_eq!(response.status(), 405);
        assert_eq!(response.headers()[header::ALLOW], "GET, HEAD");
        assert!(response.extensions().get::<Final>().is_some());
        let layer = BuiltinLayer::new([route("/up")]).unwrap();
        layer_contract::refuses_grpc_with(layer.clone(), get("/up"), GrpcCode::Unimplemented).await;
        layer_contract::early_reply_frees_the_permit(layer, get("/up")).await;
    }

    #[tokio::test]
    async fn a_mounted_route_answers_anywhere() {
        let response = call(route("/up"), get("/elsewhere")).await;
        assert_eq!(response.body(), "all");
        assert!(response.extensions().get::<Final>().is_some());
    }

    #[test]
    fn bad_and_clashing_paths_name_the_setting() {
        for path in ["", "up", "/a b", "/a?b", "/a#b"] {
            let error = BuiltinRoute::new("ping.path", path, |_| Answer::Now(Response::default())).unwrap_err();
            assert_eq!(error.setting(), "ping.path", "{path}");
        }
        assert!(BuiltinLayer::new([route("/a"), route("/a/")]).unwrap_err().problem().contains("\"/a\""));
    }

    async fn internal_status(peer: Option<Peer>, headers: &[(&str, &str)]) -> u16 {
        let mut request = request("GET", "/up", headers);
        if let Some(peer) = peer {
            request.extensions_mut().insert(peer);
        }
        call(serving(route("/up").access(Access::Internal)), request).await.status().as_u16()
    }

    #[tokio::test]
    async fn internal_routes_admit_direct_private_peers_only() {
        let at = |ip: &str| Some(Peer::Tcp(SocketAddr::new(ip.parse().unwrap(), 1)));
        for ip in
            ["127.0.0.1", "10.1.2.3", "172.31.0.1", "192.168.0.9", "100.64.0.1", "::1", "fd00::1", "::ffff:10.0.0.1"]
        {
            assert_eq!(internal_status(at(ip), &[]).await, 200, "{ip}");
        }
        for ip in ["203.0.113.9", "172.32.0.1", "100.128.0.1", "2001:db8::1", "::ffff:203.0.113.9"] {
            assert_eq!(internal_status(at(ip), &[]).await, 404, "{ip}");
        }
        for name in ["forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip", "via"] {
            assert_eq!(internal_status(at("127.0.0.1"), &[(name, "10.0.0.1")]).await, 404, "{name}");
        }
        assert_eq!(internal_status(Some(Peer::Unix), &[]).await, 200);
        assert_eq!(internal_status(None, &[]).await, 404);
    }
}

mod header_lists {
    use super::*;

    fn json_quality(lines: &[&str]) -> u16 {
        let headers = lines.iter().map(|line| (header::ACCEPT, line.parse().unwrap())).collect();
        headers::accept_quality(&headers, "application/json")
    }

    #[test]
    fn the_most_specific_range_decides() {
        assert_eq!(json_quality(&[]), 1000);
        assert_eq!(json_quality(&["text/plain"]), 0);
        assert_eq!(json_quality(&["text/plain", "Application/JSON; Q=0.25"]), 250);
        assert_eq!(json_quality(&["*/*, application/json;q=0"]), 0);
        assert_eq!(json_quality(&["*/*;q=0.1, application/*;q=0.5"]), 500);
        assert_eq!(json_quality(&["app*, application/jsonx"]), 0);
    }

    #[test]
    fn merging_never_doubles_an_item() {
        for (present, merged) in [
            (&[][..], "Origin"),
            (&["accept", "cookie"], "accept, cookie, Origin"),
            (&["Accept, ORIGIN"], "Accept, ORIGIN"),
            (&["*"], "*"),
        ] {
            let mut headers: HeaderMap = present.iter().map(|line| (header::VARY, line.parse().unwrap())).collect();
            headers::merge(&mut headers, header::VARY, HeaderValue::from_static("Origin"));
            assert_eq!(headers.get_all(header::VARY).iter().collect::<Vec<_>>(), [merged]);
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn an_exact_range_gives_its_weight_wherever_it_stands(
            weight in 0..=1000u16,
            before in "([a-z*]{1,4}/[a-z*]{1,4}(;q=[0-9.]{0,4})?, ?){0,3}",
            after in "(,[ -+]{0,8}){0,3}",
        ) {
            let accept = format!("{before}application/json;q={}{after}", f32::from(weight) / 1000.0);
            prop_assert_eq!(json_quality(&[&accept]), weight);
        }

        #[test]
        fn neither_order_nor_lines_matter_to_any_accept(
            ranges in prop::collection::vec("(application/|json|\\*|/|;|q=|0|1|\\.|-|e9|nan| |\"){0,7}", 1..4),
        ) {
            let reversed: Vec<_> = ranges.iter().rev().map(String::as_str).collect();
            let quality = json_quality(&[&ranges.join(",")]);
            prop_assert!(quality <= 1000 && quality == json_quality(&reversed));
        }
    }
}

mod observing {
    use super::*;

    struct Report(Sender<Outcome>);

    impl Observer for Report {
        fn on_end(self, outcome: &Outcome) {
            self.0.send(*outcome).unwrap();
        }
    }

    /// Polls the body `polls` times, drops it, and returns the one outcome.
    fn outcome(
        request: http::Request<Body>,
        response: Response<impl http_body::Body<Error: Error> + Unpin>,
        polls: usize,
    ) -> Outcome {
        let (sender, outcomes) = channel();
        let future = Watch::new(Report(sender), &request).follow(async { Ok::<_, ()>(response) });
        let mut body = future.now_or_never().unwrap().unwrap().into_body();
        for _ in 0..polls {
            body.frame().now_or_never();
        }
        drop(body);
        let [outcome] = outcomes.iter().collect::<Vec<_>>().try_into().unwrap();
        outcome
    }

    fn frames(frames: Vec<io::Result<Frame<Bytes>>>) -> impl http_body::Body<Error = io::Error> + Unpin {
        StreamBody::new(stream::iter(frames).chain(stream::pending()))
    }

    #[test]
    fn a_body_is_complete_once_a_server_would_stop_polling_it() {
        let sized = || Response::new(Full::new(Bytes::from("abc")));
        let whole = outcome(get("/"), sized(), 1);
        assert_eq!((whole.ending, whole.status(), whole.bytes), (Ending::Complete, 200, 3));
        assert_eq!(outcome(request("HEAD", "/", &[]), sized(), 0).ending, Ending::Complete);

        let declared =
            Response::builder().header("content-length", 3).body(frames(vec![Ok(Frame::data("abc".into()))]));
        assert_eq!(outcome(get("/"), declared.unwrap(), 1).ending, Ending::Complete);
    }

    #[test]
    fn a_dropped_body_is_499_and_a_broken_one_500() {
        assert_eq!(outcome(get("/"), Response::new(frames(vec![Ok(Frame::data("a".into()))])), 2).status(), 499);
        assert_eq!(outcome(get("/"), Response::new(frames(vec![Err(io::Error::other("gone"))])), 2).status(), 500);
    }

    #[test]
    fn the_grpc_status_comes_from_the_trailers_or_the_head() {
        let call = || request("POST", "/a.B/C", &[("content-type", "application/grpc")]);
        let trailers = HeaderMap::from_iter([("grpc-status".parse().unwrap(), 5.into())]);
        let late = outcome(call(), Response::new(frames(vec![Ok(Frame::trailers(trailers))])), 1);
        assert_eq!((late.grpc_status, late.status()), (Some(5), 404));
        assert_eq!(outcome(call(), grpc::trailers_only(14, "no").map(Full::new), 0).status(), 503);
    }
}

#[test]
fn a_grpc_message_stays_one_header() {
    let response = grpc::trailers_only(3, "100% é\r\nx: y");
    assert_eq!(response.headers()["grpc-message"], "100%25 %C3%A9%0D%0Ax: y");
    assert!(!grpc::is_grpc(request("POST", "/", &[("content-type", "application/grpc-web")]).headers()));
}

#[test]
fn retry_after_is_rounded_up() {
    let refusal = Refusal::new("test", StatusCode::TOO_MANY_REQUESTS, "slow", "Slow down");
    assert_eq!(refusal.retry_after(Duration::from_millis(1001)).reply(false).headers()[header::RETRY_AFTER], "2");
}

#[tokio::test]
async fn always_ready_waits_in_the_future() {
    let mut service = AlwaysReady::new(ConcurrencyLimit::new(App::default(), 1));
    let first = service.start(get("/never")).await;
    let mut second = Box::pin(service.call(get("/hello")));
    assert!(second.as_mut().now_or_never().is_none());
    drop(first);
    assert_eq!(second.await.unwrap().status(), 200);
}

#[tokio::test]
async fn a_task_reports_its_causes_and_where_it_panicked() {
    #[derive(Debug)]
    struct Outer(io::Error);
    impl std::fmt::Display for Outer {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("no pool")
        }
    }
    impl Error for Outer {
        fn source(&self) -> Option<&(dyn Error + 'static)> {
            Some(&self.0)
        }
    }

    let failed = task::run(|| async { Err(Outer(io::Error::other("refused")).into()) }).await;
    assert_eq!(failed.unwrap_err().to_string(), "failed: no pool: refused");

    panic::install_hook();
    let panicked = task::run(|| async { panic!("boom") }).await.unwrap_err().to_string();
    assert!(panicked.contains("core.rs:") && panicked.ends_with(": boom"), "{panicked}");
}

#[cfg(feature = "serde")]
#[test]
fn durations_and_sizes_read_as_people_write_them() {
    use serde_json::json;

    assert_eq!(units::millis::deserialize(json!(1500)).unwrap(), Duration::from_millis(1500));
    assert_eq!(units::millis::deserialize(json!("1500")).unwrap(), Duration::from_millis(1500));
    assert_eq!(units::duration::deserialize(json!("1.5s")).unwrap(), Duration::from_millis(1500));
    assert_eq!(units::duration::deserialize(json!(0)).unwrap(), Duration::ZERO);
    assert_eq!(units::optional_duration::deserialize(json!(null)).unwrap(), None);
    for bare in [json!(60), json!("60"), json!(-1), json!(1.5), json!("soon")] {
        assert!(units::duration::deserialize(bare).unwrap_err().to_string().contains("with its unit"));
    }
    assert_eq!(units::size::deserialize(json!("1MiB")).unwrap(), 1_048_576);
    assert_eq!(units::size::deserialize(json!(1_048_576)).unwrap(), 1_048_576);
    assert!(units::size::deserialize(json!("1.5")).is_err());
}
