//! How a cost grows with the size of its job.

use std::time::Instant;

use api_docs::{ApiDocsLayer, ApiDocsOptions, DocsOptions};
use axum::{body::Body, extract::Request};
use kit::{
    Sources,
    cors_glob::{CorsLayer, CorsOptions},
    metrics_route::{Metrics, Peer},
};
use serde_json::{Map, Value, json};
use tower::{Layer, ServiceExt};

use crate::{Result, cases::Exercise, suites::median};

/// Each case, with its usual size and a large one.
pub(crate) const CASES: [(&str, usize, usize); 9] = [
    ("CORS request, a pattern per domain", 10, 1000),
    ("CORS request, all patterns globs on one domain", 10, 1000),
    ("Scrape of series, as text", 1000, 10_000),
    ("Scrape of series, as JSON", 1000, 10_000),
    ("Config of keys, from JSON", 1000, 10_000),
    ("Config of keys, from TOML", 1000, 10_000),
    ("OpenAPI operations, start and first document", 200, 2000),
    ("OpenAPI operations, start and first page", 200, 2000),
    ("OpenAPI operations, the page again", 200, 2000),
];

fn time(mut work: impl FnMut() -> Result) -> Result<f64> {
    let once = |_| {
        let started = Instant::now();
        work().map(|()| started.elapsed().as_nanos() as f64)
    };
    (0..9).map(once).collect::<Result<_>>().map(median)
}

/// The time that the case takes at this size.
pub fn nanos(case: &str, size: usize) -> Result<f64> {
    match CASES.iter().position(|(name, ..)| *name == case).ok_or("there is no such case")? {
        0 => cors((1..size).map(|index| format!("*.tenant{index}.example.org")), "*.example.com"),
        1 => cors((1..size).map(|index| format!("team{index}-*.example.com")), "sh*p.example.com"),
        2 => scrape(size, "text/plain"),
        3 => scrape(size, "application/json"),
        kind @ (4 | 5) => config(size, kind == 5),
        6 => docs(size, "/openapi.json", false),
        kind => docs(size, "/docs", kind == 8),
    }
}

/// The layer alone, around a service that does nothing.
fn cors(others: impl Iterator<Item = String>, matching: &str) -> Result<f64> {
    const REQUESTS: usize = 20_000;
    let layer = CorsLayer::new(CorsOptions::default().origins(others.chain([matching.into()])))?;
    let mut service = layer.layer(tower::service_fn(async |_| Ok::<_, ()>(axum::http::Response::new(String::new()))));
    let request = Request::get("/").header("origin", crate::cases::ORIGIN).body(Body::empty())?;
    let response = tokio::runtime::Handle::current().block_on((&mut service).oneshot(request));
    response
        .ok()
        .filter(|response| response.headers().contains_key("access-control-allow-origin"))
        .ok_or("the origin was refused")?;
    let batch = time(|| {
        service.exercise(REQUESTS);
        Ok(())
    });
    Ok(batch? / REQUESTS as f64)
}

fn scrape(series: usize, accept: &str) -> Result<f64> {
    let metrics = Metrics::default();
    let orders = metrics.counter_by("orders", "Orders", ["customer", "country"])?;
    (0..series).for_each(|index| _ = orders.with([&format!("customer-{index}"), "nz"]).inc());
    time(|| {
        let request = Request::get("/").header("accept", accept).extension(Peer::Unix).body(Body::empty())?;
        let response = tokio::runtime::Handle::current().block_on(metrics.route().oneshot(request))?;
        if response.status().is_success() { Ok(()) } else { Err("the scrape failed".into()) }
    })
}

fn config(keys: usize, is_toml: bool) -> Result<f64> {
    let sections = (0..keys / 10)
        .map(|section| (format!("s{section}"), (0..10).map(|key| (format!("k{key}"), json!("text"))).collect()));
    let sections: Map<String, Value> = sections.collect();
    let folder = tempfile::tempdir()?;
    if is_toml {
        let table =
            |name| format!("[app.{name}]\n{}", (0..10).map(|key| format!("k{key} = 'text'\n")).collect::<String>());
        std::fs::write(folder.path().join("default.toml"), sections.keys().map(table).collect::<String>())?;
    } else {
        std::fs::write(folder.path().join("default.json"), format!("{:#}", json!({ "app": sections })))?;
    }
    time(|| {
        let config = Sources::new().dir(folder.path()).load()?;
        let is_whole = config.get::<Map<String, Value>>("app")? == sections && config.warnings().is_empty();
        if is_whole { Ok(()) } else { Err("the config did not load whole".into()) }
    })
}

/// A schema per four operations, each with ten fields, one of which is another schema.
fn openapi(operations: usize) -> Value {
    let to = |index: usize| json!({ "$ref": format!("#/components/schemas/S{}", index % (operations / 4)) });
    let schema = |index| {
        let fields =
            (0..9).map(|field| (format!("f{field}"), json!({ "type": "string", "description": "A *field*." })));
        (
            format!("S{index}"),
            json!({ "properties": fields.chain([("other".into(), to(index + 1))]).collect::<Value>() }),
        )
    };
    let path = |index| {
        let body = json!({ "description": "It", "content": { "application/json": { "schema": to(index) } } });
        let id = json!({ "name": "id", "in": "path", "schema": { "type": "integer" } });
        let put = json!({ "tags": [format!("t{}", index / 20)], "parameters": [id], "requestBody": body, "responses": { "200": body } });
        (format!("/things{index}/{{id}}"), json!({ "put": put }))
    };
    let (paths, schemas): (Value, Value) =
        ((0..operations).map(path).collect(), (0..operations / 4).map(schema).collect());
    json!({ "openapi": "3.1.0", "paths": paths, "components": { "schemas": schemas } })
}

fn docs(operations: usize, path: &str, is_repeat: bool) -> Result<f64> {
    let (document, options) =
        (openapi(operations), ApiDocsOptions::default().docs(DocsOptions::default().try_it(true)));
    let build = || ApiDocsLayer::builder(&document).mode("development").options(options.clone()).build();
    let ask = |layer: &ApiDocsLayer| -> Result {
        let nothing = tower::service_fn(async |_| Err::<axum::response::Response, _>("the docs did not answer"));
        let asked = layer.layer(nothing).oneshot(Request::get(path).body(Body::empty())?);
        let response = tokio::runtime::Handle::current().block_on(asked)?;
        if response.status().is_success() { Ok(()) } else { Err("the docs failed".into()) }
    };
    let kept = build()?;
    time(|| if is_repeat { ask(&kept) } else { ask(&build()?) })
}
