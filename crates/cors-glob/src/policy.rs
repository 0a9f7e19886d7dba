//! Which CORS headers a request earns.

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode, header::*};
use layer_core::{Final, Hit, SettingError, headers};

use crate::{
    CorsOptions,
    allowlist::{Allowlist, MALFORMED, too_wide_for_credentials},
};

const TRUE: HeaderValue = HeaderValue::from_static("true");
const REQUEST_PRIVATE_NETWORK: HeaderName = HeaderName::from_static("access-control-request-private-network");
const ALLOW_PRIVATE_NETWORK: HeaderName = HeaderName::from_static("access-control-allow-private-network");

/// In each `Option` that is a list, None means any.
#[derive(Debug)]
pub(crate) struct Policy {
    origins: Option<Allowlist>,
    methods: Option<HeaderValue>,
    request_headers: Option<Vec<String>>,
    exposed: HeaderValue,
    credentials: bool,
    max_age: Option<HeaderValue>,
    private_network_access: bool,
}

pub(crate) enum Verdict {
    /// With the value of `Access-Control-Allow-Origin`.
    Allowed(HeaderValue),
    Refused,
    NoOrigin,
}

impl Policy {
    pub(crate) fn new(options: &CorsOptions) -> Result<Self, SettingError> {
        let has_star = |list: &[String]| list.iter().any(|item| item.trim() == "*");
        let patterns = options.origins.iter().map(|text| text.trim()).filter(|text| *text != "*");
        let allowlist =
            Allowlist::new(patterns, options.credentials).map_err(|problem| SettingError::new("origins", problem))?;
        if options.credentials && has_star(&options.origins) {
            return Err(SettingError::new("origins", too_wide_for_credentials("*")));
        }
        if options.credentials && has_star(&options.expose_headers) {
            return Err(SettingError::new("exposeHeaders", "browsers ignore `*` with `credentials`; list the headers"));
        }
        let methods =
            join(tokens("allowMethods", &options.allow_methods)?.iter().map(|name| name.to_ascii_uppercase()));
        let request_headers = tokens("allowHeaders", &options.allow_headers)?;
        Ok(Self {
            origins: (!has_star(&options.origins)).then_some(allowlist),
            methods: (!has_star(&options.allow_methods)).then_some(methods),
            request_headers: (!has_star(&options.allow_headers)).then_some(request_headers),
            exposed: join(tokens("exposeHeaders", &options.expose_headers)?.into_iter()),
            credentials: options.credentials,
            max_age: options.max_age.map(|age| age.as_secs().into()),
            private_network_access: options.private_network_access,
        })
    }

    pub(crate) fn judge(&self, request: &HeaderMap) -> Verdict {
        // `*` goes on every response, so that a cache may share them all.
        let Some(allowlist) = &self.origins else { return Verdict::Allowed(HeaderValue::from_static("*")) };
        let Some(origin) = request.get(ORIGIN) else { return Verdict::NoOrigin };
        match str::from_utf8(origin.as_bytes()).map_err(|_| MALFORMED).and_then(|text| allowlist.check(text)) {
            Ok(()) => Verdict::Allowed(origin.clone()),
            Err(reason) => {
                tracing::debug!(?origin, reason, "CORS refused an origin");
                Verdict::Refused
            }
        }
    }

    pub(crate) fn decorate(&self, verdict: Verdict, response: &mut HeaderMap) {
        if self.origins.is_some() {
            headers::merge(response, VARY, const { HeaderValue::from_static("Origin") });
        }
        match verdict {
            Verdict::Allowed(origin) => {
                self.allow(origin, response);
                if !self.exposed.is_empty() {
                    headers::merge(response, ACCESS_CONTROL_EXPOSE_HEADERS, self.exposed.clone());
                }
            }
            // Or an upstream's own CORS headers would overrule the patterns.
            Verdict::Refused => response.retain(|name, _| !name.as_str().starts_with("access-control-")),
            Verdict::NoOrigin => {}
        }
    }

    fn allow(&self, origin: HeaderValue, response: &mut HeaderMap) {
        let _ = response.try_insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        if self.credentials {
            let _ = response.try_insert(ACCESS_CONTROL_ALLOW_CREDENTIALS, TRUE);
        }
    }

    pub(crate) fn answer_preflight(&self, request: &HeaderMap, method: &HeaderValue) -> Response<Bytes> {
        const DEPENDS_ON: HeaderValue =
            HeaderValue::from_static("Origin, Access-Control-Request-Method, Access-Control-Request-Headers");
        let mut response = Response::default();
        *response.status_mut() = StatusCode::NO_CONTENT;
        response.extensions_mut().insert(Final);
        response.extensions_mut().insert(Hit("cors"));
        let headers = response.headers_mut();
        headers.insert(VARY, DEPENDS_ON);
        let Verdict::Allowed(origin) = self.judge(request) else { return response };

        self.allow(origin, headers);
        headers.insert(ACCESS_CONTROL_ALLOW_METHODS, self.methods.as_ref().unwrap_or(method).clone());
        if let Some(names) = self.allowed_of_requested(request) {
            headers.insert(ACCESS_CONTROL_ALLOW_HEADERS, names);
        }
        if let Some(max_age) = &self.max_age {
            headers.insert(ACCESS_CONTROL_MAX_AGE, max_age.clone());
        }
        if self.private_network_access && request.get(REQUEST_PRIVATE_NETWORK) == Some(&TRUE) {
            headers.insert(ALLOW_PRIVATE_NETWORK, TRUE);
        }
        response
    }

    /// By name, since `*` covers neither `Authorization` nor a request with credentials.
    fn allowed_of_requested(&self, request: &HeaderMap) -> Option<HeaderValue> {
        let is_allowed = |name: &&[u8]| {
            let allowed = self.request_headers.as_ref();
            allowed.is_none_or(|allowed| allowed.iter().any(|known| known.as_bytes().eq_ignore_ascii_case(name)))
        };
        let names: Vec<_> = headers::items(request, &ACCESS_CONTROL_REQUEST_HEADERS).filter(is_allowed).collect();
        let mut list = names.join(&b", "[..]);
        list.make_ascii_lowercase();
        HeaderValue::try_from(list).ok().filter(|list| !list.is_empty())
    }
}

/// The distinct names of `list`, in lower case. Methods are spelled with the same characters as headers.
fn tokens(setting: &'static str, list: &[String]) -> Result<Vec<String>, SettingError> {
    let mut tokens = Vec::new();
    for item in list {
        let token = HeaderName::try_from(item.trim())
            .map_err(|_| SettingError::new(setting, format!("{item:?} is not one name; give each as its own item")))?
            .to_string();
        if !tokens.contains(&token) {
            tokens.push(token);
        }
    }
    Ok(tokens)
}

fn join(tokens: impl Iterator<Item = String>) -> HeaderValue {
    HeaderValue::try_from(tokens.collect::<Vec<_>>().join(", ")).expect("tokens make a header value")
}
