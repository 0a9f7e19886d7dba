//! What a request must show.

use std::sync::Arc;

use bytes::Bytes;
use http::{
    HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode,
    header::{ACCESS_CONTROL_REQUEST_METHOD, AUTHORIZATION, ORIGIN, WWW_AUTHENTICATE},
    request::Parts,
};
use layer_core::{
    BoxError, BoxFuture, Identity, Refusal, RequestContext, SettingError, grpc,
    headers::{reads_as, remove_where},
    settings,
};

use crate::{AuthOptions, api_keys::Pairs, jwt::Jwt};

pub(crate) type Check = Arc<dyn Fn(&Parts) -> BoxFuture<Result<Option<Identity>, BoxError>> + Send + Sync>;

pub(crate) struct Rules {
    require: Vec<HeaderName>,
    pairs: Pairs,
    key_header: HeaderName,
    secret_header: HeaderName,
    jwt: Option<Jwt>,
    forwards_token: bool,
    pub(crate) check: Option<Check>,
    identity_header: HeaderName,
    is_unchecked: bool,
}

pub(crate) enum Finding {
    /// With the identity that was proved, if the rules ask for any.
    Passes(Option<Identity>),
    /// Only the closure could still let it in.
    Unproved,
    Incomplete,
}

impl Rules {
    pub(crate) fn new(options: &AuthOptions, check: Option<Check>) -> Result<Self, SettingError> {
        let name = settings::header_name;
        let rules = Self {
            require: options.require.iter().map(|header| name("require", header)).collect::<Result<_, _>>()?,
            pairs: Pairs::new(&options.api_keys)?,
            key_header: name("keyHeader", &options.key_header)?,
            secret_header: name("secretHeader", &options.secret_header)?,
            jwt: options.jwt.as_ref().map(Jwt::new).transpose()?,
            forwards_token: options.jwt.as_ref().is_some_and(|jwt| jwt.forward),
            check,
            identity_header: name("identityHeader", &options.identity_header)?,
            is_unchecked: options.allow_unchecked,
        };
        if rules.key_header == rules.secret_header {
            return Err(SettingError::new("secretHeader", "it is the same as `keyHeader`"));
        }
        let has_check = !rules.pairs.is_empty() || rules.jwt.is_some() || rules.check.is_some();
        let (setting, problem) = match (has_check, rules.is_unchecked, rules.require.is_empty()) {
            (true, false, _) | (false, true, false) => return Ok(rules),
            (true, true, _) => ("allowUnchecked", "it would skip the checks that are set; leave one or the other out"),
            (false, true, true) => ("require", "it is empty, so nothing would be asked of a caller"),
            (false, false, _) => (
                "apiKeys",
                "nothing checks a caller; give `apiKeys` or `jwt`, or set `allowUnchecked` if an upstream does",
            ),
        };
        Err(SettingError::new(setting, problem))
    }

    /// The headers that must not go inward as the client sent them.
    pub(crate) fn private_headers(&self) -> impl Iterator<Item = &HeaderName> {
        [&self.identity_header].into_iter().chain((!self.pairs.is_empty()).then_some(&self.secret_header))
    }

    pub(crate) fn credential_headers(&self) -> impl Iterator<Item = &HeaderName> {
        self.require.iter().chain([&self.key_header, &self.secret_header])
    }

    pub(crate) fn leaves_to_upstream(&self, name: &HeaderName) -> bool {
        self.is_unchecked && self.require.contains(name)
    }

    /// Browsers send these with nothing else, so anything more makes it an ordinary request.
    fn is_preflight(&self, head: &Parts, has_body: bool) -> bool {
        let asks_for_more = |name: &HeaderName| {
            matches!(
                name.as_str(),
                "authorization" | "upgrade" | "x-http-method-override" | "x-http-method" | "x-method-override"
            ) || reads_as(name.as_str(), self.key_header.as_str())
        };
        head.method == Method::OPTIONS
            && [ORIGIN, ACCESS_CONTROL_REQUEST_METHOD].iter().all(|name| head.headers.contains_key(name))
            && !has_body
            && !head.headers.keys().any(asks_for_more)
    }

    /// It removes the credentials that it has not checked, which an upstream might believe.
    pub(crate) fn examine(&self, head: &mut Parts, has_body: bool) -> Finding {
        if self.is_preflight(head, has_body) {
            return Finding::Passes(None);
        }
        let headers = &mut head.headers;
        if !self.require.iter().all(|name| only_line(headers, name).is_some()) {
            return Finding::Incomplete;
        }
        let pair = only_line(headers, &self.key_header).zip(only_line(headers, &self.secret_header));
        let by_pair = pair.and_then(|(key, secret)| self.pairs.check(key, secret));
        let by_token = || self.jwt.as_ref()?.check(bearer_token(headers)?);
        let (has_pair, Some(identity)) = (by_pair.is_some(), by_pair.or_else(by_token)) else {
            return if self.is_unchecked { Finding::Passes(None) } else { Finding::Unproved };
        };
        if self.jwt.is_some() && (has_pair || !self.forwards_token) {
            headers.remove(AUTHORIZATION);
        }
        if !self.pairs.is_empty() {
            let is_checked = |name: &HeaderName| has_pair && name == self.key_header;
            remove_where(headers, |name| reads_as(name.as_str(), self.key_header.as_str()) && !is_checked(name));
        }
        Finding::Passes(Some(identity))
    }

    pub(crate) fn announce(&self, identity: Identity, head: &mut Parts) {
        let _ = head.headers.try_insert(&self.identity_header, identity.header_value().clone());
        RequestContext::of(&head.extensions).inspect(|context| context.set_identity(identity.clone()));
        head.extensions.insert(identity);
    }

    /// The same for every failure.
    pub(crate) fn refusal(&self, headers: &HeaderMap) -> Response<Bytes> {
        let mut reply =
            Refusal::new("auth", StatusCode::UNAUTHORIZED, "unauthorized", "Valid credentials are required")
                .reply(grpc::is_grpc(headers));
        let challenge = match (self.jwt.is_some() || self.check.is_some(), self.pairs.is_empty()) {
            (true, true) => "Bearer realm=\"api\"",
            (true, false) => "Bearer realm=\"api\", ApiKey realm=\"api\"",
            (false, _) => "ApiKey realm=\"api\"",
        };
        reply.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static(challenge));
        reply
    }
}

/// None if it is empty, or if there are two, of which an upstream might read the one that we did not.
fn only_line<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Option<&'a [u8]> {
    layer_core::headers::only(headers, name).map(HeaderValue::as_bytes).filter(|value| !value.is_empty())
}

fn bearer_token(headers: &HeaderMap) -> Option<&[u8]> {
    let (scheme, token) = only_line(headers, &AUTHORIZATION)?.split_at_checked("bearer ".len())?;
    scheme.eq_ignore_ascii_case(b"bearer ").then(|| token.trim_ascii())
}
