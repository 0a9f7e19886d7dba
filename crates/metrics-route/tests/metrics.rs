//! What is recorded, and how it is served.

use std::{convert::Infallible, future::pending, time::Duration};

use axum::{Extension, Router, routing};
use bytes::Bytes;
use futures_util::{FutureExt, stream};
use http::{HeaderMap, Request, Response, StatusCode};
use http_body::Frame;
use http_body_util::StreamBody;
use layer_contract::{
    App,
    support::{Body, GrpcCode, HttpService, Logs, call, get, json, request, seeded},
};
use layer_core::{
    Answer, BuiltinLayer, ConnectionCounts, ErrorCode, Hit, Refusal, grpc,
    task::{Failure, TaskRun},
};
use metrics_route::*;
use proptest::prelude::*;
use serde_json::json;
use tower::{Layer, service_fn};

layer_contract::suite!(Metrics::default().layer());

fn scrape_as(metrics: &Metrics, accept: &str) -> Response<String> {
    let mut request = request("GET", "/metrics", &[("accept", accept)]);
    request.extensions_mut().insert(Peer::Unix);
    call(metrics.route(), request).now_or_never().unwrap()
}

/// The samples whose names start with `prefix`, without it.
fn samples(metrics: &Metrics, prefix: &str) -> Vec<String> {
    scrape_as(metrics, "*/*").body().lines().filter_map(|line| line.strip_prefix(prefix)).map(String::from).collect()
}

fn requests(metrics: &Metrics) -> Vec<String> {
    samples(metrics, "http_requests_total")
}

fn router() -> Router {
    Router::new()
        .route("/users/{id}", routing::any(async |body: Bytes| format!("got {}", body.len())))
        .route("/never/{id}", routing::get(pending::<()>))
        .route("/panic/{id}", routing::get(async || -> String { panic!("boom") }))
}

fn around(metrics: &Metrics, router: Router) -> impl HttpService + Clone + use<> {
    metrics.layer().layer(router.layer(RouteLabelLayer))
}

