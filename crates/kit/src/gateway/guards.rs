//! Who may call: a limit, auth, and a limit by identity.

use auth_gate::{AuthLayer, AuthOptions, AuthService};
use layer_core::SettingError;
use layered_config::Switch;
use rate_limit::{Key, RateLimitLayer, RateLimitOptions, RateLimitService};
use redis_link::Redis;
use tower::Layer;

/// The sections of `http`, or of a route, where None keeps the general one.
pub(super) struct Sections<'a> {
    pub(super) key: &'a str,
    /// Tells its limits from those of other routes.
    pub(super) name: &'a str,
    pub(super) rate_limit: Option<&'a Switch<RateLimitOptions>>,
    pub(super) auth: Option<&'a Switch<AuthOptions>>,
    pub(super) identity_limit: Option<&'a Switch<RateLimitOptions>>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Guards {
    /// With whether it needs the identity.
    rate_limit: Option<(RateLimitLayer, bool)>,
    pub(super) auth: Option<AuthLayer>,
    identity_limit: Option<RateLimitLayer>,
}

/// Makes limits, and keeps them for the metrics.
pub(super) struct Limiters<'a> {
    pub(super) redis: Option<&'a Redis>,
    pub(super) made: Vec<RateLimitLayer>,
}

impl Limiters<'_> {
    fn make(&mut self, mut options: RateLimitOptions, name: &str) -> Result<RateLimitLayer, SettingError> {
        options.name.get_or_insert_with(|| name.into());
        let layer = self.redis.into_iter().fold(RateLimitLayer::new(options)?, RateLimitLayer::redis);
        self.made.push(layer.clone());
        Ok(layer)
    }
}

impl Guards {
    /// These guards, with each of `sections` in place of its own.
    pub(super) fn with(&self, sections: &Sections<'_>, limiters: &mut Limiters<'_>) -> Result<Self, SettingError> {
        let (mut guards, Sections { key, name, .. }) = (self.clone(), sections);
        let under = |section: &'static str| move |error: SettingError| error.under(section).under(key);
        if let Some(Switch(section)) = sections.rate_limit {
            let make =
                |options: RateLimitOptions| Ok((limiters.make(options.clone(), name)?, options.key == Key::Identity));
            guards.rate_limit = section.clone().map(make).transpose().map_err(under("rateLimit"))?;
        }
        if let Some(Switch(section)) = sections.auth {
            guards.auth = section.clone().map(AuthLayer::new).transpose().map_err(under("auth"))?;
        }
        if let Some(Switch(section)) = sections.identity_limit {
            let make = |options: RateLimitOptions| match options.key {
                Key::Address => limiters.make(options.key(Key::Identity), &format!("{name}:identity")),
                _ => limiters.make(options, &format!("{name}:identity")),
            };
            guards.identity_limit = section.clone().map(make).transpose().map_err(under("identityLimit"))?;
        }
        if guards.identity_limit.is_some() && matches!(guards.rate_limit, Some((_, true))) {
            let problem = "both `rateLimit` and `identityLimit` count by identity; keep one of them";
            return Err(SettingError::new(key.to_string(), problem));
        }
        Ok(guards)
    }
}

pub(crate) type Guarded<S> = RateLimitService<AuthService<RateLimitService<S>>>;

impl<S> Layer<S> for Guards {
    type Service = Guarded<S>;

    fn layer(&self, inner: S) -> Guarded<S> {
        let (before, after) = match &self.rate_limit {
            Some((by_identity, true)) => (None, Some(by_identity)),
            other => (other.as_ref().map(|(limit, _)| limit), self.identity_limit.as_ref()),
        };
        let limit = |limit: Option<&RateLimitLayer>| limit.cloned().unwrap_or_else(RateLimitLayer::off);
        (limit(before), self.auth.clone().unwrap_or_else(AuthLayer::off), limit(after)).layer(inner)
    }
}
