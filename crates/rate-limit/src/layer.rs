use std::{
    fmt,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use http::{Request, Response, request::Parts};
use layer_core::{AdmissionFuture, ReplyBody, SettingError, grpc::is_grpc, settings};
use tower_layer::Layer;
use tower_service::Service;

#[cfg(feature = "redis")]
use crate::shared::SharedStore;
use crate::{
    RateLimitOptions,
    client::Source,
    memory::Memory,
    quota::{Policy, Standing},
    window::{Micros, Rule},
};

/// Refuses a client's requests past its limit. Clones, and the services that they make, share the counts.
#[derive(Clone)]
pub struct RateLimitLayer(Option<Arc<Limiter>>);

#[derive(Clone)]
struct Limiter {
    options: RateLimitOptions,
    source: Source,
    policy: Policy,
    memory: Arc<Memory>,
    #[cfg(feature = "redis")]
    shared: Option<Arc<SharedStore>>,
}

fn name(options: &RateLimitOptions) -> &str {
    options.name.as_deref().unwrap_or("default")
}

impl RateLimitLayer {
    /// Checks `options` and makes the layer, which counts in memory.
    pub fn new(options: RateLimitOptions) -> Result<Self, SettingError> {
        settings::refuse_zeroes([
            ("limit", options.limit == 0),
            ("maxClients", options.max_clients == 0),
            ("redisTimeout", options.redis_timeout.is_zero()),
        ])?;
        if !(Duration::from_millis(1)..=Duration::from_hours(366 * 24)).contains(&options.window) {
            return Err(SettingError::new("window", "give a duration from \"1ms\" to \"366days\""));
        }
        let rule = Rule { limit: options.limit, window: options.window.as_micros() as Micros };
        Ok(Self(Some(Arc::new(Limiter {
            source: Source::new(&options.key)?,
            policy: Policy::new(name(&options), rule)?,
            memory: Arc::new(Memory::new(rule, options.max_clients)),
            #[cfg(feature = "redis")]
            shared: None,
            options,
        }))))
    }

    /// A layer that limits nothing, for where a stack needs this type.
    pub fn off() -> Self {
        Self(None)
    }

    /// Tells clients apart by what `key_of` returns. A request for which that is None counts by its address.
    #[must_use]
    pub fn key_with(self, key_of: impl Fn(&Parts) -> Option<String> + Send + Sync + 'static) -> Self {
        self.change(|limiter| limiter.source = Source::Closure(Arc::new(key_of)))
    }

    /// Counts in Redis, together with each limit there of the same name and window.
    #[cfg(feature = "redis")]
    #[must_use]
    pub fn redis(self, redis: &crate::Redis) -> Self {
        self.change(|Limiter { options, memory, shared, .. }| {
            let store = SharedStore::new(redis.with_timeout(options.redis_timeout), name(options), memory.rule);
            *shared = Some(Arc::new(store));
        })
    }

    /// How many clients are in memory.
    pub fn clients(&self) -> usize {
        self.0.as_ref().map_or(0, |limiter| limiter.memory.clients())
    }

    /// How many requests memory has decided because Redis could not.
    pub fn fallbacks(&self) -> u64 {
        #[cfg(feature = "redis")]
        if let Some(store) = self.0.as_ref().and_then(|limiter| limiter.shared.as_ref()) {
            return store.fallbacks.load(std::sync::atomic::Ordering::Relaxed);
        }
        0
    }

    fn change(mut self, change: impl FnOnce(&mut Limiter)) -> Self {
        self.0.as_mut().map(Arc::make_mut).map(change);
        self
    }
}

impl fmt::Debug for RateLimitLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RateLimitLayer").field(&self.0.as_ref().map(|limiter| &limiter.options)).finish()
    }
}

impl<S> Layer<S> for RateLimitLayer {
    type Service = RateLimitService<S>;

    fn layer(&self, inner: S) -> RateLimitService<S> {
        RateLimitService { inner, layer: self.clone() }
    }
}

/// The service of a [`RateLimitLayer`].
#[derive(Clone, Debug)]
pub struct RateLimitService<S> {
    inner: S,
    layer: RateLimitLayer,
}

impl<S, B, ResBody> Service<Request<B>> for RateLimitService<S>
where
    S: Service<Request<B>, Response = Response<ResBody>> + Clone,
{
    type Response = Response<ReplyBody<ResBody>>;
    type Error = S::Error;
    type Future = AdmissionFuture<S, B, Standing>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    #[inline]
    fn call(&mut self, request: Request<B>) -> Self::Future {
        let Some(limiter) = &self.layer.0 else { return AdmissionFuture::admit(&mut self.inner, request, None) };
        let (head, body) = request.into_parts();
        let client = limiter.source.client(&head);
        let request = Request::from_parts(head, body);
        #[cfg(feature = "redis")]
        if let Some(store) = limiter.shared.clone().filter(|store| !store.falls_back()) {
            let limiter = limiter.clone();
            return AdmissionFuture::later(&mut self.inner, request, async move |head| {
                let quota = store.admit(client, &limiter.memory).await;
                let standing = limiter.policy.judge(quota, || is_grpc(&head.headers)).map_err(|reply| *reply)?;
                Ok((head, standing))
            });
        }
        match limiter.policy.judge(limiter.memory.admit(client), || is_grpc(request.headers())) {
            Ok(standing) => AdmissionFuture::admit(&mut self.inner, request, Some(standing)),
            Err(reply) => AdmissionFuture::refuse(&mut self.inner, *reply),
        }
    }
}
