use std::sync::{Arc, LazyLock, OnceLock};

use http::Extensions;

use crate::{ClientAddr, Identity, Peer};

/// Gives empty extensions room for what the layers and a router will add, so that their table need not grow.
#[inline]
pub fn make_room(extensions: &mut Extensions) {
    #[derive(Clone)]
    struct Filler<const N: u8>;
    // `Extensions` has no `reserve`, but a clone keeps the capacity.
    static ROOMY: LazyLock<Extensions> = LazyLock::new(|| {
        let mut roomy = Extensions::new();
        let _ = (
            roomy.insert(Filler::<0>),
            roomy.insert(Filler::<1>),
            roomy.insert(Filler::<2>),
            roomy.insert(Filler::<3>),
        );
        roomy.clear();
        roomy
    });
    if extensions.is_empty() {
        *extensions = ROOMY.clone();
    }
}

/// What the layers know about one request.
///
/// It is one extension for all of them, since each extension costs an allocation. Its clones share
/// their slots, so an outer layer sees what an inner one wrote, even after a panic or a hang-up.
#[derive(Clone, Debug, Default)]
pub struct RequestContext(Arc<Slots>);

#[derive(Debug, Default)]
struct Slots {
    peer: Option<Peer>,
    client_addr: OnceLock<ClientAddr>,
    route: OnceLock<Route>,
    identity: OnceLock<Identity>,
    upstream: OnceLock<Arc<str>>,
    is_tls: bool,
}

impl RequestContext {
    /// The context of a request from `peer`, for a server to insert.
    #[inline]
    pub fn new(peer: Peer, is_tls: bool) -> Self {
        Self(Arc::new(Slots { peer: Some(peer), is_tls, ..Slots::default() }))
    }

    /// The request's context, if a layer has attached one.
    #[inline]
    pub fn of(extensions: &Extensions) -> Option<&Self> {
        extensions.get()
    }

    /// The request's context, attached first if it has none. With the `axum` feature, it takes the route that axum has matched.
    #[inline]
    pub fn attach(extensions: &mut Extensions) -> Self {
        make_room(extensions);
        let context = extensions.get_or_insert_default::<Self>().clone();
        #[cfg(feature = "axum")]
        if let Some(route) = Route::matched(extensions) {
            context.set_route(route);
        }
        context
    }

    #[inline]
    pub(crate) fn peer(&self) -> Option<Peer> {
        self.0.peer
    }

    /// Whether the request came over TLS, if the server has said.
    pub fn is_tls(&self) -> bool {
        self.0.is_tls
    }

    /// The client that a trusted proxy reported.
    #[inline]
    pub fn client_addr(&self) -> Option<ClientAddr> {
        self.0.client_addr.get().copied()
    }

    /// Says who the client is, when that is not the peer. The first word stands.
    pub fn set_client_addr(&self, addr: ClientAddr) {
        self.0.client_addr.get_or_init(|| addr);
    }

    /// The route that took the request, once one has.
    #[inline]
    pub fn route(&self) -> Option<&Route> {
        self.0.route.get()
    }

    /// Names the route that took the request. The first name stands.
    #[inline]
    pub fn set_route(&self, route: impl Into<Route>) {
        self.0.route.get_or_init(|| route.into());
    }

    /// Who the caller has proved to be, for the layers outside the one that checked.
    #[inline]
    pub fn identity(&self) -> Option<&Identity> {
        self.0.identity.get()
    }

    /// Says who the caller is. The first word stands.
    pub fn set_identity(&self, identity: Identity) {
        self.0.identity.get_or_init(|| identity);
    }

    /// The upstream that answered the request, or that failed it last.
    #[inline]
    pub fn upstream(&self) -> Option<&str> {
        self.0.upstream.get().map(|upstream| &**upstream)
    }

    /// Names that upstream. The first name stands.
    pub fn set_upstream(&self, upstream: Arc<str>) {
        self.0.upstream.get_or_init(|| upstream);
    }
}

/// A route's template, such as `/users/{id}`. Never a raw path: it becomes a metric label.
#[derive(Clone, Debug)]
pub struct Route {
    template: Template,
    kind: RouteKind,
}

#[derive(Clone, Debug)]
enum Template {
    Static(&'static str),
    Shared(Arc<str>),
    #[cfg(feature = "axum")]
    Matched(axum::extract::MatchedPath),
}

/// What a route is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RouteKind {
    /// The app's own work.
    App,
    /// A fixed document, such as `robots.txt`.
    Static,
    /// A probe or a scrape.
    Operational,
}

impl Route {
    pub(crate) fn builtin(template: &str, kind: RouteKind) -> Self {
        Self { template: Template::Shared(template.into()), kind }
    }

    /// The route that axum matched for the request with these extensions.
    #[cfg(feature = "axum")]
    #[inline]
    pub fn matched(extensions: &Extensions) -> Option<Self> {
        let path = extensions.get::<axum::extract::MatchedPath>()?;
        Some(Self { template: Template::Matched(path.clone()), kind: RouteKind::App })
    }

    /// The template.
    #[inline]
    pub fn as_str(&self) -> &str {
        match &self.template {
            Template::Static(template) => template,
            Template::Shared(template) => template,
            #[cfg(feature = "axum")]
            Template::Matched(path) => path.as_str(),
        }
    }

    /// What the route is for.
    #[inline]
    pub fn kind(&self) -> RouteKind {
        self.kind
    }
}

impl From<&'static str> for Route {
    fn from(template: &'static str) -> Self {
        Self { template: Template::Static(template), kind: RouteKind::App }
    }
}

impl From<Arc<str>> for Route {
    fn from(template: Arc<str>) -> Self {
        Self { template: Template::Shared(template), kind: RouteKind::App }
    }
}
