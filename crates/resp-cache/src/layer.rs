use std::{
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode, header::*};
use http_body::Body;
use layer_core::{
    BoxError, BoxFuture, Lease, Refusal, ReplyBody, SettingError, Shared, headers::host, release, settings,
};
use pin_project_lite::pin_project;
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout},
};
use tower_layer::Layer;
use tower_service::Service;

use crate::{
    CacheOptions, ResponseBody,
    audience::{Caller, Key, is_known, key, neighbour, target},
    directives::Directives,
    entry::report,
    fetch::{Fetch, Reply, forwarded, reason},
    flights::Flights,
    freshness::Use,
    store::Store,
};

#[derive(Debug)]
pub(crate) struct Cache {
    pub(crate) options: CacheOptions,
    pub(crate) ignored: Vec<HeaderName>,
    pub(crate) max_entry_bytes: u64,
    pub(crate) store: Store,
    pub(crate) flights: Flights,
    pub(crate) arriving: Arc<Semaphore>,
}

/// Answers from a store of earlier responses. Clones, and the services that they make, share it.
#[derive(Clone, Debug)]
pub struct CacheLayer(Option<Shared<Cache>>);

impl CacheLayer {
    /// Checks `options` and makes the layer.
    pub fn new(options: CacheOptions) -> Result<Self, SettingError> {
        settings::refuse_zeroes([
            ("maxBytes", options.max_bytes == 0),
            ("maxEntryBytes", options.max_entry_bytes == 0),
        ])?;
        let ignored = options.ignored_headers.iter().map(|name| settings::header_name("ignoredHeaders", name));
        // A body that is arriving is held twice: for the store, and for its client.
        let arriving = usize::try_from(options.max_bytes.saturating_add(4096)).unwrap_or(usize::MAX);
        Ok(Self(Some(Shared::new(Cache {
            ignored: ignored.collect::<Result<_, _>>()?,
            max_entry_bytes: options.max_entry_bytes.min(options.max_bytes / 2).min(1 << 31),
            store: Store::new(options.max_bytes),
            flights: Flights::default(),
            arriving: Arc::new(Semaphore::new(arriving.min(Semaphore::MAX_PERMITS))),
            options,
        }))))
    }

    /// A layer that stores nothing, for where a stack needs this type.
    pub fn off() -> Self {
        Self(None)
    }

    /// How much of `max_bytes` is in use.
    pub fn bytes(&self) -> u64 {
        self.0.as_ref().map_or(0, |cache| cache.store.bytes())
    }
}

impl Default for CacheLayer {
    fn default() -> Self {
        Self::new(CacheOptions::default()).expect("the default options are valid")
    }
}

impl<S> Layer<S> for CacheLayer {
    type Service = CacheService<S>;

    fn layer(&self, inner: S) -> CacheService<S> {
        CacheService { inner, layer: self.clone() }
    }
}

/// The service of a [`CacheLayer`].
#[derive(Clone, Debug)]
pub struct CacheService<S> {
    inner: S,
    layer: CacheLayer,
}

impl<S, B, ResBody> Service<Request<B>> for CacheService<S>
where
    S: Service<Request<B>, Response = Response<ResBody>, Future: Send, Error: Send> + Clone + Send + 'static,
    B: Body + Send + 'static,
    ResBody: Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<ReplyBody<ResponseBody<ResBody>>>;
    type Error = S::Error;
    type Future = ResponseFuture<S::Future, ResBody, S::Error>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    #[inline]
    fn call(&mut self, request: Request<B>) -> Self::Future {
        let kind = match &self.layer.0 {
            None => Kind::Inward { future: self.inner.call(request), passage: None },
            Some(cache) => answer(cache, &mut self.inner, request),
        };
        ResponseFuture { kind }
    }
}

