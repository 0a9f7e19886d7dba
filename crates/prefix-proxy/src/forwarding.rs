//! What a hop takes out of the headers, and what it puts in.

use http::{
    HeaderMap, HeaderName, HeaderValue, StatusCode, Version,
    header::{CONNECTION, CONTENT_LENGTH, COOKIE, HOST, TE, TRANSFER_ENCODING, UPGRADE},
    request::Parts,
};
use layer_core::{
    ClientAddr, Identity, Refusal, RequestContext, RequestId, SettingError,
    headers::{host, items, reads_as, remove_where},
    settings,
};

use crate::refusal;

const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
const FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
const FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");
pub(crate) const FORWARDED_PREFIX: HeaderName = HeaderName::from_static("x-forwarded-prefix");

fn is_hop_by_hop(name: &HeaderName) -> bool {
    matches!(
        name.as_str(),
        "connection"
            | "keep-alive"
            | "proxy-authenticate"
            | "proxy-authorization"
            | "proxy-connection"
            | "te"
            | "transfer-encoding"
            | "upgrade"
    )
}

/// Whether an upstream might believe the header, as a proxy's word on where a request came from or was going.
fn is_a_proxys_word(name: &str) -> bool {
    const OTHERS: [&str; 8] = [
        "forwarded",
        "x-real-ip",
        "x-client-ip",
        "true-client-ip",
        "cf-connecting-ip",
        "x-original-url",
        "x-rewrite-url",
        "proxy",
    ];
    name.get(.."x-forwarded-".len()).is_some_and(|start| reads_as(start, "x-forwarded-"))
        || OTHERS.iter().any(|other| reads_as(name, other))
}

fn has_item(headers: &HeaderMap, name: &HeaderName, item: &str) -> bool {
    items(headers, name).any(|given| given.eq_ignore_ascii_case(item.as_bytes()))
}

/// Any other upgrade, as to h2c, would be a tunnel past the routes and their auth.
pub(crate) fn is_websocket(headers: &HeaderMap) -> bool {
    headers.get(UPGRADE).is_some_and(|protocol| protocol.as_bytes().eq_ignore_ascii_case(b"websocket"))
}

/// Also removes what `is_unwanted`. `Connection` cannot remove a value that `is_ours`.
fn strip_hop(
    headers: &mut HeaderMap,
    is_unwanted: impl Fn(&HeaderName) -> bool,
    is_ours: impl Fn(&HeaderValue) -> bool,
) {
    let is_usual = |item: &[u8]| item.eq_ignore_ascii_case(b"keep-alive");
    let named: Vec<_> =
        items(headers, &CONNECTION).filter(|item| !is_usual(item)).flat_map(HeaderName::from_bytes).collect();
    for name in named {
        if name != TRANSFER_ENCODING && !headers.get_all(&name).iter().all(&is_ours) {
            headers.remove(name);
        }
    }
    if headers.contains_key(TRANSFER_ENCODING) {
        headers.remove(CONTENT_LENGTH);
    }
    remove_where(headers, |name| is_hop_by_hop(name) || is_unwanted(name));
}

fn offer_websocket(headers: &mut HeaderMap) {
    let _ = headers.try_insert(CONNECTION, HeaderValue::from_static("upgrade"));
    let _ = headers.try_insert(UPGRADE, HeaderValue::from_static("websocket"));
}

pub(crate) fn clean_response(headers: &mut HeaderMap, is_upgrade: bool) {
    strip_hop(headers, |_| false, |_| false);
    if is_upgrade {
        offer_websocket(headers);
    }
}

/// Cleans requests before a route's own layers see them, so that those judge what the upstream will get.
#[derive(Debug)]
pub(crate) struct Forwarding {
    trusted: Vec<HeaderName>,
}

impl Forwarding {
    pub(crate) fn new(trusted: &[String]) -> Result<Self, SettingError> {
        let trusted = trusted.iter().map(|name| settings::header_name("trustedHeaders", name));
        Ok(Self { trusted: trusted.collect::<Result<_, _>>()? })
    }

    pub(crate) fn prepare(&self, head: &mut Parts) -> Result<(), &'static Refusal> {
        const ODD_CODING: Refusal =
            refusal(StatusCode::BAD_REQUEST, "bad_coding", "The only transfer coding is chunked");
        let Parts { headers, extensions, uri, version, .. } = head;
        if items(headers, &TRANSFER_ENCODING).any(|coding| !coding.eq_ignore_ascii_case(b"chunked")) {
            return Err(&ODD_CODING);
        }
        let context = RequestContext::of(extensions);
        let trusted =
            if context.is_some_and(|context| context.client_addr().is_some()) { &self.trusted[..] } else { &[] };
        let host = match uri.authority() {
            None => headers.get(HOST).cloned(),
            Some(_) => host(uri, headers).and_then(|host| HeaderValue::from_bytes(host).ok()),
        };
        let wants_trailers = has_item(headers, &TE, "trailers");
        let wants_websocket = is_websocket(headers) && has_item(headers, &CONNECTION, "upgrade");

        let is_unwanted =
            |name: &HeaderName| name == "expect" || (is_a_proxys_word(name.as_str()) && !trusted.contains(name));
        strip_hop(headers, is_unwanted, |value| {
            extensions.get().map(RequestId::header_value) == Some(value)
                || extensions.get().map(Identity::header_value) == Some(value)
        });
        if wants_websocket {
            offer_websocket(headers);
        }
        if *version >= Version::HTTP_2 {
            join_cookies(headers);
        }
        if let Some(host) = &host {
            let _ = headers.try_insert(HOST, host.clone());
        }
        let client = ClientAddr::of(extensions)
            .and_then(|client| HeaderValue::from_str(layer_core::write_ip(client.0, &mut [0; _])).ok());
        let scheme =
            HeaderValue::from_static(if context.is_some_and(RequestContext::is_tls) { "https" } else { "http" });
        let trailers = wants_trailers.then(|| HeaderValue::from_static("trailers"));
        for (name, value) in
            [(FORWARDED_FOR, client), (FORWARDED_HOST, host), (FORWARDED_PROTO, Some(scheme)), (TE, trailers)]
        {
            if let Some(value) = value
                && let Ok(entry) = headers.try_entry(name)
            {
                let _ = entry.or_try_insert(value);
            }
        }
        Ok(())
    }
}

/// HTTP/2 splits the header, and HTTP/1 must have one line.
fn join_cookies(headers: &mut HeaderMap) {
    if headers.get_all(COOKIE).iter().nth(1).is_some() {
        let crumbs: Vec<_> = headers.get_all(COOKIE).iter().map(HeaderValue::as_bytes).collect();
        if let Ok(joined) = HeaderValue::try_from(crumbs.join(&b"; "[..])) {
            headers.insert(COOKIE, joined);
        }
    }
}
