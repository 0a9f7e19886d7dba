//! The app that every stack serves, and the best tower stack that we could build from other crates.

use std::{
    convert::Infallible,
    io::{self, BufWriter, Stdout},
    sync::{LazyLock, Mutex},
    time::{Duration, Instant},
};

use axum::{
    Json, Router,
    body::{Body, Bytes},
    extract::Request,
    http::{self, HeaderName, HeaderValue, Method, StatusCode},
    middleware::Next,
    response::Response,
    routing::{get, post},
    serve::ListenerExt,
};
use futures_util::{StreamExt, stream};
use tower::{Service, ServiceBuilder, ServiceExt, make::Shared};
use tower_http::{
    cors::{AllowHeaders, AllowOrigin, CorsLayer},
    set_header::SetResponseHeaderLayer,
};
use tracing::Span;
use tracing_subscriber::{filter::LevelFilter, layer::SubscriberExt};

#[derive(serde::Serialize)]
struct Hello {
    hello: &'static str,
}

/// The app, with none of the work.
pub fn app() -> Router {
    static MEBIBYTE: LazyLock<Bytes> = LazyLock::new(|| vec![b'x'; 1 << 20].into());
    let chunks = || stream::repeat(Ok::<_, Infallible>(Bytes::from_static(&[b'x'; 100]))).take(10_000);
    Router::new()
        .route("/hello", get(async || Json(Hello { hello: "world" })))
        .route("/fail", get(async || (StatusCode::INTERNAL_SERVER_ERROR, "the database is down")))
        .route("/big", get(async || MEBIBYTE.clone()))
        .route("/upload", post(async |body: Bytes| body.len().to_string()))
        .route("/stream", get(async move || Body::from_stream(chunks())))
        .with_state(())
}

/// One JSON line per event, through a buffer to stdout.
pub fn install_logs() {
    let buffered: Mutex<BufWriter<Stdout>> = Mutex::new(BufWriter::with_capacity(64 << 10, io::stdout()));
    let json =
        json_subscriber::layer().flatten_event(true).with_span_list(false).flatten_current_span_on_top_level(true);
    let subscriber = tracing_subscriber::registry()
        .with(LevelFilter::INFO)
        .with(json.with_current_span(false).with_writer(buffered));
    tracing::subscriber::set_global_default(subscriber).expect("there is no other subscriber");
}

/// For `from_fn`.
pub async fn response_time(request: Request, next: Next) -> Response {
    let started = Instant::now();
    let mut response = next.run(request).await;
    let millis = format!("{:.3}ms", started.elapsed().as_secs_f64() * 1000.0);
    response
        .headers_mut()
        .insert(const { HeaderName::from_static("x-response-time") }, millis.try_into().expect("digits"));
    response
}

/// Allows `https://*.example.com`.
pub fn cors() -> CorsLayer {
    let is_subdomain = |origin: &HeaderValue, _: &_| {
        let label = origin.as_bytes().strip_prefix(b"https://").and_then(|host| host.strip_suffix(b".example.com"));
        label.is_some_and(|label| !label.is_empty() && !label.contains(&b'.'))
    };
    CorsLayer::new()
        .allow_origin(AllowOrigin::predicate(is_subdomain))
        .allow_methods([Method::GET, Method::HEAD, Method::PUT, Method::POST, Method::DELETE, Method::PATCH])
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers([HeaderName::from_static("x-request-id")])
        .max_age(Duration::from_secs(600))
}

/// For `security_headers!`.
pub fn header(name: &'static str, value: &'static str) -> SetResponseHeaderLayer<HeaderValue> {
    SetResponseHeaderLayer::if_not_present(HeaderName::from_static(name), HeaderValue::from_static(value))
}

/// For `trace!`.
pub fn span<B>(request: &http::Request<B>) -> Span {
    let id = request.headers().get("x-request-id").and_then(|id| id.to_str().ok());
    tracing::info_span!("request", reqId = id, method = request.method().as_str(), path = request.uri().path())
}

/// For `trace!`.
pub fn log<B>(response: &http::Response<B>, latency: Duration, _: &Span) {
    tracing::info!(status = response.status().as_u16(), durationMs = latency.as_secs_f64() * 1000.0, "request ended");
}

// Macros, because these layers' types are too long to write down.

/// Sets a request id and sends it back.
#[macro_export]
macro_rules! request_id {
    () => {{
        use $crate::tower_http::request_id::*;
        (SetRequestIdLayer::x_request_id(MakeRequestUuid), PropagateRequestIdLayer::x_request_id())
    }};
}

/// Eight security headers.
#[macro_export]
macro_rules! security_headers {
    () => {
        (
            $crate::header("content-security-policy", "default-src 'self'"),
            $crate::header("cross-origin-opener-policy", "same-origin"),
            $crate::header("origin-agent-cluster", "?1"),
            $crate::header("referrer-policy", "no-referrer"),
            $crate::header("strict-transport-security", "max-age=31536000; includeSubDomains"),
            $crate::header("x-content-type-options", "nosniff"),
            $crate::header("x-frame-options", "SAMEORIGIN"),
            $crate::header("x-xss-protection", "0"),
        )
    };
}

/// A span and one event.
#[macro_export]
macro_rules! trace {
    () => {
        $crate::tower_http::trace::TraceLayer::new_for_http()
            .make_span_with($crate::span)
            .on_request(())
            .on_response($crate::log)
            .on_body_chunk(())
            .on_eos(())
    };
}

pub use axum_prometheus::PrometheusMetricLayer;
pub use tower_http;

/// All the work, around the router, where it costs least.
pub fn stack() -> impl Service<Request, Response = Response, Error = Infallible, Future: Send> + Clone + Send + 'static
{
    let (metrics, registry) = PrometheusMetricLayer::pair();
    let app =
        app().route("/metrics", get(async move || registry.render())).route("/ping", get(async || "ok")).with_state(());
    // `from_fn` is innermost, because it clones whatever is inside it for each request.
    ServiceBuilder::new()
        .layer(request_id!())
        .layer(trace!())
        .layer(metrics)
        .layer(security_headers!())
        .layer(cors())
        .layer(tower_http::catch_panic::CatchPanicLayer::new())
        .layer(axum::middleware::from_fn(response_time))
        .service(app)
        .map_response(|response| response.map(Body::new))
}

/// Serves on the loopback port `PORT`.
pub async fn serve<S>(service: S) -> io::Result<()>
where
    S: Service<Request, Response = Response, Error = Infallible, Future: Send> + Clone + Send + 'static,
{
    let listener =
        tokio::net::TcpListener::bind(format!("127.0.0.1:{}", std::env::var("PORT").unwrap_or_default())).await?;
    axum::serve(listener.tap_io(|socket| _ = socket.set_nodelay(true)), Shared::new(service)).await
}