fn answer<S, B, ResBody>(
    cache: &Shared<Cache>,
    inner: &mut S,
    request: Request<B>,
) -> Kind<S::Future, ResBody, S::Error>
where
    S: Service<Request<B>, Response = Response<ResBody>, Future: Send, Error: Send> + Clone + Send + 'static,
    B: Body + Send + 'static,
    ResBody: Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    const NOT_STORED: Refusal =
        Refusal::new("cache", StatusCode::GATEWAY_TIMEOUT, "not_cached", "No stored response fits");
    const LONGEST_REFRESH: Duration = Duration::from_secs(120);
    let (method, headers) = (request.method(), request.headers());
    let key = key(host(request.uri(), headers).unwrap_or_default(), target(request.uri()));
    let mut inward = |request, reason, changed: Option<Key>| {
        let passage = Passage { reason, changed: changed.map(|key| (cache.lease(), key)) };
        Kind::Inward { future: inner.call(request), passage: Some(Box::new(passage)) }
    };
    if !matches!(*method, Method::GET | Method::HEAD) {
        let changed = (!method.is_safe()).then_some(key);
        return inward(request, "method", changed);
    }
    if !request.body().is_end_stream()
        || [RANGE, IF_MATCH, IF_UNMODIFIED_SINCE, UPGRADE].iter().any(|name| headers.contains_key(name))
    {
        return inward(request, "bypass", None);
    }

    let (is_known, asked, now) = (is_known(headers, request.extensions()), Directives::of(headers), Instant::now());
    let resource = cache.store.get(&key);
    let found = resource
        .as_ref()
        .and_then(|resource| resource.variant_for(Caller { headers, is_known, ignored: &cache.ignored }));
    let usable =
        found.map(|entry| (entry, entry.freshness.use_for(&asked, now))).filter(|(_, how)| *how != Use::NotYet);
    if usable.is_none() && method == Method::HEAD && !asked.only_if_cached {
        return inward(request, reason(resource.as_deref(), found), None);
    }
    release(inner);
    let fetch = |headers: &HeaderMap| Fetch { cache: cache.lease(), key, headers: headers.clone(), is_known, asked };
    let Some((entry, how)) = usable else {
        return match asked.only_if_cached {
            true => Kind::Ready { reply: Box::new(NOT_STORED.reply(false)) },
            false => Kind::Fetching { future: Box::pin(fetch(headers).run(inner.clone(), request)) },
        };
    };

    let mut reply = entry.reply(method, headers, now);
    let stale =
        entry.freshness.staleness(now).and_then(|by| format!("kit; hit; ttl=-{}", by.as_secs() + 1).try_into().ok());
    report(reply.headers_mut(), stale.unwrap_or(HeaderValue::from_static("kit; hit")));
    if how == Use::WhileRevalidating && method == Method::GET {
        let fetch = fetch(headers);
        if let Ok(lead) = fetch.join(resource.as_deref()) {
            let refresh = fetch.call(inner.clone(), request, Some(entry.clone()), "stale", Some(lead));
            tokio::spawn(async { drop(timeout(LONGEST_REFRESH, refresh).await) });
        }
    }
    Kind::Ready { reply: Box::new(reply) }
}

/// A request that goes past the store.
struct Passage {
    reason: &'static str,
    /// The URL that it may change.
    changed: Option<(Lease<Cache>, Key)>,
}

impl Passage {
    fn end<B>(mut self, response: Response<B>) -> Response<B> {
        // After a timeout, the change may have been made all the same.
        if let Some((cache, changed)) =
            self.changed.take().filter(|_| matches!(response.status().as_u16(), 200..400 | 504))
        {
            cache.store.invalidate(&changed);
            let named = [LOCATION, CONTENT_LOCATION]
                .map(|name| neighbour(&changed, response.headers().get(name)?.to_str().ok()?));
            named.iter().flatten().for_each(|key| cache.store.invalidate(key));
        }
        forwarded(response, self.reason, "")
    }
}

impl Drop for Passage {
    /// The change may have been made, though nobody waited to hear of it.
    fn drop(&mut self) {
        self.changed.take().inspect(|(cache, changed)| cache.store.invalidate(changed));
    }
}

pin_project! {
    /// The future of a [`CacheService`].
    pub struct ResponseFuture<F, B, E> {
        #[pin]
        kind: Kind<F, B, E>,
    }
}

pin_project! {
    #[project = KindProjection]
    enum Kind<F, B, E> {
        Inward { #[pin] future: F, passage: Option<Box<Passage>> },
        Ready { reply: Box<Response<Bytes>> },
        Fetching { future: BoxFuture<Result<Reply<B>, E>> },
    }
}

impl<F, B, E> fmt::Debug for ResponseFuture<F, B, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}

impl<F: Future<Output = Result<Response<B>, E>>, B, E> Future for ResponseFuture<F, B, E> {
    type Output = Result<Response<ReplyBody<ResponseBody<B>>>, E>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        match self.project().kind.project() {
            KindProjection::Ready { reply } => Poll::Ready(Ok(std::mem::take(&mut **reply).map(ReplyBody::ready))),
            KindProjection::Fetching { future } => future.as_mut().poll(cx),
            KindProjection::Inward { future, passage } => {
                let response = ready!(future.poll(cx))?.map(|body| ReplyBody::inner(ResponseBody::untouched(body)));
                Poll::Ready(Ok(match passage.take() {
                    Some(passage) => passage.end(response),
                    None => response,
                }))
            }
        }
    }
}
