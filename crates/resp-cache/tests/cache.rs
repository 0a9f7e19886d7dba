//! The cache in front of an origin that counts its calls, on a paused clock.

use std::{
    io,
    sync::{Arc, Mutex},
    time::{Duration, SystemTime},
};

use futures_util::{FutureExt, StreamExt, future::join_all, stream};
use http::{HeaderMap, Request, Response};
use http_body_util::BodyExt;
use layer_contract::support::{Body, HttpService, get, read, request};
use layer_core::{Final, Identity, Relayed};
use resp_cache::{CacheLayer, CacheOptions};
use tokio::time::{Instant, sleep};
use tower::{Layer, service_fn};

layer_contract::suite!(CacheLayer::default());

type Headers<'a> = &'a [(&'a str, &'a str)];

const MINUTE: Headers<'_> = &[("cache-control", "max-age=60")];
const PUBLIC: Headers<'_> = &[("cache-control", "public, max-age=60")];

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// By default each answer's body is the number of its call.
#[derive(Clone)]
struct Site {
    layer: CacheLayer,
    origin: Arc<Mutex<Origin>>,
}

#[derive(Default)]
struct Origin {
    /// None is an error.
    head: Option<Response<()>>,
    body: Option<Box<dyn Fn() -> Body + Send>>,
    delay: Duration,
    calls: Vec<HeaderMap>,
}

impl Site {
    fn new(headers: Headers<'_>) -> Self {
        Self::with(CacheOptions::default(), headers)
    }

    fn with(options: CacheOptions, headers: Headers<'_>) -> Self {
        let site = Self { layer: CacheLayer::new(options).unwrap(), origin: Arc::default() };
        site.answers(200, headers);
        site
    }

    fn origin(&self) -> std::sync::MutexGuard<'_, Origin> {
        self.origin.lock().unwrap()
    }

    fn answers(&self, status: u16, headers: Headers<'_>) {
        let head =
            headers.iter().fold(Response::builder().status(status), |head, (name, value)| head.header(*name, *value));
        self.origin().head = Some(head.extension(Relayed).body(()).unwrap());
    }

    fn service(&self) -> impl HttpService + use<> {
        let origin = self.origin.clone();
        self.layer.layer(service_fn(move |request: Request<Body>| {
            let mut origin = origin.lock().unwrap();
            origin.calls.push(request.headers().clone());
            let body = origin.body.as_ref().map_or_else(|| Body::from(origin.calls.len().to_string()), |body| body());
            let (head, delay) = (origin.head.clone(), origin.delay);
            sleep(delay).map(|()| head.map(|head| head.map(|()| body)).ok_or("the origin is down"))
        }))
    }

    async fn send(&self, request: Request<Body>) -> Response<String> {
        read(self.service().respond(request).await).await
    }

    async fn body(&self, headers: Headers<'_>) -> String {
        self.send(request("GET", "/", headers)).await.into_body()
    }

    /// The body, and the cache's word on it.
    async fn get(&self) -> String {
        let response = self.send(get("/")).await;
        format!(
            "{} {}",
            response.body(),
            response.headers().get_all("cache-status").iter().next_back().unwrap().to_str().unwrap()
        )
    }

    fn calls(&self) -> usize {
        self.origin().calls.len()
    }
}

#[tokio::test(start_paused = true)]
async fn a_fresh_response_is_served_whole_with_its_age_until_it_is_stale() {
    let site = Site::new(&[
        ("cache-control", "max-age=60"),
        ("age", "10"),
        ("link", "a"),
        ("link", "b"),
        ("cache-status", "cdn; hit"),
    ]);
    assert_eq!(site.get().await, "1 kit; fwd=uri-miss; stored");
    sleep(seconds(49)).await;
    let hit = site.send(get("/")).await;
    let lines = |name| hit.headers().get_all(name).iter().map(|line| line.to_str().unwrap()).collect::<Vec<_>>();
    assert_eq!(
        [lines("age"), lines("link"), lines("cache-status")],
        [vec!["59"], vec!["a", "b"], vec!["cdn; hit", "kit; hit"]]
    );
    assert!(hit.headers().contains_key("date") && hit.extensions().get::<Final>().is_some());
    let head = site.send(request("HEAD", "/", &[])).await;
    assert_eq!((&**head.body(), &head.headers()["content-length"], site.calls()), ("", &1.into(), 1));
    sleep(seconds(1)).await;
    assert_eq!(site.get().await, "2 kit; fwd=stale; stored");

    let stored = Site::new(MINUTE);
    stored.get().await;
    layer_contract::early_reply_frees_the_permit(stored.layer, get("/")).await;
}

