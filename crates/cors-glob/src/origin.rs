//! Takes an origin, or a pattern of origins, apart.

/// The longest name in DNS.
pub(crate) const MAX_HOST_LEN: usize = 253;

/// `scheme://host:port`, not yet checked.
pub(crate) struct Parts<'a> {
    pub(crate) scheme: Option<&'a str>,
    pub(crate) host: &'a str,
    pub(crate) port: Option<&'a str>,
}

impl<'a> Parts<'a> {
    pub(crate) fn of(text: &'a str) -> Self {
        let with_scheme = text
            .bytes()
            .position(|byte| byte == b':')
            .and_then(|colon| Some((Some(&text[..colon]), text[colon..].strip_prefix("://")?)));
        let (scheme, authority) = with_scheme.unwrap_or((None, text));
        // A colon before `]` belongs to an IPv6 address.
        match authority.bytes().rposition(|byte| matches!(byte, b':' | b']')) {
            Some(at) if authority.as_bytes()[at] == b':' => {
                Self { scheme, host: &authority[..at], port: Some(&authority[at + 1..]) }
            }
            _ => Self { scheme, host: authority, port: None },
        }
    }
}

/// A well-formed `Origin` header.
pub(crate) struct Origin<'a> {
    pub(crate) scheme: &'a str,
    pub(crate) host: &'a str,
    /// None for the scheme's default.
    pub(crate) port: Option<u16>,
}

impl<'a> Origin<'a> {
    /// `text` is in lower case.
    pub(crate) fn parse(text: &'a str) -> Option<Self> {
        let Parts { scheme, host, port } = Parts::of(text);
        let scheme = scheme?;
        let port = match port {
            Some(port) => unless_default(scheme, parse_port(port)?),
            None => None,
        };
        (is_name(host, b"") || parse_ipv6(host).is_some()).then_some(Self { scheme, host, port })
    }
}

pub(crate) fn parse_port(text: &str) -> Option<u16> {
    text.parse().ok().filter(|_| !text.starts_with('+'))
}

pub(crate) fn unless_default(scheme: &str, port: u16) -> Option<u16> {
    (!matches!((scheme, port), ("http", 80) | ("https", 443))).then_some(port)
}

pub(crate) fn parse_ipv6(host: &str) -> Option<std::net::Ipv6Addr> {
    host.strip_prefix('[')?.strip_suffix(']')?.parse().ok()
}

/// Whether `host` is non-empty labels of name characters or `extra` ones, joined by dots.
#[inline]
pub(crate) fn is_name(host: &str, extra: &[u8]) -> bool {
    let mut previous = b'.';
    let is_well_formed = host.bytes().all(|byte| {
        let after_dot = std::mem::replace(&mut previous, byte) == b'.';
        matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_') || (byte == b'.' && !after_dot) || extra.contains(&byte)
    });
    is_well_formed && previous != b'.' && host.len() <= MAX_HOST_LEN
}
