use std::time::Instant;

use http::{Method, request::Parts, uri::PathAndQuery};

use crate::{ClientAddr, RequestContext, RouteKind};

/// What a log keeps of a request until it ends.
#[derive(Debug)]
#[non_exhaustive]
pub struct Summary {
    /// Has what inner layers find out: the route, the identity, the upstream.
    pub context: RequestContext,
    /// The client's address.
    pub client: Option<ClientAddr>,
    started: Instant,
    method: Method,
    target: Option<PathAndQuery>,
}

/// The start of `text`, of at most `max_bytes`.
#[inline]
pub fn clip(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}

impl Summary {
    /// Starts the clock, and attaches the context.
    #[inline]
    pub fn of(head: &mut Parts) -> Self {
        Self {
            started: Instant::now(),
            context: RequestContext::attach(&mut head.extensions),
            client: ClientAddr::of(&head.extensions),
            method: head.method.clone(),
            target: head.uri.path_and_query().cloned(),
        }
    }

    /// The method, cut at 32 bytes.
    #[inline]
    pub fn method(&self) -> &str {
        clip(self.method.as_str(), 32)
    }

    /// The path with no query, cut at 1 KiB.
    #[inline]
    pub fn path(&self) -> &str {
        clip(self.target.as_ref().map_or("", PathAndQuery::path), 1024)
    }

    /// The milliseconds so far, to three places.
    #[inline]
    pub fn millis(&self) -> f64 {
        self.started.elapsed().as_micros() as f64 / 1000.0
    }

    /// Whether it was a probe or a scrape, and `status` says that it went well.
    #[inline]
    pub fn is_routine(&self, status: u16) -> bool {
        status < 400 && self.context.route().is_some_and(|route| route.kind() == RouteKind::Operational)
    }
}
