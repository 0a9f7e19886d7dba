//! A store's verdict, and what the client is told of it.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderName, HeaderValue, Response, StatusCode};
use layer_core::{Refusal, SettingError, Stamp};

use crate::window::{Micros, Rule};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Quota {
    pub(crate) is_admitted: bool,
    pub(crate) remaining: u32,
    /// Until more is allowed.
    pub(crate) wait: Micros,
}

/// The fixed parts of the headers.
#[derive(Clone, Debug)]
pub(crate) struct Policy {
    quoted_name: String,
    header: HeaderValue,
}

fn seconds(time: Micros) -> u64 {
    time.div_ceil(1_000_000)
}

impl Policy {
    pub(crate) fn new(name: &str, rule: Rule) -> Result<Self, SettingError> {
        let is_plain = |byte: u8| byte.is_ascii_graphic() && !b"\"\\{}".contains(&byte);
        let quoted_name = format!("\"{name}\"");
        let header = HeaderValue::try_from(format!("{quoted_name};q={};w={}", rule.limit, seconds(rule.window)));
        match header {
            Ok(header) if !name.is_empty() && name.bytes().all(is_plain) => Ok(Self { quoted_name, header }),
            _ => Err(SettingError::new("name", "use visible ASCII, with no quotes, braces or backslashes")),
        }
    }

    /// The headers for a request that may go on, or the reply to one that may not.
    #[inline]
    pub(crate) fn judge(&self, quota: Quota, is_grpc: impl FnOnce() -> bool) -> Result<Standing, Box<Response<Bytes>>> {
        let (mut remaining, mut wait) = (itoa::Buffer::new(), itoa::Buffer::new());
        let (remaining, wait) = (remaining.format(quota.remaining), wait.format(seconds(quota.wait)));
        let state = [&self.quoted_name, ";r=", remaining, ";t=", wait, ";a=", remaining, ";w=", wait].concat();
        let state = HeaderValue::try_from(state).expect("the name was checked, and the rest is digits");
        let standing = Standing { policy: self.header.clone(), state };
        if quota.is_admitted {
            return Ok(standing);
        }
        let mut reply = Refusal::new("rate_limit", StatusCode::TOO_MANY_REQUESTS, "rate_limited", "Too many requests")
            .retry_after(Duration::from_micros(quota.wait))
            .reply(is_grpc());
        standing.apply(&mut reply);
        Err(Box::new(reply))
    }
}

/// The two headers that tell a client where it stands.
#[derive(Debug)]
pub struct Standing {
    policy: HeaderValue,
    state: HeaderValue,
}

impl Stamp for Standing {
    /// Both are lists, so another limit's items stay.
    #[inline]
    fn apply<B>(self, response: &mut Response<B>) {
        let _ = response.headers_mut().try_append(const { HeaderName::from_static("ratelimit-policy") }, self.policy);
        let _ = response.headers_mut().try_append(const { HeaderName::from_static("ratelimit") }, self.state);
    }
}