#[tokio::test(start_paused = true)]
async fn freshness_is_stated_and_never_guessed() {
    let date =
        |offset: i64| httpdate::fmt_http_date(SystemTime::now() - seconds(9000) + seconds((9000 + offset) as u64));
    let (now, later, earlier) = (date(0), date(600), date(-600));
    for (status, headers, is_reused) in [
        (200, &[("cache-control", "s-maxage=60, max-age=0")][..], true),
        (200, &[("date", &*now), ("expires", &later)], true),
        (404, MINUTE, true),
        (302, MINUTE, true),
        (200, &[], false),
        (200, &[("last-modified", &earlier)], false),
        (200, &[("expires", "0")], false),
        (200, &[("cache-control", "max-age=0"), ("expires", &later)], false),
        (200, &[("cache-control", "max-age=60"), ("date", &earlier)], false),
        (200, &[("cache-control", "max-age=60, no-cache")], false),
        (200, &[("cache-control", "max-age=60"), ("cache-control", "No-Store")], false),
        (200, &[("cache-control", "public, max-age=60, Private=\"x\"")], false),
        (200, &[("cache-control", "public, max-age=60"), ("set-cookie", "a=1")], false),
        (200, &[("cache-control", "max-age=60"), ("vary", "accept, *")], false),
        (200, &[("cache-control", "max-age=60"), ("content-type", "text/event-stream")], false),
        (206, MINUTE, false),
        (429, MINUTE, false),
    ] {
        let site = Site::new(&[]);
        site.answers(status, headers);
        assert_eq!(
            [site.body(&[]).await, site.body(&[]).await],
            ["1", if is_reused { "1" } else { "2" }],
            "{status} {headers:?}"
        );
    }
    let guessing = Site::with(CacheOptions::default().default_ttl(seconds(5)), &[]);
    assert_eq!([guessing.body(&[]).await, guessing.body(&[]).await], ["1", "1"]);
}

#[tokio::test(start_paused = true)]
async fn the_key_has_the_host_the_query_and_what_varies() {
    let site = Site::new(&[("cache-control", "public, max-age=60"), ("vary", "Accept-Language")]);
    for (target, headers, expected) in [
        ("/", &[("host", "a")][..], "1"),
        ("/", &[("host", "b")], "2"),
        ("http://A/", &[], "1"),
        ("/?q", &[("host", "a")], "3"),
        ("/", &[("host", "a"), ("accept-language", "de")], "4"),
        ("/", &[("host", "a"), ("accept-language", "de"), ("accept-language", "fr")], "5"),
        ("/", &[("host", "a"), ("accept-language", "")], "6"),
        ("/", &[("host", "a"), ("x-forwarded-host", "evil")], "7"),
        ("/", &[("host", "a"), ("accept-language", "de"), ("accept", "*/*")], "4"),
        ("/", &[("host", "a")], "1"),
        ("/", &[("host", "a"), ("range", "bytes=0-1")], "8"),
        ("/hidden", &[("accept-language", "de"), ("connection", "accept-language")], "9"),
        ("/hidden", &[("accept-language", "de")], "10"),
    ] {
        assert_eq!(site.send(request("GET", target, headers)).await.body(), expected, "{target} {headers:?}");
    }
}

fn caller(credential: &str, name: &str) -> Request<Body> {
    let mut request = get("/");
    match credential {
        "identity" => drop(request.extensions_mut().insert(Identity::new(name).unwrap())),
        _ => drop(request.headers_mut().insert(http::HeaderName::try_from(credential).unwrap(), name.parse().unwrap())),
    }
    request
}

