//! Whether a response may be stored, and for how long it may be used.

use std::time::{Duration, SystemTime};

use http::{HeaderMap, StatusCode, header::*};
use layer_core::{freshness::date, headers};
use tokio::time::Instant;

use crate::directives::{Directives, seconds};

#[derive(Debug)]
pub(crate) struct Freshness {
    pub(crate) received: Instant,
    initial_age: Duration,
    lifetime: Duration,
    says: Directives,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Use {
    AsItIs,
    WhileRevalidating,
    /// Only after the origin has been asked.
    NotYet,
}

impl Freshness {
    /// None if no shared cache should store the response, whoever asked at `sent`.
    pub(crate) fn of(
        status: StatusCode,
        headers: &HeaderMap,
        says: Directives,
        sent: Instant,
        default_ttl: Option<Duration>,
    ) -> Option<Self> {
        let is_whole_answer = !matches!(status.as_u16(), ..200 | 206 | 304 | 412 | 416);
        // RFC 6585 rules these out.
        let is_about_the_caller = matches!(status.as_u16(), 428 | 429 | 431 | 511) || headers.contains_key(SET_COOKIE);
        if says.no_store
            || says.private
            || !is_whole_answer
            || is_about_the_caller
            || headers::has_content_type(headers, "text/event-stream")
        {
            return None;
        }
        let (received, now) = (Instant::now(), SystemTime::now());
        let made = date(headers.get(DATE)).unwrap_or(now);
        let until =
            |expires| date(Some(expires)).and_then(|expires| expires.duration_since(made).ok()).unwrap_or_default();
        let is_storable_by_default =
            says.public || matches!(status.as_u16(), 200 | 203 | 204 | 300 | 301 | 308 | 404 | 405 | 410 | 414 | 501);
        let lifetime = (says.s_maxage.or(says.max_age).or_else(|| headers.get(EXPIRES).map(until)))
            .or_else(|| is_storable_by_default.then(|| default_ttl.unwrap_or_default()))?;
        let lifetime = if says.no_cache { Duration::ZERO } else { lifetime };

        let can_be_used_stale = says.stale_while_revalidate.or(says.stale_if_error).is_some();
        if lifetime.is_zero()
            && !can_be_used_stale
            && !headers.contains_key(ETAG)
            && !headers.contains_key(LAST_MODIFIED)
        {
            return None;
        }
        // `Date` is cut to the second.
        let apparent_age = now.duration_since(made + Duration::from_secs(1)).unwrap_or_default();
        let stated_age = headers::items(headers, &AGE).next().and_then(seconds).unwrap_or_default();
        Some(Self { received, initial_age: apparent_age.max(stated_age + (received - sent)), lifetime, says })
    }

    pub(crate) fn age(&self, now: Instant) -> Duration {
        self.initial_age + now.saturating_duration_since(self.received)
    }

    /// For how long it has been stale, if it is.
    pub(crate) fn staleness(&self, now: Instant) -> Option<Duration> {
        self.age(now).checked_sub(self.lifetime)
    }

    fn is_stale_within(&self, allowance: Option<Duration>, now: Instant) -> bool {
        let may_be_stale = !self.says.must_revalidate && !self.says.no_cache;
        may_be_stale
            && allowance.is_some_and(|allowance| self.staleness(now).is_none_or(|staleness| staleness <= allowance))
    }

    #[inline]
    pub(crate) fn use_for(&self, asked: &Directives, now: Instant) -> Use {
        let age = self.age(now);
        if asked.no_cache || asked.max_age.is_some_and(|most| most.is_zero() || age > most) {
            Use::NotYet
        } else if age + asked.min_fresh.unwrap_or_default() < self.lifetime {
            Use::AsItIs
        } else if asked.min_fresh.is_some() {
            Use::NotYet
        } else if self.is_stale_within(self.says.stale_while_revalidate, now) {
            Use::WhileRevalidating
        } else if self.says.s_maxage.is_none() && self.is_stale_within(asked.max_stale, now) {
            Use::AsItIs
        } else {
            Use::NotYet
        }
    }

    /// Whether it serves a request that has waited for it `since` before it came, even if it was slow to come.
    pub(crate) fn serves_a_waiter(&self, since: Instant) -> bool {
        self.received >= since && !self.is_born_stale()
    }

    /// Then each request must ask the origin for itself.
    pub(crate) fn is_born_stale(&self) -> bool {
        self.lifetime.is_zero()
    }

    pub(crate) fn covers_an_error(&self, asked: &Directives, now: Instant) -> bool {
        self.is_stale_within(self.says.stale_if_error.max(asked.stale_if_error), now)
    }
}
