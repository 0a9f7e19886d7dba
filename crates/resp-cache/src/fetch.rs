//! A GET that the store cannot answer as it is.

use std::{
    sync::Arc,
    task::{Context, Waker},
};

use bytes::Bytes;
use http::{
    HeaderMap, HeaderValue, Method, Request, Response, StatusCode,
    header::{CACHE_CONTROL, TRAILER},
    response::Parts,
};
use http_body::Body;
use layer_core::{BoxError, Lease, ReadyThenCall, ReplyBody, freshness::Condition};
use tokio::{
    sync::mpsc,
    time::{Instant, timeout},
};
use tower_service::Service;

use crate::{
    ResponseBody,
    audience::{Audience, Caller, Key},
    directives::Directives,
    entry::{Entry, obey_condition, report},
    fill::{Limits, fill},
    flights::{Lead, Waiter},
    freshness::{Freshness, Use},
    layer::Cache,
    store::Resource,
};

pub(crate) type Reply<B> = Response<ReplyBody<ResponseBody<B>>>;

pub(crate) struct Fetch {
    pub(crate) cache: Lease<Cache>,
    pub(crate) key: Key,
    /// The request's, as the client sent them.
    pub(crate) headers: HeaderMap,
    pub(crate) is_known: bool,
    pub(crate) asked: Directives,
}

/// Why a request went inward, in the words of RFC 9211.
pub(crate) fn reason(resource: Option<&Resource>, found: Option<&Arc<Entry>>) -> &'static str {
    match found {
        Some(entry) if entry.freshness.staleness(Instant::now()).is_some() => "stale",
        Some(_) => "request",
        None if resource.is_some_and(|resource| !resource.variants.is_empty()) => "vary-miss",
        None => "uri-miss",
    }
}

pub(crate) fn forwarded<B>(mut response: Response<B>, reason: &str, outcome: &str) -> Response<B> {
    if let Ok(status) = HeaderValue::try_from(["kit; fwd=", reason, outcome].concat()) {
        report(response.headers_mut(), status);
    }
    response
}

