//! The route that serves the registry.

use std::{fmt, sync::Arc};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Response, StatusCode, header::CACHE_CONTROL};
use layer_core::{Answer, BuiltinRoute, JSON, SettingError, TEXT, headers::accept_quality, reply};
use parking_lot::Mutex;
use prometheus_client::{
    encoding::{prometheus_text, text as open_metrics},
    registry::Registry,
};

use crate::{MetricsFormat, MetricsOptions, app::Catalog, json};

const DISABLED: &str = r#"{"status":"disabled","message":"Metrics are turned off by the `disable` setting"}"#;

pub(crate) fn route(options: &MetricsOptions, catalog: Arc<Mutex<Catalog>>) -> Result<BuiltinRoute, SettingError> {
    let (is_disabled, preferred) = (options.disable, options.format);
    let route = BuiltinRoute::new("path", &options.path, move |asked| {
        let mut response = if is_disabled {
            reply(StatusCode::SERVICE_UNAVAILABLE, JSON, DISABLED)
        } else {
            render(&catalog.lock().registry, negotiate(asked.headers, preferred)).unwrap_or_else(|fmt::Error| {
                tracing::error!("a metric or collector in the registry could not be encoded");
                reply(StatusCode::INTERNAL_SERVER_ERROR, TEXT, "A metric could not be encoded")
            })
        };
        response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
        Answer::Now(response)
    })?;
    Ok(route.operational().access(options.access).described("Metrics"))
}

fn negotiate(headers: &HeaderMap, preferred: MetricsFormat) -> MetricsFormat {
    let quality = |format: &MetricsFormat| {
        let media_type = match format {
            MetricsFormat::Prometheus => "text/plain",
            MetricsFormat::OpenMetrics => "application/openmetrics-text",
            MetricsFormat::Json => "application/json",
        };
        accept_quality(headers, media_type)
    };
    // Of equals, the last one wins.
    let formats = [MetricsFormat::Json, MetricsFormat::OpenMetrics, MetricsFormat::Prometheus, preferred];
    formats.into_iter().max_by_key(quality).unwrap_or(preferred)
}

fn render(registry: &Registry, format: MetricsFormat) -> Result<Response<Bytes>, fmt::Error> {
    const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    let mut text = String::new();
    if format == MetricsFormat::OpenMetrics {
        open_metrics::encode(&mut text, registry)?;
        return Ok(reply(StatusCode::OK, HeaderValue::from_static(OPEN_METRICS), text));
    }
    prometheus_text::encode(&mut text, registry)?;
    Ok(if format == MetricsFormat::Json {
        reply(StatusCode::OK, JSON, json::from_text(&text).ok_or(fmt::Error)?.to_string())
    } else {
        reply(StatusCode::OK, HeaderValue::from_static(prometheus_text::CONTENT_TYPE), text)
    })
}
