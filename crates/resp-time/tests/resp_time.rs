//! What the headers say.

use std::{convert::Infallible, time::Instant};

use http::{Request, Response};
use layer_contract::support::{Body, call, get};
use resp_time::{ResponseTimeLayer, ResponseTimeOptions};
use tower::{Layer, service_fn};

layer_contract::suite!(ResponseTimeLayer::default());

/// A 500 with a timing of its own, whose body says how many microseconds the handler took.
async fn respond(options: ResponseTimeOptions) -> Response<String> {
    let app = service_fn(|_: Request<Body>| {
        let called = Instant::now();
        async move {
            tokio::task::yield_now().await;
            let took = called.elapsed().as_micros().to_string();
            Ok::<_, Infallible>(Response::builder().status(500).header("server-timing", "db;dur=1").body(took).unwrap())
        }
    });
    call(ResponseTimeLayer::new(options).unwrap().layer(app), get("/")).await
}

#[tokio::test]
async fn the_time_lies_between_the_handlers_and_the_callers() {
    let started = Instant::now();
    let response = respond(ResponseTimeOptions::default()).await;
    let header = response.headers()["x-response-time"].to_str().unwrap();
    let micros: u128 = header.strip_suffix("ms").unwrap().replace('.', "").parse().unwrap();
    assert!((response.body().parse().unwrap()..=started.elapsed().as_micros()).contains(&micros), "{header}");
    assert_eq!(response.headers().get_all("server-timing").iter().count(), 1);
}

#[tokio::test]
async fn server_timing_keeps_the_handlers_entry() {
    let response = respond(ResponseTimeOptions::default().res_header("x-took").server_timing(true)).await;
    let took = response.headers()["x-took"].to_str().unwrap().trim_end_matches("ms");
    let timings: Vec<_> = response.headers().get_all("server-timing").iter().collect();
    assert_eq!(timings, ["db;dur=1", &format!("total;dur={took}")]);
}

#[tokio::test]
async fn a_disabled_layer_adds_nothing() {
    assert_eq!(respond(ResponseTimeOptions::default().server_timing(true).disable(true)).await.headers().len(), 1);
}

#[test]
fn a_bad_header_is_named() {
    let error = ResponseTimeLayer::new(ResponseTimeOptions::default().res_header("x:y")).unwrap_err();
    assert_eq!(error.setting(), "resHeader");
}

#[cfg(feature = "serde")]
#[test]
fn options_are_one_serde_struct() {
    layer_contract::options_are_one_serde_struct::<ResponseTimeOptions>(&["disable", "resHeader", "serverTiming"]);
}
