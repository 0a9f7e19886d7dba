//! How many allocations each layer, and the preset, add to a request. Counts are exact, so they can be tests.

use std::{convert::Infallible, fmt::Debug, pin::pin};

use axum::{Router, routing::get};
use futures_util::FutureExt;
use http::{HeaderValue, Response, Uri, header::ORIGIN};
use http_body::Body as HttpBody;
use kit::{
    Body, Kit, Request,
    cors_glob::{CorsLayer, CorsOptions},
    log_output::{LogOptions, LogOutput},
};
use tower::{Layer, Service, ServiceExt};

fn app() -> Router {
    Router::new().route("/hello", get(async || ([("content-type", "text/plain")], "hi"))).with_state(())
}

fn per_request<B: HttpBody<Error: Debug>>(
    mut service: impl Service<Request, Response = Response<B>, Error = Infallible>,
) -> u64 {
    const REQUESTS: u64 = 200;
    let mut send = || {
        for _ in 0..REQUESTS {
            // Static parts clone with no allocation, as those that hyper has parsed do.
            let origin = HeaderValue::from_static("https://shop.example.com");
            let request =
                http::Request::get(Uri::from_static("/hello")).header(ORIGIN, origin).body(Body::empty()).unwrap();
            let response = (&mut service).oneshot(request).now_or_never().unwrap().unwrap();
            assert_eq!(response.status(), 200);
            let mut body = pin!(response.into_body());
            while std::future::poll_fn(|cx| body.as_mut().poll_frame(cx)).now_or_never().unwrap().is_some() {}
        }
    };
    send();
    // The remainder is the log's buffer, which grows now and then.
    let count = allocation_counter::measure(send).count_total;
    assert!(count % REQUESTS < 10, "{count} allocations in {REQUESTS} requests");
    count / REQUESTS
}

#[tokio::test]
async fn each_layer_and_the_preset_keep_their_budgets() {
    let _logs = LogOutput::builder(LogOptions::default()).writer(std::io::sink()).build().unwrap().install();
    let vars = [("APP_ENV", "production")];
    let kit = Kit::builder(kit::package!())
        .config(|sources| sources.vars(vars).set("http.cors.origins", ["*.example.com"]))
        .build();
    // The kit's hook would log a failure to the sink.
    drop(std::panic::take_hook());
    let cors = CorsLayer::new(CorsOptions::default().origins(["*.example.com"])).unwrap();

    let bare = per_request(app());
    macro_rules! added {
        ($($name:literal: $layer:expr => $budget:literal,)*) => {
            assert_eq!([$(($name, per_request($layer.layer(app())) - bare)),*], [$(($name, $budget)),*]);
        };
    }
    added! {
        "rid": kit::rid::RequestIdLayer::default() => 2,
        "resp-time": kit::resp_time::ResponseTimeLayer::default() => 1,
        "req-log": kit::req_log::RequestLogLayer::default() => 4,
        "metrics-route": kit::metrics_route::Metrics::default().layer() => 3,
        "secure-headers": kit::secure_headers::SecureHeadersLayer::default() => 3,
        "cors-glob": cors => 0,
        "err-envelope": kit::err_envelope::ErrorLayer::default() => 0,
        "cond-get": kit::cond_get::ConditionalLayer::default() => 1,
        "probes": kit::probes::Probes::default().layer() => 0,
        "delay-gate": kit::delay_gate::Gate::default().layer() => 0,
        "limits": kit::lifecycle::LimitsLayer::new(Default::default()).unwrap() => 1,
        "drain": kit::lifecycle::Drain::default().layer() => 0,
        "the default preset": kit.into_layer().unwrap() => 14,
    }
}
