use std::{
    convert::Infallible,
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use http::{Request, Response};
use http_body_util::Either;
use layer_core::{AlwaysReady, ReadyThenCall, Refusal, ReplyBody, ReplyFuture, RequestContext, SettingError, grpc};
use pin_project_lite::pin_project;
use tower_layer::Layer;
use tower_service::Service;

use crate::{Proxy, ProxyOptions, forwarding::Forwarding, pool::Pools, prefixes::Prefixes};

/// Proxies the paths of its routes, and passes every other request inward. `R` is the service of a route.
pub struct ProxyLayer<R = Proxy>(Option<Arc<Routes<R>>>);

struct Routes<R> {
    front: Arc<Front>,
    services: Vec<R>,
}

/// What comes before a route's own service.
struct Front {
    prefixes: Prefixes,
    labels: Vec<Arc<str>>,
    forwarding: Forwarding,
}

impl ProxyLayer {
    /// Checks `options` and makes the layer. It connects to nothing yet.
    pub fn new(options: ProxyOptions) -> Result<Self, SettingError> {
        let mut pools = Pools::new(options.pool).map_err(|error| error.under("pool"))?;
        let (mut prefixes, mut services) = (Prefixes::default(), Vec::new());
        for (index, route) in options.routes.iter().enumerate() {
            let added = prefixes.add(&route.prefix).map_err(|problem| SettingError::new("prefix", problem));
            let proxy = added.and_then(|()| Proxy::new(route, &mut pools));
            services.push(proxy.map_err(|error| error.under(&format!("routes[{index}]")))?);
        }
        let labels = options.routes.iter().map(|route| route.prefix.as_str().into()).collect();
        let front = Arc::new(Front { prefixes, labels, forwarding: Forwarding::new(&options.trusted_headers)? });
        Ok(Self((!services.is_empty()).then(|| Arc::new(Routes { front, services }))))
    }
}

impl<R: Clone> ProxyLayer<R> {
    /// Puts layers around each route. `wrap` gets the route's place in the options, and its service.
    ///
    /// They see the path as the client sent it, and the headers as the upstream will.
    ///
    /// ```
    /// # use prefix_proxy::{ProxyLayer, ProxyOptions, RouteOptions};
    /// let options = ProxyOptions::default().routes([RouteOptions::new("/users", ["http://10.0.0.1"])]);
    /// let proxy = ProxyLayer::new(options)?.wrap_routes(|_, route| tower::limit::ConcurrencyLimit::new(route, 64));
    /// # Ok::<(), prefix_proxy::SettingError>(())
    /// ```
    pub fn wrap_routes<W>(&self, mut wrap: impl FnMut(usize, R) -> W) -> ProxyLayer<W> {
        ProxyLayer(self.0.as_ref().map(|routes| {
            let services =
                routes.services.iter().enumerate().map(|(index, route)| wrap(index, route.clone())).collect();
            Arc::new(Routes { front: routes.front.clone(), services })
        }))
    }
}

impl<R> Default for ProxyLayer<R> {
    /// A layer with no routes.
    fn default() -> Self {
        Self(None)
    }
}

impl<R> Clone for ProxyLayer<R> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<R> fmt::Debug for ProxyLayer<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ProxyLayer").field(&self.0.as_ref().map(|routes| &routes.front.labels)).finish()
    }
}

impl<S, R> Layer<S> for ProxyLayer<R> {
    type Service = ProxyService<S, R>;

    fn layer(&self, inner: S) -> ProxyService<S, R> {
        ProxyService { inner: AlwaysReady::new(inner), layer: self.clone(), last: None }
    }
}

/// The service of a [`ProxyLayer`]. It is always ready, so a busy inner service holds up no route.
#[derive(Debug)]
pub struct ProxyService<S, R = Proxy> {
    inner: AlwaysReady<S>,
    layer: ProxyLayer<R>,
    /// A connection mostly stays with one route, whose layers then need no clone per request.
    last: Option<Box<(usize, AlwaysReady<R>)>>,
}

impl<S: Clone, R> Clone for ProxyService<S, R> {
    fn clone(&self) -> Self {
        Self { inner: self.inner.clone(), layer: self.layer.clone(), last: None }
    }
}

impl<S, R, B, InnerBody, RouteBody> Service<Request<B>> for ProxyService<S, R>
where
    S: Service<Request<B>, Response = Response<InnerBody>> + Clone,
    R: Service<Request<B>, Response = Response<RouteBody>, Error = Infallible> + Clone,
{
    type Response = Response<ReplyBody<Either<InnerBody, RouteBody>>>;
    type Error = S::Error;
    type Future = ReplyFuture<ResponseFuture<ReadyThenCall<S, Request<B>>, ReadyThenCall<R, Request<B>>>>;

    #[inline]
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        Poll::Ready(Ok(()))
    }

    #[inline]
    fn call(&mut self, request: Request<B>) -> Self::Future {
        let found = self.layer.0.as_deref().map(|routes| (routes, routes.front.prefixes.find(request.uri().path())));
        let Some((routes, found)) = found.and_then(|(routes, found)| Some((routes, found.transpose()?))) else {
            return ReplyFuture::inner(ResponseFuture { way: Way::Inward { future: self.inner.call(request) } });
        };
        let (mut head, body) = request.into_parts();
        let prepared = found.and_then(|index| {
            RequestContext::of(&head.extensions)
                .inspect(|context| context.set_route(routes.front.labels[index].clone()));
            routes.front.forwarding.prepare(&mut head).map(|()| index)
        });
        let index = match prepared {
            Ok(index) => index,
            Err(refusal) => return ReplyFuture::now(Refusal::reply(*refusal, grpc::is_grpc(&head.headers))),
        };
        self.last.take_if(|last| last.0 != index);
        let last = self.last.get_or_insert_with(|| Box::new((index, AlwaysReady::new(routes.services[index].clone()))));
        ReplyFuture::inner(ResponseFuture { way: Way::Route { future: last.1.call(Request::from_parts(head, body)) } })
    }
}

pin_project! {
    /// Waits for a route or for the inner service, within the future of a [`ProxyService`].
    #[derive(Debug)]
    pub struct ResponseFuture<I, R> {
        #[pin]
        way: Way<I, R>,
    }
}

pin_project! {
    #[derive(Debug)]
    #[project = WayProjection]
    enum Way<I, R> {
        Inward { #[pin] future: I },
        Route { #[pin] future: R },
    }
}

impl<I, R, InnerBody, RouteBody, E> Future for ResponseFuture<I, R>
where
    I: Future<Output = Result<Response<InnerBody>, E>>,
    R: Future<Output = Result<Response<RouteBody>, Infallible>>,
{
    type Output = Result<Response<Either<InnerBody, RouteBody>>, E>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        match self.project().way.project() {
            WayProjection::Inward { future } => future.poll(cx).map_ok(|response| response.map(Either::Left)),
            WayProjection::Route { future } => future.poll(cx).map(|Ok(response)| Ok(response.map(Either::Right))),
        }
    }
}