#[tokio::test]
async fn requests_are_labelled_by_template_in_either_host() {
    let (inside, outside) = (Metrics::default(), Metrics::default());
    for id in 0..3 {
        call(router().layer(inside.layer()), get(&format!("/users/{id}?q=1"))).await;
        call(around(&outside, router()), get(&format!("/users/{id}?q=1"))).await;
    }
    for metrics in [inside, outside] {
        assert_eq!(requests(&metrics), [r#"{method="GET",route="/users/{id}",status="200"} 3"#]);
        assert_eq!(
            samples(&metrics, "http_request_duration_seconds_count"),
            [r#"{method="GET",route="/users/{id}"} 3"#]
        );
    }
}

#[tokio::test]
async fn a_nested_service_labels_itself() {
    let metrics = Metrics::default();
    call(around(&metrics, Router::new().nest_service("/v1", router().layer(RouteLabelLayer))), get("/v1/users/7"))
        .await;
    assert_eq!(requests(&metrics), [r#"{method="GET",route="/v1/users/{id}",status="200"} 1"#]);
}

#[tokio::test]
async fn the_route_survives_a_hang_up_and_a_panic() {
    let metrics = Metrics::default();
    assert!(call(around(&metrics, router()), get("/never/1")).now_or_never().is_none());
    let panicking = std::panic::AssertUnwindSafe(call(around(&metrics, router()), get("/panic/1")));
    assert!(panicking.catch_unwind().await.is_err());
    assert_eq!(
        requests(&metrics),
        [
            r#"{method="GET",route="/never/{id}",status="499"} 1"#,
            r#"{method="GET",route="/panic/{id}",status="500"} 1"#
        ]
    );
}

#[tokio::test]
async fn unknown_paths_and_methods_share_a_label() {
    let metrics = Metrics::default();
    for index in 0..50 {
        call(around(&metrics, router()), request(&format!("M{index}"), &format!("/{index}"), &[])).await;
    }
    assert_eq!(requests(&metrics), [r#"{method="OTHER",route="unmatched",status="404"} 50"#]);
}

#[tokio::test]
async fn in_flight_is_shared_and_returns_to_zero() {
    let metrics = Metrics::default();
    let in_flight = || samples(&metrics, "http_requests_in_flight ")[0].parse().unwrap();
    layer_contract::counts_across_services_and_leaks_nothing(metrics.layer(), in_flight).await;
    // Of the seven, only the last had its body read to the end.
    assert_eq!(
        requests(&metrics),
        [r#"{method="GET",route="unmatched",status="200"} 1"#, r#"{method="GET",route="unmatched",status="499"} 6"#]
    );

    let scrape = Request::get("/metrics").extension(Peer::Unix).body(Body::empty()).unwrap();
    assert!(call(metrics.layer().layer(App::default()), scrape).await.body().contains("\nhttp_requests_in_flight 0\n"));
}

#[tokio::test]
async fn a_request_ends_with_its_body() {
    let metrics = Metrics::default();
    let response = metrics.layer().layer(App::default()).respond(get("/hello")).await;
    let head_at = std::time::Instant::now();
    assert!(requests(&metrics).is_empty());
    let at_least = head_at.elapsed();
    layer_contract::support::read(response).await;
    let recorded = samples(&metrics, r#"http_request_duration_seconds_sum{method="GET",route="unmatched"} "#);
    assert!(Duration::from_secs_f64(recorded[0].parse().unwrap()) >= at_least);
}

#[test]
fn threads_add_up() {
    let metrics = Metrics::default();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                (0..100).for_each(|_| drop(call(metrics.layer().layer(App::default()), get("/")).now_or_never()))
            });
        }
    });
    assert_eq!(requests(&metrics), [r#"{method="GET",route="unmatched",status="200"} 400"#]);
}

#[tokio::test]
async fn grpc_calls_are_labelled_by_real_methods_with_their_status() {
    let app = service_fn(async |request: Request<RequestBody<Body>>| {
        let refusal = Refusal::new("gate", StatusCode::SERVICE_UNAVAILABLE, "shut", "Shut");
        Ok::<_, Infallible>(match request.uri().path() {
            _ if request.headers().contains_key("refuse") => refusal.reply(true).map(Body::from),
            "/shop.Cart/Get" => {
                let trailers = HeaderMap::from_iter([("grpc-status".parse().unwrap(), 5.into())]);
                let body = StreamBody::new(stream::iter([Ok::<_, Infallible>(Frame::<Bytes>::trailers(trailers))]));
                Response::builder().header("content-type", "application/grpc").body(Body::new(body)).unwrap()
            }
            _ => grpc::trailers_only(grpc::UNIMPLEMENTED, "").map(Body::from),
        })
    });
    let metrics = Metrics::default();
    for extra in ["accept", "refuse"] {
        for path in ["/shop.Cart/Get", "/shop.Cart/MadeUp"] {
            call(
                metrics.layer().layer(app),
                request("POST", path, &[("content-type", "application/grpc"), (extra, "")]),
            )
            .await;
        }
    }
    assert_eq!(
        requests(&metrics),
        [
            r#"{method="POST",route="/shop.Cart/Get",status="404",grpc_status="5"} 1"#,
            r#"{method="POST",route="/shop.Cart/Get",status="503",grpc_status="14"} 1"#,
            r#"{method="POST",route="unmatched",status="501",grpc_status="12"} 1"#,
            r#"{method="POST",route="unmatched",status="503",grpc_status="14"} 1"#,
        ]
    );
}

#[tokio::test]
async fn series_are_capped() {
    let (logs, metrics) = (Logs::capture(), Metrics::default());
    let by_user = metrics.counter_by("by_user", "Calls", ["user"]).unwrap();
    let mut careless = metrics.layer().layer(service_fn(async |request: Request<RequestBody<Body>>| {
        by_user.with([request.uri().path()]).inc();
        RequestContext::of(request.extensions()).unwrap().set_route(std::sync::Arc::from(request.uri().path()));
        Ok::<_, Infallible>(Response::new(Body::empty()))
    }));
    for index in 0..10_005 {
        careless.respond(get(&format!("/{index}"))).await;
    }
    for (series, last) in [
        (requests(&metrics), r#"{method="GET",route="other",status="200"} 5"#),
        (samples(&metrics, "app_by_user_total"), r#"{user="other"} 5"#),
    ] {
        assert_eq!((series.len(), series.last().unwrap().as_str()), (10_001, last));
    }
    assert_eq!(logs.at("WARN").len(), 2);
}

/// Touches every family.
async fn exercise(metrics: &Metrics) {
    let refusal = || Refusal::new("gate", StatusCode::SERVICE_UNAVAILABLE, "shut", "Shut").reply(false).map(Body::from);
    let router = router()
        .route("/coded", routing::get((StatusCode::CONFLICT, Extension(ErrorCode("taken".into())), "")))
        .route("/refused", routing::get(async move || refusal()))
        .route("/cached", routing::get((StatusCode::NOT_MODIFIED, Extension(Hit("cache")), "")));
    let fixed = BuiltinLayer::new([BuiltinRoute::new("path", "/fixed", |_| Answer::Now(Response::default())).unwrap()])
        .unwrap();
    let app = metrics.layer().layer(fixed.layer(router));
    for path in ["/coded", "/refused", "/cached", "/fixed", "/unknown"] {
        call(app.clone(), get(path)).await;
    }
    let upload = Body::from_stream(stream::iter([Ok::<_, Infallible>("12345"), Ok("678")]));
    call(app, Request::post("/users/1").body(upload).unwrap()).await;

    metrics.record_task(&TaskRun::new("check", "db", Duration::from_secs(5), &Err(Failure::TimedOut(Duration::ZERO))));
    metrics.set_build_info("shop", "1.2.3");
    metrics.watch_connections(|| {
        let mut counts = ConnectionCounts::default();
        counts.open = 3;
        counts
    });
}

type TurnOff = fn(FamilyOptions, bool) -> FamilyOptions;

const FAMILIES: [(TurnOff, &[&str]); 8] = [
    (FamilyOptions::requests, &["http_requests_in_flight 0"]),
    (FamilyOptions::errors, &[r#"http_errors_total{code="taken"} 1"#, r#"http_errors_total{code="404"} 1"#]),
    (FamilyOptions::bodies, &["http_request_body_bytes_total 8", "http_response_body_bytes_total 9"]),
    (FamilyOptions::connections, &["http_connections_open 3", "http_connections_timed_out_total 0"]),
    (
        FamilyOptions::tasks,
        &[
            r#"task_runs_total{kind="check",name="db",outcome="timed_out"} 1"#,
            r#"task_duration_seconds_sum{kind="check",name="db"} 5"#,
        ],
    ),
    (
        FamilyOptions::middleware,
        &[
            r#"http_middleware_refusals_total{layer="gate",code="shut"} 1"#,
            r#"http_middleware_hits_total{layer="cache"} 1"#,
        ],
    ),
    (FamilyOptions::r#static, &[r#"http_static_responses_total{route="/fixed"} 1"#, "http_not_modified_total 1"]),
    (FamilyOptions::process, &["tokio_workers 1", r#"build_info{name="shop",version="1.2.3"} 1"#]),
];

#[tokio::test]
async fn each_family_is_recorded_and_has_its_own_switch() {
    for (off, (switch, _)) in FAMILIES.iter().enumerate() {
        let metrics =
            Metrics::new(MetricsOptions::default().families(switch(FamilyOptions::default(), false))).unwrap();
        exercise(&metrics).await;
        let text = scrape_as(&metrics, "*/*").into_body();
        for (index, (_, lines)) in FAMILIES.iter().enumerate() {
            lines.iter().for_each(|line| assert_eq!(text.contains(line), index != off, "{line} in {text}"));
        }
    }
}

#[cfg(target_os = "linux")]
#[test]
fn the_process_has_the_standard_names() {
    let metrics = Metrics::default();
    for name in
        ["resident_memory_bytes", "virtual_memory_bytes", "open_fds", "max_fds", "start_time_seconds", "threads"]
    {
        assert!(samples(&metrics, &format!("process_{name} "))[0].parse::<f64>().unwrap() > 0.0, "{name}");
    }
    assert_eq!(samples(&metrics, "process_cpu_seconds_total ").len(), 1);
}

#[test]
fn the_content_type_matches_the_bytes() {
    let prometheus = "application/openmetrics-text;version=1.0.0;q=0.5,text/plain;version=0.0.4;q=0.3,*/*;q=0.2";
    let (text, open) =
        ("text/plain; version=0.0.4; charset=utf-8", "application/openmetrics-text; version=1.0.0; charset=utf-8");
    for (format, accept, content_type) in [
        (MetricsFormat::Prometheus, "*/*", text),
        (MetricsFormat::Prometheus, "image/png", text),
        (MetricsFormat::Prometheus, prometheus, open),
        (MetricsFormat::Prometheus, "application/json", "application/json"),
        (MetricsFormat::OpenMetrics, "*/*", open),
        (MetricsFormat::Json, "*/*", "application/json"),
        (MetricsFormat::Json, "text/plain", text),
    ] {
        let response = scrape_as(&Metrics::new(MetricsOptions::default().format(format)).unwrap(), accept);
        assert_eq!(response.headers()["content-type"], content_type, "{format:?} and {accept}");
        assert_eq!(response.body().ends_with("# EOF\n"), content_type == open);
        assert_eq!(response.body().starts_with('{'), content_type == "application/json");
    }
}

#[test]
fn app_metrics_take_the_prefix_and_overrides_and_appear_in_json() {
    let barks = MetricOverride::default().buckets([0, 200]).help("From config");
    let options = AppMetricsOptions::default().prefix("zoo_").options([("barks".into(), barks)].into());
    let metrics = Metrics::with_app_options(MetricsOptions::default(), options).unwrap();
    metrics.histogram_by("barks", "In code", &[1.0], ["dog"]).unwrap().with(["rex"]).observe(150.0);
    metrics.counter("visits_total", "Visits.").unwrap().inc();
    metrics.gauge_by("awake", "Awake", ["kind"]).unwrap().with(["owl"]).set(-2);
    metrics.with_registry(|registry| registry.register("raw", "Raw", <Gauge>::default()));

    let all = json(&scrape_as(&metrics, "application/json"));
    let buckets = json!([{ "le": "0", "count": 0 }, { "le": "200", "count": 1 }, { "le": "+Inf", "count": 1 }]);
    assert_eq!(
        all["zoo_barks"],
        json!({
            "name": "zoo_barks", "help": "From config.", "type": "histogram", "labels": ["dog"],
            "data": [{ "labels": { "dog": "rex" }, "buckets": buckets, "sum": 150.0, "count": 1 }],
        })
    );
    assert_eq!(all["zoo_visits_total"]["data"], json!([{ "labels": {}, "value": 1 }]));
    assert_eq!(all["zoo_awake"]["data"][0]["value"], -2);
    assert_eq!(all["raw"]["type"], "gauge");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn label_values_and_help_stay_text(text in r##"(["\\\n\r{},= né]|# HELP ){0,12}"##) {
        let metrics = Metrics::new(MetricsOptions::default().families(FamilyOptions::default().process(false))).unwrap();
        metrics.counter_by("odd", &text, ["a", "b"]).unwrap().with([&text, "x"]).inc();
        let odd = &json(&scrape_as(&metrics, "application/json"))["app_odd_total"];
        prop_assert_eq!(&odd["data"], &json!([{ "labels": { "a": text, "b": "x" }, "value": 1 }]));
        prop_assert_eq!(&odd["help"], &json!(format!("{text}.")));
    }
}

#[tokio::test]
async fn the_route_is_internal_and_says_when_recording_is_off() {
    let layer = |options| Metrics::new(options).unwrap().layer();
    assert_eq!(call(layer(MetricsOptions::default()).layer(App::default()), get("/metrics")).await.status(), 404);
    let public = MetricsOptions::default().access(Access::Public).path("/m");
    assert_eq!(call(layer(public.clone()).layer(App::default()), get("/m")).await.status(), 200);
    assert_eq!(call(layer(public.clone().disable(true)).layer(App::default()), get("/m")).await.body(), "hello");
    layer_contract::early_reply_frees_the_permit(layer(public.clone()), get("/m")).await;
    layer_contract::refuses_grpc_with(layer(public), get("/m"), GrpcCode::Unimplemented).await;

    let off = scrape_as(&Metrics::new(MetricsOptions::default().disable(true)).unwrap(), "*/*");
    assert_eq!((off.status().as_u16(), &json(&off)["status"]), (503, &json!("disabled")));
}

#[test]
fn bad_settings_and_names_are_refused() {
    let setting = |app| Metrics::with_app_options(MetricsOptions::default(), app).unwrap_err().setting().to_owned();
    assert_eq!(setting(AppMetricsOptions::default().prefix("my-app")), "prefix");
    let unsorted = [("x".into(), MetricOverride::default().buckets([2, 1]))];
    assert_eq!(setting(AppMetricsOptions::default().options(unsorted.into())), "options.x.buckets");

    let metrics = Metrics::default();
    metrics.gauge("taken", "").unwrap();
    assert!(["", "a b", "taken", "taken_total"].into_iter().all(|name| metrics.counter(name, "").is_err()));
    assert!(
        [["a", "a"], ["a", "le"], ["a", "b-c"]]
            .into_iter()
            .all(|labels| metrics.counter_by("new", "", labels).is_err())
    );
    assert!(metrics.histogram("new", "", &[f64::NAN]).is_err());
    assert!(["items_total", "wait_count"].into_iter().all(|name| metrics.gauge(name, "").is_err()));
    let bare = Metrics::with_app_options(MetricsOptions::default(), AppMetricsOptions::default().prefix("")).unwrap();
    assert!(bare.counter("http_requests", "").is_err() && bare.counter("http_calls", "").is_ok());
}

#[cfg(feature = "serde")]
#[test]
fn options_are_one_serde_struct() {
    use layer_contract::options_are_one_serde_struct as check;
    check::<MetricsOptions>(&["disable", "path", "access", "format", "families"]);
    check::<FamilyOptions>(&[
        "requests",
        "errors",
        "bodies",
        "connections",
        "tasks",
        "middleware",
        "static",
        "process",
    ]);
    check::<AppMetricsOptions>(&["prefix", "options"]);
}

mod route_label {
    layer_contract::suite!(metrics_route::RouteLabelLayer);
}
