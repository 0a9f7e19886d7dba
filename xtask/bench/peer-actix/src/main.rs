//! The same work on actix-web, on the loopback port `PORT`.

use std::{
    io::{self, BufWriter},
    sync::Mutex,
    time::Instant,
};

use actix_cors::Cors;
use actix_web::{
    App, Error, HttpMessage, HttpServer,
    body::MessageBody,
    dev::{Service, ServiceRequest, ServiceResponse},
    error::ErrorInternalServerError,
    http::header::HeaderName,
    middleware::DefaultHeaders,
    web,
};
use actix_web_prom::PrometheusMetricsBuilder;
use futures_util::FutureExt;
use tracing::Span;
use tracing_actix_web::{RequestId, RootSpanBuilder, TracingLogger};
use tracing_subscriber::{filter::LevelFilter, layer::SubscriberExt};

#[derive(serde::Serialize)]
struct Hello {
    hello: &'static str,
}

/// Only the fields that the other stacks log; the default span has four times as many.
struct LeanSpan;

impl RootSpanBuilder for LeanSpan {
    fn on_request_start(request: &ServiceRequest) -> Span {
        let id = request.extensions().get::<RequestId>().copied();
        tracing::info_span!(
            "request",
            reqId = id.map(tracing::field::display),
            method = request.method().as_str(),
            path = request.path()
        )
    }

    fn on_request_end<B: MessageBody>(span: Span, outcome: &Result<ServiceResponse<B>, Error>) {
        let took = outcome.as_ref().ok().and_then(|response| response.headers().get("x-response-time")?.to_str().ok());
        let status = outcome.as_ref().map_or(500, |response| response.status().as_u16());
        tracing::info!(parent: &span, status, durationMs = took, "request ended");
    }
}

fn security_headers() -> DefaultHeaders {
    [
        ("content-security-policy", "default-src 'self'"),
        ("cross-origin-opener-policy", "same-origin"),
        ("origin-agent-cluster", "?1"),
        ("referrer-policy", "no-referrer"),
        ("strict-transport-security", "max-age=31536000; includeSubDomains"),
        ("x-content-type-options", "nosniff"),
        ("x-frame-options", "SAMEORIGIN"),
        ("x-xss-protection", "0"),
    ]
    .into_iter()
    .fold(DefaultHeaders::new(), DefaultHeaders::add)
}

fn cors() -> Cors {
    Cors::default().allow_any_method().allow_any_header().expose_headers(["x-request-id"]).allowed_origin_fn(
        |origin, _| {
            let label = origin.as_bytes().strip_prefix(b"https://").and_then(|host| host.strip_suffix(b".example.com"));
            label.is_some_and(|label| !label.is_empty() && !label.contains(&b'.'))
        },
    )
}

fn stamp<B>(mut response: ServiceResponse<B>, started: Instant) -> Result<ServiceResponse<B>, Error> {
    let id = response.request().extensions().get::<RequestId>().map(ToString::to_string).unwrap_or_default();
    let millis = format!("{:.3}ms", started.elapsed().as_secs_f64() * 1000.0);
    response.headers_mut().insert(const { HeaderName::from_static("x-request-id") }, id.try_into()?);
    response.headers_mut().insert(const { HeaderName::from_static("x-response-time") }, millis.try_into()?);
    Ok(response)
}

fn main() -> io::Result<()> {
    let json =
        json_subscriber::layer().flatten_event(true).with_span_list(false).flatten_current_span_on_top_level(true);
    let json = json.with_current_span(false).with_writer(Mutex::new(BufWriter::with_capacity(64 << 10, io::stdout())));
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(LevelFilter::INFO).with(json))
        .map_err(io::Error::other)?;

    let metrics = PrometheusMetricsBuilder::new("app").endpoint("/metrics").build().map_err(io::Error::other)?;
    let app = move || {
        App::new()
            .wrap_fn(|request, inner| {
                let started = Instant::now();
                let caught = std::panic::AssertUnwindSafe(inner.call(request)).catch_unwind();
                caught.map(move |outcome| stamp(outcome.map_err(|_| ErrorInternalServerError("panic"))??, started))
            })
            .wrap(cors())
            .wrap(security_headers())
            .wrap(metrics.clone())
            .wrap(TracingLogger::<LeanSpan>::new())
            .route("/hello", web::get().to(async || web::Json(Hello { hello: "world" })))
    };
    let addr = format!("127.0.0.1:{}", std::env::var("PORT").unwrap_or_default());
    actix_web::rt::System::new().block_on(async { HttpServer::new(app).tcp_nodelay(true).bind(addr)?.run().await })
}
