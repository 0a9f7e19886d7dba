//! A stored response.

use std::time::SystemTime;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode, header::*, response::Parts};
use layer_core::{
    Final, Hit, Relayed,
    freshness::{Condition, not_modified},
    strip_for_head,
};
use tokio::time::Instant;

use crate::{
    audience::{Audience, Caller},
    freshness::Freshness,
};

/// Appends to those of the caches further upstream, as RFC 9211 asks.
pub(crate) fn report(headers: &mut HeaderMap, status: HeaderValue) {
    let _ = headers.try_append(const { HeaderName::from_static("cache-status") }, status);
}

#[derive(Debug)]
pub(crate) struct Entry {
    status: StatusCode,
    headers: HeaderMap,
    pub(crate) body: Bytes,
    is_relayed: bool,
    pub(crate) audience: Audience,
    selector: Box<[u8]>,
    pub(crate) freshness: Freshness,
}

impl Entry {
    /// With no body yet. None if it could not be given even to `caller` again.
    pub(crate) fn new(head: &Parts, caller: Caller<'_>, audience: Audience, freshness: Freshness) -> Option<Self> {
        let selector = audience.selector(caller)?[..].into();
        // Copied, or each would keep a connection's whole read buffer alive.
        let copy = |(name, value): (&HeaderName, &HeaderValue)| {
            Some((name.clone(), HeaderValue::from_bytes(value.as_bytes()).ok()?))
        };
        let is_kept = |(name, _): &(&HeaderName, _)| {
            !matches!(name.as_str(), "age" | "connection" | "keep-alive" | "transfer-encoding")
        };
        let mut headers: HeaderMap = head.headers.iter().filter(is_kept).map(copy).collect::<Option<_>>()?;
        if !headers.contains_key(DATE) {
            headers.try_insert(DATE, httpdate::fmt_http_date(SystemTime::now()).try_into().ok()?).ok()?;
        }
        let is_relayed = head.extensions.get::<Relayed>().is_some();
        Some(Self { status: head.status, headers, body: Bytes::new(), is_relayed, audience, selector, freshness })
    }

    pub(crate) fn with_body(self, body: Bytes) -> Self {
        Self { body, ..self }
    }

    #[inline]
    pub(crate) fn is_for(&self, caller: Caller<'_>) -> bool {
        self.audience.selector(caller).is_some_and(|selector| *selector == *self.selector)
    }

    pub(crate) fn replaces(&self, other: &Self) -> bool {
        self.audience == other.audience && self.selector == other.selector
    }

    /// About what it takes of the heap.
    pub(crate) fn weight(&self) -> usize {
        let headers: usize = self.headers.iter().map(|(name, value)| name.as_str().len() + value.len() + 200).sum();
        size_of::<Self>() + headers + self.selector.len() + self.body.len()
    }

    /// Puts its validators in place of the client's. False if it has none.
    pub(crate) fn make_conditional(&self, request: &mut HeaderMap) -> bool {
        let mut has_validator = false;
        for (validator, condition) in [(ETAG, IF_NONE_MATCH), (LAST_MODIFIED, IF_MODIFIED_SINCE)] {
            request.remove(&condition);
            has_validator |=
                self.headers.get(validator).is_some_and(|value| request.try_insert(condition, value.clone()).is_ok());
        }
        has_validator
    }

    /// Makes the head of a 304 into that of the whole response that it confirms.
    pub(crate) fn complete(&self, confirmation: &mut Parts) {
        let mut newer = std::mem::replace(&mut confirmation.headers, self.headers.clone());
        for about_the_body in [CONTENT_LENGTH, CONTENT_ENCODING, CONTENT_RANGE, TRANSFER_ENCODING] {
            newer.remove(about_the_body);
        }
        confirmation.headers.remove(DATE);
        confirmation.headers.extend(newer);
        confirmation.status = self.status;
    }

    /// With no `Cache-Status` yet.
    #[inline]
    pub(crate) fn reply(&self, method: &Method, request: &HeaderMap, now: Instant) -> Response<Bytes> {
        let mut response = Response::new(self.body.clone());
        (*response.status_mut(), *response.headers_mut()) = (self.status, self.headers.clone());
        let _ = response.headers_mut().try_insert(AGE, self.freshness.age(now).as_secs().into());
        response.extensions_mut().insert(Hit("cache"));
        if self.is_relayed {
            let _ = (response.extensions_mut().insert(Final), response.extensions_mut().insert(Relayed));
        }
        if !obey_condition(&mut response, request) && method == Method::HEAD {
            strip_for_head(&mut response);
        }
        response
    }
}

/// True if that has made `response` a 304.
#[inline]
pub(crate) fn obey_condition(response: &mut Response<Bytes>, request: &HeaderMap) -> bool {
    let is_known = response.status().is_success()
        && Condition::of(request).is_some_and(|known| known.is_fresh(response.headers()));
    if is_known {
        not_modified(response, Bytes::new());
    }
    is_known
}
