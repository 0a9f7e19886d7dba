//! What is measured in process: each layer and each whole stack, ours and the peer's.

use std::{
    fmt::Debug,
    hint::black_box,
    pin::pin,
    task::{Context, Poll, Waker},
};

use axum::{
    body::{Body, HttpBody},
    extract::Request,
    http::{HeaderValue, Response, Uri, header},
};
use kit::{
    Kit,
    cors_glob::{CorsLayer, CorsOptions},
    log_output::{LogOptions, LogOutput, WhenFull},
    secure_headers::{Header, SecureHeadersLayer, SecureHeadersOptions},
};
use peer_tower::{app, tower_http::catch_panic::CatchPanicLayer};
use tower::{Layer, Service};

use crate::Result;

pub(crate) const ORIGIN: &str = "https://shop.example.com";

/// A service that can be given `GET /hello` from an allowed origin.
pub trait Exercise: Clone + Send {
    /// Sends that many requests, one after another, and reads each response to its end.
    fn exercise(&mut self, requests: usize);
}

fn at_once<T>(polled: Poll<T>) -> T {
    let Poll::Ready(value) = polled else { panic!("nothing in this app waits") };
    value
}

impl<S, B> Exercise for S
where
    S: Service<Request, Response = Response<B>, Error: Debug> + Clone + Send,
    B: HttpBody<Error: Debug>,
{
    fn exercise(&mut self, requests: usize) {
        let cx = &mut Context::from_waker(Waker::noop());
        for _ in 0..requests {
            let mut request = Request::new(Body::empty());
            *request.uri_mut() = Uri::from_static("/hello");
            request.headers_mut().insert(header::HOST, HeaderValue::from_static("localhost"));
            request.headers_mut().insert(header::ORIGIN, HeaderValue::from_static(ORIGIN));

            at_once(self.poll_ready(cx)).expect("it is ready");
            let (head, body) = at_once(pin!(self.call(request)).poll(cx)).expect("it answers").into_parts();
            assert!(black_box(&head).status.is_success());
            // As hyper does, it does not ask a body that says it has ended.
            let mut body = pin!(body);
            while !body.is_end_stream() && black_box(at_once(body.as_mut().poll_frame(cx))).is_some() {}
        }
    }
}

/// Measures something about a service.
pub trait Meter {
    /// How much more of it a request takes than on the bare router.
    fn added(&self, service: impl Exercise) -> f64;
}

fn eight_headers() -> SecureHeadersOptions {
    let options = SecureHeadersOptions::default().content_security_policy("default-src 'self'".into());
    options
        .x_dns_prefetch_control(Header::Off)
        .x_download_options(Header::Off)
        .x_permitted_cross_domain_policies(Header::Off)
}

/// The default preset with CORS on, or the preset cut down to the peers' work.
pub fn kit(is_same_work: bool) -> Kit {
    let builder = Kit::builder(kit::package!()).config(|sources| {
        let sources = sources.set("host", "127.0.0.1").set("http.cors.origins", ["*.example.com"]);
        // Or a dropped line would count as speed.
        let sources = sources.set("log.whenFull", "block");
        if !is_same_work {
            return sources;
        }
        sources
            .set("http.helmet", eight_headers())
            .set("http.etag.disable", true)
            .set("http.conditionalGet.disable", true)
    });
    builder.build()
}

/// Measures the case of this name.
pub fn measure(case: &str, meter: &impl Meter) -> Result<f64> {
    Ok(match case {
        "same work" | "default preset" => meter.added(kit(case == "same work").into_layer()?.layer(app())),
        "peer same work" => {
            peer_tower::install_logs();
            meter.added(peer_tower::stack())
        }
        "request id" => meter.added(kit::rid::RequestIdLayer::default().layer(app())),
        "peer request id" => meter.added(peer_tower::request_id!().layer(app())),
        "response time" => meter.added(kit::resp_time::ResponseTimeLayer::default().layer(app())),
        "peer response time" => meter.added(axum::middleware::from_fn(peer_tower::response_time).layer(app())),
        "CORS" => meter.added(
            CorsLayer::new(CorsOptions::default().origins(["*.example.com"]).expose_headers(["x-request-id"]))?
                .layer(app()),
        ),
        "peer CORS" => meter.added(peer_tower::cors().layer(app())),
        "8 security headers" => meter.added(SecureHeadersLayer::new(eight_headers())?.layer(app())),
        "peer 8 security headers" => meter.added(peer_tower::security_headers!().layer(app())),
        "panic catching" => meter.added(kit::err_envelope::ErrorLayer::default().layer(app())),
        "peer panic catching" => meter.added(CatchPanicLayer::new().layer(app())),
        // Inside the router, where both can label by template.
        "metrics" => meter.added(app().layer(kit::metrics_route::Metrics::default().record_layer()).with_state(())),
        "peer metrics" => meter.added(app().layer(peer_tower::PrometheusMetricLayer::pair().0).with_state(())),
        "span and log line" => {
            let _batching = LogOutput::builder(LogOptions::default().when_full(WhenFull::Block))
                .package("bench", "1")
                .build()?
                .install();
            meter.added(kit::req_log::RequestLogLayer::default().layer(app()))
        }
        "peer span and log line" => {
            peer_tower::install_logs();
            meter.added(peer_tower::trace!().layer(app()))
        }
        "ETag" => meter.added(kit::cond_get::ConditionalLayer::default().layer(app())),
        "probes" => meter.added(kit::probes::Probes::default().layer().layer(app())),
        "open gate" => meter.added(kit::delay_gate::Gate::default().layer().layer(app())),
        "limits" => meter.added(kit::lifecycle::LimitsLayer::new(Default::default())?.layer(app())),
        "drain" => meter.added(kit::lifecycle::Drain::default().layer().layer(app())),
        _ => return Err(format!("there is no case {case:?}").into()),
    })
}