#[tokio::test(start_paused = true)]
async fn no_answer_crosses_between_callers_whatever_they_authenticate_with() {
    for credential in ["identity", "authorization", "cookie", "x-api-key", "x-unheard-of"] {
        for (directives, is_shared) in
            [("max-age=60", false), ("s-maxage=60, must-revalidate", false), ("public, max-age=60", true)]
        {
            for at_once in [false, true] {
                let site = Site::new(&[("cache-control", directives)]);
                site.origin().delay = seconds(1);
                let sends = [caller(credential, "ann"), caller(credential, "bob"), get("/"), caller(credential, "eve")]
                    .map(|request| site.send(request));
                let replies: Vec<_> =
                    stream::iter(sends).buffered(if at_once { 4 } else { 1 }).map(Response::into_body).collect().await;
                let distinct: std::collections::BTreeSet<_> = replies.iter().collect();
                assert_eq!(distinct.len(), if is_shared { 1 } else { 4 }, "{credential}, {directives}: {replies:?}");
            }
        }
    }
    let site = Site::with(CacheOptions::default().ignored_headers(["x-trace"]), MINUTE);
    for (headers, expected) in [
        (&[("x-trace", "1"), ("user-agent", "a")][..], "1"),
        (&[("x-trace", "2"), ("x-request-id", "7")], "1"),
        (&[("x-key", "a")], "2"),
        (&[("x-key", "a")], "2"),
    ] {
        assert_eq!(site.body(headers).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_stale_response_is_revalidated_and_a_clients_condition_is_answered() {
    let site = Site::new(&[("cache-control", "max-age=1"), ("etag", "\"a\""), ("x-old", "kept")]);
    site.get().await;
    assert_eq!(site.send(request("GET", "/", &[("if-none-match", "W/\"a\"")])).await.status(), 304);
    sleep(seconds(2)).await;
    site.answers(304, &[("cache-control", "max-age=60"), ("x-new", "added"), ("content-length", "0")]);
    let confirmed = site.send(request("GET", "/", &[("if-none-match", "\"other\"")])).await;
    assert_eq!(site.origin().calls[1]["if-none-match"], "\"a\"");
    assert_eq!((confirmed.status().as_u16(), &**confirmed.body()), (200, "1"));
    assert_eq!(
        ["x-old", "x-new", "cache-status"].map(|name| &confirmed.headers()[name]),
        ["kept", "added", "kit; fwd=stale; fwd-status=304; stored"]
    );
    assert!(!confirmed.headers().contains_key("content-length"));
    sleep(seconds(30)).await;
    assert_eq!(site.get().await, "1 kit; hit");
}

#[tokio::test(start_paused = true)]
async fn what_a_304_tells_one_caller_reaches_no_other() {
    for private in [("set-cookie", "ann"), ("x-user", "ann")] {
        let site = Site::new(&[("cache-control", "public, max-age=1"), ("etag", "\"a\"")]);
        site.get().await;
        sleep(seconds(2)).await;
        site.answers(304, &[private]);
        assert_eq!(site.send(caller("cookie", "ann")).await.headers()[private.0], "ann");
        site.answers(304, &[]);
        assert!(!site.send(get("/")).await.headers().contains_key(private.0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_requests_own_directives_count() {
    let site = Site::new(MINUTE);
    assert_eq!(site.send(request("GET", "/", &[("cache-control", "only-if-cached")])).await.status(), 504);
    for (wait, name, value, expected) in [
        (0, "cache-control", "no-store", "1"),
        (0, "accept", "*/*", "2"),
        (10, "cache-control", "max-age=20", "2"),
        (0, "cache-control", "max-age=5", "3"),
        (0, "cache-control", "no-cache", "4"),
        (0, "pragma", "no-cache", "5"),
        (50, "cache-control", "min-fresh=20", "6"),
        (70, "cache-control", "max-stale=20, only-if-cached", "6"),
        (0, "cache-control", "max-stale=5", "7"),
    ] {
        sleep(seconds(wait)).await;
        assert_eq!(site.body(&[(name, value)]).await, expected, "{value}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_unsafe_method_that_succeeds_invalidates() {
    let site = Site::new(MINUTE);
    for (method, target, status, location, is_invalidated) in [
        ("POST", "/", 200, "", true),
        ("DELETE", "/", 303, "", true),
        ("PUT", "/", 500, "", false),
        ("OPTIONS", "/", 200, "", false),
        ("POST", "/other", 201, "/", true),
        ("POST", "/other", 201, "http://A/", true),
        ("POST", "/other", 201, "http://b/", false),
        ("POST", "/other?a/b", 201, "/#top", true),
        ("PUT", "/", 504, "", true),
    ] {
        site.answers(200, MINUTE);
        let before = site.body(&[("host", "a")]).await;
        site.answers(status, &[("location", location)]);
        site.send(request(method, target, &[("host", "a")])).await;
        assert_eq!(site.body(&[("host", "a")]).await != before, is_invalidated, "{method} {target} {location}");
    }

    let site = Site::new(MINUTE);
    let cached = async |path| site.send(get(path)).await.into_body();
    let before = [cached("/").await, cached("/a/item").await];
    drop(site.service().start(request("PUT", "/", &[])).await);
    site.answers(201, &[("content-location", "item")]);
    site.send(request("POST", "/a/new?b/c", &[])).await;
    assert!(cached("/").await != before[0] && cached("/a/item").await != before[1]);

    // Nor is an answer stored that was on its way meanwhile.
    let site = Site::new(MINUTE);
    site.origin().delay = seconds(5);
    tokio::join!(site.get(), async {
        site.origin().delay = Duration::ZERO;
        site.send(request("POST", "/", &[])).await
    });
    assert_eq!(site.body(&[]).await, "3");
}

#[tokio::test(start_paused = true)]
async fn stale_while_revalidate_answers_at_once_and_refreshes_once() {
    let site = Site::new(&[("cache-control", "max-age=10, stale-while-revalidate=30")]);
    site.get().await;
    sleep(seconds(12)).await;
    site.origin().delay = seconds(1);
    for _ in 0..5 {
        assert_eq!(site.get().now_or_never().unwrap(), "1 kit; hit; ttl=-3");
    }
    sleep(seconds(2)).await;
    assert_eq!((site.get().await, site.calls()), ("2 kit; hit".into(), 2));
    sleep(seconds(60)).await;
    assert_eq!(site.get().await, "3 kit; fwd=stale; stored");
}

#[tokio::test(start_paused = true)]
async fn stale_if_error_covers_a_failure_for_as_long_as_it_says() {
    for (directives, is_covered) in
        [("stale-if-error=30", true), ("stale-if-error=30, must-revalidate", false), ("public", false)]
    {
        let site = Site::new(&[("cache-control", "max-age=10"), ("cache-control", directives)]);
        site.get().await;
        sleep(seconds(20)).await;
        site.answers(503, &[]);
        assert_eq!(site.get().await == "1 kit; fwd=stale; detail=stale-if-error", is_covered);
        site.origin().head = None;
        assert_eq!(site.service().start(get("/")).await.await.is_ok(), is_covered);
        sleep(seconds(30)).await;
        site.answers(503, &[]);
        assert_eq!(site.send(get("/")).await.status(), 503);
    }
}

#[tokio::test(start_paused = true)]
async fn concurrent_misses_make_one_call_per_answer_that_can_be_shared() {
    let slow = |headers| {
        let site = Site::new(headers);
        site.origin().delay = seconds(2);
        site
    };
    let site = slow(&[("cache-control", "max-age=1")]);
    let replies = join_all((0..50).map(|_| site.get())).await;
    assert_eq!((&*replies[49], site.calls()), ("1 kit; fwd=uri-miss; collapsed", 1));

    let site = slow(&[("cache-control", "max-age=60"), ("vary", "accept")]);
    let replies =
        join_all(["a", "b", "c"].repeat(10).into_iter().map(async |accept| site.body(&[("accept", accept)]).await))
            .await;
    assert!(site.calls() == 3 && replies.chunks(3).all(|round| round == &replies[..3]) && replies[1] != replies[2]);

    // The waiters go together, and the next ones do not wait at all.
    for headers in [&[("cache-control", "private")][..], &[("cache-control", "no-cache"), ("etag", "\"a\"")]] {
        let site = slow(headers);
        for expected in [4, 2] {
            let started = Instant::now();
            join_all((0..20).map(|_| site.get())).await;
            assert_eq!(started.elapsed().as_secs(), expected);
        }
        assert_eq!(site.calls(), 40);
    }
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_leaves_hangs_or_does_not_read_holds_up_nobody() {
    let site = Site::new(MINUTE);
    site.origin().delay = seconds(2);
    let (_, replies) =
        tokio::join!(tokio::time::timeout(seconds(1), site.get()), join_all((0..9).map(|_| site.body(&[]))));
    assert_eq!(replies, ["2"; 9]);

    let site = Site::new(MINUTE);
    site.origin().delay = seconds(3600);
    let mut hanging = Box::pin(site.get());
    assert!(hanging.as_mut().now_or_never().is_none());
    site.origin().delay = Duration::ZERO;
    assert_eq!(site.body(&[]).await, "2");

    let site = Site::new(MINUTE);
    site.origin().body = Some(Box::new(|| pieces(3, None)));
    let unread = site.service().respond(get("/")).await;
    assert_eq!((site.body(&[]).await.len(), site.calls(), read(unread).await.body().len()), (3000, 1, 3000));
}

/// A body of unknown size: a kilobyte a second.
fn pieces(count: usize, end: Option<io::Error>) -> Body {
    let pieces = stream::iter((0..count).map(|_| Ok(vec![b'x'; 1000])).chain(end.map(Err)));
    Body::from_stream(pieces.then(|piece| sleep(seconds(1)).map(|()| piece)))
}

#[tokio::test(start_paused = true)]
async fn a_body_that_breaks_or_is_too_large_passes_whole_and_is_not_stored() {
    let site = Site::with(CacheOptions::default().max_entry_bytes(2500), MINUTE);
    site.origin().body = Some(Box::new(|| pieces(1, Some(io::Error::other("cut")))));
    assert!(site.service().respond(get("/")).await.into_body().collect().await.is_err());
    for body in [|| pieces(9, None), || Body::from(vec![b'x'; 9000])] {
        site.origin().body = Some(Box::new(body));
        assert_eq!([site.body(&[]).await.len(), site.body(&[]).await.len()], [9000; 2]);
    }
    assert_eq!((site.calls(), site.layer.bytes()), (5, 0));

    // An endless one is given up once its client has left.
    site.origin().body = Some(Box::new(|| Body::from_stream(stream::pending::<io::Result<String>>())));
    drop(site.service().respond(get("/")).await);
    sleep(seconds(11)).await;
    assert_eq!(tokio::runtime::Handle::current().metrics().num_alive_tasks(), 0);
}

#[tokio::test(start_paused = true)]
async fn the_store_is_bounded_in_bytes_and_a_url_in_variants() {
    let site = Site::with(CacheOptions::default().max_bytes(1_000_000), PUBLIC);
    site.origin().body = Some(Box::new(|| Body::from(vec![b'x'; 10_000])));
    for number in 0..500 {
        site.send(get(&format!("/{number}"))).await;
        site.get().await;
        assert!(site.layer.bytes() <= 1_000_000);
    }
    assert!(site.layer.bytes() > 900_000 && site.calls() == 501);

    let site = Site::new(&[("cache-control", "max-age=60"), ("vary", "accept")]);
    for accept in (0..33).chain([1, 0]) {
        site.body(&[("accept", &accept.to_string())]).await;
    }
    assert_eq!(site.calls(), 34);
}

#[test]
fn a_bad_setting_is_named() {
    layer_contract::options_are_one_serde_struct::<CacheOptions>(&[
        "maxBytes",
        "maxEntryBytes",
        "defaultTtl",
        "maxWait",
        "ignoredHeaders",
    ]);
    assert_eq!(CacheLayer::new(CacheOptions::default().max_bytes(0)).unwrap_err().setting(), "maxBytes");
    assert_eq!(
        CacheLayer::new(CacheOptions::default().ignored_headers(["a b"])).unwrap_err().setting(),
        "ignoredHeaders"
    );
}
