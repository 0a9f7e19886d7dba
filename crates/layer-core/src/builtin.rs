use std::{
    convert::Infallible,
    fmt,
    future::Ready,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, header::ALLOW, uri::PathAndQuery};
use http_body_util::Empty;
use tower_layer::Layer;
use tower_service::Service;

use crate::{
    Access, BoxFuture, Final, ReplyBody, ReplyFuture, RequestContext, Route, RouteKind, SettingError, grpc, release,
    strip_for_head,
};

/// What a built-in route gets to see of a request.
#[derive(Debug)]
#[non_exhaustive]
pub struct Asked<'a> {
    /// The request's headers.
    pub headers: &'a HeaderMap,
    /// The last segment of `/path/{name}`, on a route that is [`named`](BuiltinRoute::named).
    pub name: Option<&'a str>,
    /// The query string, without its `?`.
    pub query: Option<&'a str>,
}

/// A built-in route's reply.
pub enum Answer {
    /// It is known already.
    Now(Response<Bytes>),
    /// It takes work.
    Later(BoxFuture<Response<Bytes>>),
}

impl fmt::Debug for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Answer").finish_non_exhaustive()
    }
}

/// A route that a layer serves by itself, such as `/ping`.
///
/// It matches the path alone, with one trailing slash allowed. HEAD gives GET's headers, and any
/// other method gives 405. Its replies are [`Final`], but for a 404 with no body, which is to look like any other.
///
/// It is also a plain service, which answers at whatever path it is mounted.
#[derive(Clone)]
pub struct BuiltinRoute(Arc<Definition>);

#[derive(Clone)]
struct Definition {
    setting: &'static str,
    /// The path with no trailing slash, so the root is empty.
    stem: String,
    label: Route,
    named_label: Option<Route>,
    access: Access,
    summary: &'static str,
    answer: Arc<dyn Fn(Asked<'_>) -> Answer + Send + Sync>,
}

impl BuiltinRoute {
    /// A public, static route at `path`. An error about the path names `setting`.
    pub fn new(
        setting: &'static str,
        path: &str,
        answer: impl Fn(Asked<'_>) -> Answer + Send + Sync + 'static,
    ) -> Result<Self, SettingError> {
        let is_plain_path =
            path.starts_with('/') && PathAndQuery::try_from(path).is_ok_and(|parsed| parsed.path() == path);
        if !is_plain_path {
            let problem = format!("{path:?} is not a path; start with `/` and leave out spaces, `?` and `#`");
            return Err(SettingError::new(setting, problem));
        }
        let stem = path.trim_end_matches('/').to_owned();
        let label = Route::builtin(if stem.is_empty() { "/" } else { &stem }, RouteKind::Static);
        let answer = Arc::new(answer);
        Ok(Self(Arc::new(Definition {
            setting,
            stem,
            label,
            named_label: None,
            access: Access::Public,
            summary: "",
            answer,
        })))
    }

    /// Marks the route as a probe or a scrape.
    #[must_use]
    pub fn operational(mut self) -> Self {
        let definition = Arc::make_mut(&mut self.0);
        definition.label = Route::builtin(definition.label.as_str(), RouteKind::Operational);
        self
    }

    /// Serves `/path/{name}` too, as a probe.
    #[must_use]
    pub fn named(mut self) -> Self {
        let definition = Arc::make_mut(&mut self.0);
        definition.named_label = Some(Route::builtin(&format!("{}/{{name}}", definition.stem), RouteKind::Operational));
        self
    }

    /// Sets who may call the route.
    #[must_use]
    pub fn access(mut self, access: Access) -> Self {
        Arc::make_mut(&mut self.0).access = access;
        self
    }

    /// Says in a few words what the route is for. API documents show that.
    #[must_use]
    pub fn described(mut self, summary: &'static str) -> Self {
        Arc::make_mut(&mut self.0).summary = summary;
        self
    }

    /// What it was [`described`](Self::described) as.
    pub fn summary(&self) -> &'static str {
        self.0.summary
    }

    /// `/path/{name}`, if it is [`named`](Self::named).
    pub fn named_path(&self) -> Option<&str> {
        self.0.named_label.as_ref().map(Route::as_str)
    }

    /// The path that the route claims.
    pub fn path(&self) -> &str {
        self.0.label.as_str()
    }

    #[inline]
    fn find<'a>(&'a self, path: &'a str) -> Option<Found<'a>> {
        let rest = path.strip_prefix(&self.0.stem)?;
        if matches!(rest, "" | "/") {
            return Some(self.unnamed());
        }
        let label = self.0.named_label.as_ref()?;
        let name = rest.strip_suffix('/').unwrap_or(rest).strip_prefix('/')?;
        (!name.is_empty() && !name.contains('/')).then_some(Found { label, name: Some(name) })
    }

    fn unnamed(&self) -> Found<'_> {
        Found { label: &self.0.label, name: None }
    }