impl Fetch {
    fn caller(&self) -> Caller<'_> {
        Caller { headers: &self.headers, is_known: self.is_known, ignored: &self.cache.ignored }
    }

    /// Requests that the URL's latest response would tell apart make calls of their own.
    fn flight_name(&self, resource: Option<&Resource>) -> Vec<u8> {
        let latest = resource.and_then(|resource| resource.variants.first());
        let selector = latest.map(|latest| latest.audience.selector(self.caller())).unwrap_or_default();
        [&self.key, &b"\n"[..], &selector.unwrap_or_default()].concat()
    }

    pub(crate) fn join(&self, resource: Option<&Resource>) -> Result<Lead, Waiter> {
        self.cache.flights.join(&self.flight_name(resource))
    }

    /// Waits for another's call if that may help, and otherwise calls.
    pub(crate) async fn run<S, B, ResBody>(self, inner: S, request: Request<B>) -> Result<Reply<ResBody>, S::Error>
    where
        S: Service<Request<B>, Response = Response<ResBody>>,
        ResBody: Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        let (arrived, mut awaited, mut answers) = (Instant::now(), None::<(Vec<u8>, &str)>, 0);
        loop {
            let resource = self.cache.store.get(&self.key);
            let found = resource.as_ref().and_then(|resource| resource.variant_for(self.caller())).cloned();
            let (reason, now) = (reason(resource.as_deref(), found.as_ref()), Instant::now());
            let is_usable = |entry: &&Arc<Entry>| {
                entry.freshness.use_for(&self.asked, now) == Use::AsItIs
                    || (answers > 0 && entry.freshness.serves_a_waiter(arrived))
            };
            if let Some(entry) = found.as_ref().filter(is_usable) {
                let reply = entry.reply(&Method::GET, &self.headers, now);
                return Ok(forwarded(reply, awaited.as_ref().map_or(reason, |(_, first)| first), "; collapsed")
                    .map(ReplyBody::ready));
            }

            // Its answer may be a 304 that only this client can use.
            let is_alone = self.asked.no_cache
                || self.asked.no_store
                || (found.is_none() && Condition::of(&self.headers).is_some())
                || resource.as_ref().is_some_and(|resource| !resource.is_worth_waiting_for());
            let name = self.flight_name(resource.as_deref());
            // A second wait is only for the variant that the first answer has shown this request to need.
            let has_waited_enough =
                answers > 1 || (answers == 1 && awaited.as_ref().is_some_and(|(last, _)| *last == name));
            let patience = self.cache.options.max_wait.saturating_sub(arrived.elapsed());
            let lead = match (!is_alone && !has_waited_enough && !patience.is_zero())
                .then(|| self.cache.flights.join(&name))
            {
                Some(Err(waiter)) => {
                    answers += usize::from(timeout(patience, waiter.ended()).await == Ok(true));
                    awaited = Some((name, awaited.map_or(reason, |(_, first)| first)));
                    continue;
                }
                lead => lead.and_then(Result::ok),
            };
            return self.call(inner, request, found, reason, lead).await;
        }
    }

    pub(crate) async fn call<S, B, ResBody>(
        self,
        inner: S,
        mut request: Request<B>,
        stale: Option<Arc<Entry>>,
        reason: &'static str,
        lead: Option<Lead>,
    ) -> Result<Reply<ResBody>, S::Error>
    where
        S: Service<Request<B>, Response = Response<ResBody>>,
        ResBody: Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        let is_conditional = stale.as_ref().is_some_and(|stale| stale.make_conditional(request.headers_mut()));
        let (version, sent) = (self.cache.store.version(&self.key), Instant::now());
        let result = ReadyThenCall::new(inner, request).await;
        lead.as_ref().inspect(|lead| lead.answered());

        let has_failed = result.as_ref().map_or(true, |response| matches!(response.status().as_u16(), 500 | 502..=504));
        if let Some(stale) =
            stale.as_ref().filter(|stale| has_failed && stale.freshness.covers_an_error(&self.asked, Instant::now()))
        {
            let reply = stale.reply(&Method::GET, &self.headers, Instant::now());
            return Ok(forwarded(reply, reason, "; detail=stale-if-error").map(ReplyBody::ready));
        }
        let (mut head, body) = result?.into_parts();
        let confirmed = stale.clone().filter(|_| is_conditional && head.status == StatusCode::NOT_MODIFIED);
        // Then what it has said to this caller does not inherit the old response's `public`.
        let is_for_this_caller =
            confirmed.is_some() && !head.headers.contains_key(CACHE_CONTROL) && self.caller().is_distinct();
        confirmed.as_ref().inspect(|confirmed| confirmed.complete(&mut head));
        let length = body.size_hint().exact();
        let entry =
            self.entry(&head, sent, is_for_this_caller).filter(|_| length.unwrap_or(0) <= self.cache.max_entry_bytes);
        let is_stored = entry.is_some();

        let limits = Limits {
            max_bytes: self.cache.max_entry_bytes as usize,
            memory: self.cache.arriving.clone(),
            patience: self.cache.options.max_wait,
        };
        let Self { cache, key, headers, asked, .. } = self;
        let conclude = move |body: Option<Bytes>| {
            let outdated = stale.as_ref().filter(|_| !has_failed && !asked.no_store && !is_for_this_caller);
            match entry.zip(body) {
                Some((entry, body)) => cache.store.put(&key, version, Arc::new(entry.with_body(body)), outdated),
                None => cache.store.pass(
                    &key,
                    version,
                    outdated,
                    !has_failed && lead.as_ref().is_some_and(Lead::is_awaited),
                ),
            }
            drop(lead);
        };
        let stored = if is_stored { "; stored" } else { "" };
        if let Some(confirmed) = confirmed {
            conclude(Some(confirmed.body.clone()));
            let mut reply = Response::from_parts(head, confirmed.body.clone());
            obey_condition(&mut reply, &headers);
            return Ok(forwarded(reply, reason, &["; fwd-status=304", stored].concat()).map(ReplyBody::ready));
        }
        let body = if is_stored && !body.is_end_stream() {
            let (sender, pieces) = mpsc::unbounded_channel();
            let mut filling = Box::pin(fill(body, limits, sender, conclude));
            // A body that is here already needs no task.
            if filling.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
                tokio::spawn(filling);
            }
            ResponseBody::following(pieces, length)
        } else {
            conclude(Some(Bytes::new()));
            ResponseBody::untouched(body)
        };
        Ok(forwarded(Response::from_parts(head, ReplyBody::inner(body)), reason, stored))
    }

    /// None if the response is not to be stored.
    fn entry(&self, head: &Parts, sent: Instant, is_for_this_caller: bool) -> Option<Entry> {
        if self.asked.no_store || self.caller().hides_headers() || head.headers.contains_key(TRAILER) {
            return None;
        }
        let mut says = Directives::of(&head.headers);
        says.public &= !is_for_this_caller;
        let freshness = Freshness::of(head.status, &head.headers, says, sent, self.cache.options.default_ttl)?;
        Entry::new(head, self.caller(), Audience::of(&head.headers, &says)?, freshness)
    }
}
