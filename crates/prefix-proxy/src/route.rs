//! A route's upstreams, and what its paths are called there.

use std::{
    convert::Infallible,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use http::{
    HeaderValue, Request, Response, Uri,
    uri::{PathAndQuery, Scheme},
};
use http_body::Body;
use layer_core::{BoxError, BoxFuture, ReplyBody, SettingError, Shared, settings};
use tower_service::Service;

use crate::{
    ResponseBody, RouteOptions,
    balance::{Health, Turns},
    exchange,
    pool::{Pool, Pools},
    request_body::Outgoing,
};

/// The service of one route, which sends a request to its upstreams. It is always ready, and never fails.
#[derive(Clone, Debug)]
pub struct Proxy(Shared<Route>);

#[derive(Debug)]
pub(crate) struct Route {
    pub(crate) upstreams: Vec<Upstream>,
    pub(crate) turns: Turns,
    pub(crate) preserve_host: bool,
    pub(crate) http2: bool,
    pub(crate) connect_timeout: Duration,
    pub(crate) response_timeout: Duration,
}

#[derive(Debug)]
pub(crate) struct Upstream {
    pub(crate) pool: Arc<Pool>,
    /// The route's own view of it, since another route may ask harder things of it.
    pub(crate) health: Health,
    /// What is taken off the front of a path.
    pub(crate) stripped: HeaderValue,
    /// What is put there.
    base: String,
}

impl Proxy {
    pub(crate) fn new(options: &RouteOptions, pools: &mut Pools) -> Result<Self, SettingError> {
        /// Longer than anyone waits, and short enough to add to a time.
        const FOREVER: Duration = Duration::from_hours(366 * 24);
        let RouteOptions { preserve_host, http2, connect_timeout, response_timeout, .. } = *options;
        settings::refuse_zeroes([
            ("connectTimeout", connect_timeout.is_zero()),
            ("responseTimeout", response_timeout.is_zero()),
        ])?;
        if options.upstreams.is_empty() {
            return Err(SettingError::new("upstreams", "give at least one, such as \"http://127.0.0.1:9001\""));
        }
        let upstreams =
            options.upstreams.iter().map(|url| Upstream::new(url, options, pools)).collect::<Result<_, _>>()?;
        let (turns, response_timeout) = (Turns::default(), response_timeout.min(FOREVER));
        Ok(Self(Shared::new(Route { upstreams, turns, preserve_host, http2, connect_timeout, response_timeout })))
    }
}

impl Upstream {
    fn new(url: &str, route: &RouteOptions, pools: &mut Pools) -> Result<Self, SettingError> {
        let wrong = |problem| SettingError::new("upstreams", problem);
        let parsed = url.trim().parse::<Uri>().ok().filter(|_| !url.contains(['?', '#']));
        let usable = parsed.as_ref().and_then(|url| {
            let scheme = url.scheme().filter(|scheme| [Scheme::HTTP, Scheme::HTTPS].contains(scheme))?;
            let authority = url.authority().filter(|authority| !authority.host().is_empty())?;
            let is_plain = authority.as_str() == authority.host()
                || authority
                    .port_u16()
                    .is_some_and(|port| authority.as_str() == format!("{}:{port}", authority.host()));
            is_plain.then(|| (scheme, authority, url.path().trim_end_matches('/')))
        });
        // The URL is not quoted, since it may have a password.
        let (scheme, authority, base) = usable.ok_or_else(|| {
            wrong("each must be a URL such as \"http://10.0.0.1:9001/api\", with no user, query or fragment".to_owned())
        })?;
        let strips = route.strip_prefix.unwrap_or(!base.is_empty());
        let stripped = HeaderValue::from_str(if strips { route.prefix.trim_end_matches('/') } else { "" });
        Ok(Self {
            pool: pools.get(scheme, authority, route.ca_file.as_deref())?,
            health: Health::new(pools.options.fail_timeout),
            stripped: stripped.map_err(|error| wrong(error.to_string()))?,
            base: base.into(),
        })
    }

    /// The upstream's name for `uri`. None if that is too long.
    pub(crate) fn target(&self, uri: &Uri) -> Option<PathAndQuery> {
        let given = uri.path_and_query()?;
        if self.stripped.is_empty() && self.base.is_empty() && given.as_str().starts_with('/') {
            return Some(given.clone());
        }
        let rest = given.path().get(self.stripped.len()..)?;
        let root = if self.base.is_empty() && rest.is_empty() { "/" } else { "" };
        let (mark, query) = given.query().map_or(("", ""), |query| ("?", query));
        PathAndQuery::try_from([&self.base, root, rest, mark, query].concat()).ok()
    }

    /// Our name for `location`, if it is a URL of the upstream's that this route reaches.
    pub(crate) fn public_location(&self, location: &HeaderValue) -> Option<HeaderValue> {
        let rest = location.as_bytes().strip_prefix(self.pool.url.as_bytes())?.strip_prefix(self.base.as_bytes())?;
        let root: &[u8] = match (self.stripped.is_empty(), rest) {
            // This would name another host.
            (true, [b'/', b'/' | b'\\', ..]) => return None,
            (true, [] | [b'?' | b'#', ..]) => b"/",
            (_, [] | [b'/' | b'?' | b'#', ..]) => b"",
            _ => return None,
        };
        HeaderValue::try_from([self.stripped.as_bytes(), root, rest].concat()).ok()
    }
}

impl<B> Service<Request<B>> for Proxy
where
    B: Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<ReplyBody<ResponseBody>>;
    type Error = Infallible;
    type Future = BoxFuture<Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        exchange::start(self.0.lease(), request.map(Outgoing::new))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::PoolOptions;

    proptest! {
        #![proptest_config(layer_contract::support::seeded())]

        #[test]
        fn a_redirect_to_the_upstreams_name_for_a_path_comes_back_as_that_path(
            prefix in "(/[ab]){0,2}",
            base in "(/[ab]){0,2}",
            strips in any::<bool>(),
            rest in "(/[ab%;/]{0,2}){1,2}(\\?[a/?=]{0,3})?",
        ) {
            let options = RouteOptions::new(format!("{prefix}/"), [""; 0]).strip_prefix(strips);
            let mut pools = Pools::new(PoolOptions::default()).unwrap();
            let upstream = Upstream::new(&format!("http://host{base}"), &options, &mut pools).unwrap();
            let public = format!("{prefix}{rest}");
            let target = upstream.target(&format!("http://gateway{public}").parse().unwrap()).unwrap();
            prop_assert_eq!(target.as_str(), format!("{base}{}", if strips { &rest } else { &public }));

            let location = upstream.public_location(&format!("{}{target}", upstream.pool.url).parse().unwrap());
            // A browser would take `//a` for another host.
            prop_assert_eq!(location, (!public.starts_with("//")).then(|| public.parse().unwrap()));
        }
    }
}