    fn serve<B>(&self, request: &Request<B>, found: Found<'_>) -> Answer {
        let (method, headers) = (request.method(), request.headers());
        let is_admitted = self.0.access.admits(headers, request.extensions());
        if let Some(context) = RequestContext::of(request.extensions()).filter(|_| is_admitted) {
            context.set_route(found.label.clone());
        }
        if !is_admitted || !matches!(*method, Method::GET | Method::HEAD) {
            return Answer::Now(turn_away(is_admitted, headers));
        }
        let is_head = method == Method::HEAD;
        match (self.0.answer)(Asked { headers, name: found.name, query: request.uri().query() }) {
            Answer::Now(response) => Answer::Now(finish(response, is_head)),
            Answer::Later(future) => Answer::Later(Box::pin(async move { finish(future.await, is_head) })),
        }
    }
}

struct Found<'a> {
    label: &'a Route,
    name: Option<&'a str>,
}

fn turn_away(is_admitted: bool, headers: &HeaderMap) -> Response<Bytes> {
    if grpc::is_grpc(headers) {
        return grpc::trailers_only(grpc::UNIMPLEMENTED, "Not a gRPC method");
    }
    let mut response = Response::default();
    if is_admitted {
        *response.status_mut() = StatusCode::METHOD_NOT_ALLOWED;
        response.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
        response.extensions_mut().insert(Final);
    } else {
        // Not final, so that it looks like the 404 of any unknown path.
        *response.status_mut() = StatusCode::NOT_FOUND;
    }
    response
}

fn finish(mut response: Response<Bytes>, is_head: bool) -> Response<Bytes> {
    if response.status() == StatusCode::NOT_FOUND && response.body().is_empty() {
        return response;
    }
    if is_head {
        strip_for_head(&mut response);
    }
    response.extensions_mut().insert(Final);
    response
}

impl fmt::Debug for BuiltinRoute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("BuiltinRoute").field(&self.path()).finish()
    }
}

type NoInner = Ready<Result<Response<Empty<Bytes>>, Infallible>>;

impl<B> Service<Request<B>> for BuiltinRoute {
    type Response = Response<ReplyBody<Empty<Bytes>>>;
    type Error = Infallible;
    type Future = ReplyFuture<NoInner>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let found = self.find(request.uri().path()).unwrap_or_else(|| self.unnamed());
        self.serve(&request, found).into()
    }
}

/// Serves a set of [`BuiltinRoute`]s, and passes every other request inward.
#[derive(Clone, Debug, Default)]
pub struct BuiltinLayer(Arc<[BuiltinRoute]>);

impl BuiltinLayer {
    /// Fails if two of the routes claim one path.
    pub fn new(routes: impl IntoIterator<Item = BuiltinRoute>) -> Result<Self, SettingError> {
        let mut routes: Vec<_> = routes.into_iter().collect();
        for (index, route) in routes.iter().enumerate() {
            if routes[..index].iter().any(|earlier| earlier.path() == route.path()) {
                let problem = format!("another built-in route has the path {:?}; give each its own", route.path());
                return Err(SettingError::new(route.0.setting, problem));
            }
        }
        // A route at `/health/live` must come before `/health/{name}`.
        routes.sort_by_key(|route| route.0.named_label.as_ref().map(|_| std::cmp::Reverse(route.0.stem.len())));
        Ok(Self(routes.into()))
    }

    /// The routes that it serves.
    pub fn routes(&self) -> &[BuiltinRoute] {
        &self.0
    }

    #[inline]
    fn find<'a>(&'a self, path: &'a str) -> Option<(&'a BuiltinRoute, Found<'a>)> {
        self.0.iter().find_map(|route| Some((route, route.find(path)?)))
    }

    /// Whether one of the routes has this path.
    #[inline]
    pub fn claims(&self, path: &str) -> bool {
        self.find(path).is_some()
    }

    /// The answer of the route that has the request's path.
    #[inline]
    pub fn answer<B>(&self, request: &Request<B>) -> Option<Answer> {
        self.find(request.uri().path()).map(|(route, found)| route.serve(request, found))
    }
}

impl<S> Layer<S> for BuiltinLayer {
    type Service = BuiltinService<S>;

    fn layer(&self, inner: S) -> BuiltinService<S> {
        BuiltinService { inner, routes: self.clone() }
    }
}

/// The service of a [`BuiltinLayer`].
#[derive(Clone, Debug)]
pub struct BuiltinService<S> {
    inner: S,
    routes: BuiltinLayer,
}

impl<S, B, ResBody> Service<Request<B>> for BuiltinService<S>
where
    S: Service<Request<B>, Response = Response<ResBody>> + Clone,
{
    type Response = Response<ReplyBody<ResBody>>;
    type Error = S::Error;
    type Future = ReplyFuture<S::Future>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    #[inline]
    fn call(&mut self, request: Request<B>) -> Self::Future {
        match self.routes.find(request.uri().path()) {
            None => ReplyFuture::inner(self.inner.call(request)),
            Some((route, found)) => {
                release(&mut self.inner);
                route.serve(&request, found).into()
            }
        }
    }
}
