//! Who may be given a stored response.

use http::{
    Extensions, HeaderMap, HeaderName, Uri,
    header::{AUTHORIZATION, CONNECTION, COOKIE, VARY},
};
use layer_core::{Identity, headers};
use smallvec::SmallVec;

use crate::directives::Directives;

pub(crate) type Key = SmallVec<[u8; 128]>;

/// The host in lower case, a space, and the path with its query.
#[inline]
pub(crate) fn key(host: &[u8], target: &str) -> Key {
    let mut key = Key::from_slice(host);
    key.make_ascii_lowercase();
    key.push(b' ');
    key.extend_from_slice(target.as_bytes());
    key
}

pub(crate) fn target(uri: &Uri) -> &str {
    uri.path_and_query().map_or("", |target| target.as_str())
}

/// The key of what `reference` names from the URL of `base`. None if that is on another host.
pub(crate) fn neighbour(base: &[u8], reference: &str) -> Option<Key> {
    let (host, from) = str::from_utf8(base).ok()?.rsplit_once(' ')?;
    let reference = reference.split('#').next().filter(|reference| !reference.is_empty())?;
    if reference.contains("://") && !reference.starts_with('/') {
        let url = Uri::try_from(reference).ok().filter(|url| url.authority().is_some_and(|named| named == host))?;
        return Some(key(host.as_bytes(), target(&url)));
    }
    let folder = if reference.starts_with('/') { "" } else { &from[..=from.split('?').next()?.rfind('/')?] };
    Some(key(host.as_bytes(), &[folder, reference].concat()))
}

/// A request, as far as the store cares.
#[derive(Clone, Copy)]
pub(crate) struct Caller<'a> {
    pub(crate) headers: &'a HeaderMap,
    pub(crate) is_known: bool,
    pub(crate) ignored: &'a [HeaderName],
}

pub(crate) fn is_known(headers: &HeaderMap, extensions: &Extensions) -> bool {
    headers.contains_key(AUTHORIZATION) || headers.contains_key(COOKIE) || extensions.get::<Identity>().is_some()
}

/// What a response says about who may share it.
#[derive(Debug, PartialEq)]
pub(crate) struct Audience {
    vary: Box<[HeaderName]>,
    is_public: bool,
}

impl Audience {
    /// None if there is no telling.
    pub(crate) fn of(response: &HeaderMap, says: &Directives) -> Option<Self> {
        let name = |name| HeaderName::from_bytes(name).ok().filter(|name| name != "*");
        Some(Self { vary: headers::items(response, &VARY).map(name).collect::<Option<_>>()?, is_public: says.public })
    }

    /// All that must be the same in two requests for them to share a response. None if this caller shares none.
    #[inline]
    pub(crate) fn selector(&self, caller: Caller<'_>) -> Option<Key> {
        if caller.is_known && !self.is_public {
            return None;
        }
        let counts = |name: &HeaderName| match name.as_str() {
            "x-forwarded-host" | "x-forwarded-proto" | "x-forwarded-port" | "x-forwarded-prefix" => true,
            usual => !self.is_public && !is_usual(usual) && !caller.ignored.contains(name),
        };
        let mut names: SmallVec<[_; 8]> = caller.headers.keys().filter(|name| counts(name)).chain(&self.vary).collect();
        names.sort_unstable_by_key(|name| name.as_str());
        let mut selector = Key::new();
        for name in names {
            // Neither a name nor a value can hold a line break.
            for value in caller.headers.get_all(name) {
                [name.as_str().as_bytes(), b"\r", value.as_bytes(), b"\n"]
                    .iter()
                    .for_each(|part| selector.extend_from_slice(part));
            }
        }
        Some(selector)
    }
}

impl Caller<'_> {
    /// Whether anything in it may tell who is calling.
    pub(crate) fn is_distinct(self) -> bool {
        let is_telling = |name: &HeaderName| !is_usual(name.as_str()) && !self.ignored.contains(name);
        self.is_known || self.headers.keys().any(is_telling)
    }

    /// A proxy inside us would remove what `Connection` names, so the answer would not be for these headers.
    pub(crate) fn hides_headers(self) -> bool {
        let is_plain = |item: &[u8]| item.eq_ignore_ascii_case(b"keep-alive") || item.eq_ignore_ascii_case(b"close");
        !headers::items(self.headers, &CONNECTION).all(is_plain)
    }
}

/// Whether it is a header of browsers, proxies or tracing that no service authenticates by.
fn is_usual(name: &str) -> bool {
    matches!(
        name,
        "host"
            | "user-agent"
            | "accept"
            | "accept-encoding"
            | "accept-language"
            | "accept-charset"
            | "referer"
            | "origin"
            | "connection"
            | "keep-alive"
            | "te"
            | "content-length"
            | "content-type"
            | "cache-control"
            | "pragma"
            | "if-none-match"
            | "if-modified-since"
            | "dnt"
            | "priority"
            | "upgrade-insecure-requests"
            | "sec-gpc"
            | "sec-purpose"
            | "save-data"
            | "x-requested-with"
            | "via"
            | "cdn-loop"
            | "forwarded"
            | "x-real-ip"
            | "x-forwarded-for"
            | "x-forwarded-host"
            | "x-forwarded-proto"
            | "x-forwarded-port"
            | "x-forwarded-prefix"
            | "cf-ray"
            | "cf-connecting-ip"
            | "x-request-id"
            | "x-request-name"
            | "x-correlation-id"
            | "traceparent"
            | "tracestate"
            | "baggage"
            | "b3"
            | "sentry-trace"
            | "x-amzn-trace-id"
            | "x-cloud-trace-context"
    ) || ["sec-fetch-", "sec-ch-", "x-b3-"].iter().any(|family| name.starts_with(family))
}
