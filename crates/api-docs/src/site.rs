//! The routes, and what they keep between requests.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use http::{HeaderValue, Response, StatusCode, header::*};
use layer_core::{
    Answer, Asked, BuiltinRoute, JSON, SettingError,
    freshness::{Condition, tag_of},
    reply,
};
use serde_json::Value;

use crate::{
    ApiDocsOptions,
    document::Document,
    layer::bare,
    page::{self, Layout, Links},
    viewer::Shell,
};

const HTML: HeaderValue = HeaderValue::from_static("text/html; charset=utf-8");
const CSS: HeaderValue = HeaderValue::from_static("text/css; charset=utf-8");
const SCRIPT: HeaderValue = HeaderValue::from_static("text/javascript; charset=utf-8");

/// A reply that is made once.
struct Tagged {
    body: Bytes,
    content_type: HeaderValue,
    tag: HeaderValue,
}

impl Tagged {
    fn new(content_type: HeaderValue, body: impl Into<Bytes>) -> Self {
        let body = body.into();
        Self { tag: tag_of(&body), body, content_type }
    }

    fn reply(&self, asked: &Asked<'_>) -> Response<Bytes> {
        let mut headers = HeaderMap::new();
        headers.insert(ETAG, self.tag.clone());
        // Private, since a guard may stand in front.
        headers.insert(CACHE_CONTROL, HeaderValue::from_static("private, no-cache"));
        let mut response = match Condition::of(asked.headers) {
            Some(condition) if condition.is_fresh(&headers) => bare(StatusCode::NOT_MODIFIED),
            _ => reply(StatusCode::OK, self.content_type.clone(), self.body.clone()),
        };
        response.headers_mut().extend(headers);
        response
    }
}

/// Answers with what `make` makes of the version that was asked for, the first time that it is.
fn per_version(
    document: Arc<Document>,
    make: impl Fn(Value, Option<&str>) -> Tagged,
) -> impl Fn(Asked<'_>) -> Response<Bytes> {
    // The last is for all versions together.
    let made: Vec<_> = (0..=document.versions.len()).map(|_| OnceLock::new()).collect();
    move |asked| {
        let mut query = form_urlencoded::parse(asked.query.unwrap_or_default().as_bytes());
        let version = query.find(|(name, value)| name == "version" && !value.is_empty()).map(|(_, value)| value);
        let index = match version.as_deref() {
            Some(version) => document.versions.iter().position(|known| known == version),
            None => Some(document.versions.len()),
        };
        let Some(index) = index else { return bare(StatusCode::NOT_FOUND) };
        made[index].get_or_init(|| make(document.assemble(version.as_deref()), version.as_deref())).reply(&asked)
    }
}

pub(crate) fn routes(
    document: Document,
    ApiDocsOptions { openapi, docs }: &ApiDocsOptions,
    layout: Option<Layout>,
) -> Result<Vec<BuiltinRoute>, SettingError> {
    let document = Arc::new(document);
    let json = per_version(document.clone(), |document, _| Tagged::new(JSON, document.to_string()));
    let mut routes = vec![BuiltinRoute::new("openapi.path", &openapi.path, move |asked| Answer::Now(json(asked)))?];
    if docs.disable {
        return Ok(routes);
    }

    let shell = Shell::new(docs).map_err(|error| error.under("docs"))?;
    let links =
        Links { document: openapi.path.clone(), assets: docs.path.trim_end_matches('/').into(), try_it: docs.try_it };
    let (policy, assets) = match &shell {
        Some(shell) => (shell.policy(), vec![("viewer.js", SCRIPT, include_str!("../assets/viewer.js"))]),
        None => (
            page::POLICY,
            vec![
                ("page.css", CSS, include_str!("../assets/page.css")),
                ("page.js", SCRIPT, include_str!("../assets/page.js")),
                ("try-it.js", SCRIPT, include_str!("../assets/try-it.js")),
            ],
        ),
    };
    let asset_path = links.assets.clone();
    let html = per_version(document, move |document, version| {
        let page = match &shell {
            Some(shell) => shell.page(&document, version, &links),
            None => page::render(&document, version, &links),
        };
        Tagged::new(HTML, layout.as_ref().map_or_else(|| page::plain_layout(&page), |layout| layout(&page)))
    });
    routes.push(BuiltinRoute::new("docs.path", &docs.path, move |asked| {
        let mut response = html(asked);
        if response.status() != StatusCode::NOT_FOUND {
            response.headers_mut().insert(CONTENT_SECURITY_POLICY, policy.clone());
        }
        Answer::Now(response)
    })?);
    for (name, content_type, text) in assets {
        let (path, asset) = (format!("{asset_path}/{name}"), Tagged::new(content_type, text));
        routes.push(BuiltinRoute::new("docs.path", &path, move |asked| Answer::Now(asset.reply(&asked)))?);
    }
    Ok(routes)
}
