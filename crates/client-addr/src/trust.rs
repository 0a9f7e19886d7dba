//! Whom to believe, and what they say.

use std::net::{IpAddr, SocketAddr};

use http::{Extensions, HeaderMap, HeaderName};
use ipnet::IpNet;
use layer_core::{ClientAddr, Peer, SettingError};

use crate::ClientAddrOptions;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Syntax {
    OneAddress,
    AddressList,
    /// RFC 7239.
    Forwarded,
}

/// A closed list, since any client could set a header whose name was misspelled.
const HEADERS: [(&str, Syntax); 5] = [
    ("x-real-ip", Syntax::OneAddress),
    ("x-forwarded-for", Syntax::AddressList),
    ("forwarded", Syntax::Forwarded),
    ("cf-connecting-ip", Syntax::OneAddress),
    ("true-client-ip", Syntax::OneAddress),
];

#[derive(Debug)]
pub(crate) struct Trust {
    networks: Vec<IpNet>,
    unix: bool,
    header: HeaderName,
    syntax: Syntax,
}

impl Trust {
    /// None if nobody is trusted.
    pub(crate) fn new(options: &ClientAddrOptions) -> Result<Option<Self>, SettingError> {
        let choices = || HEADERS.map(|(name, _)| name).join(", ");
        let header = options.client_ip_header.as_deref().map(|given| {
            let known = HEADERS.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(given.trim()));
            known.ok_or_else(|| SettingError::new("clientIpHeader", format!("{given:?} is not one of {}", choices())))
        });
        let proxies = || options.trusted_proxies.iter().map(|proxy| proxy.trim());
        let networks = proxies().filter(|proxy| *proxy != "unix").map(network).collect::<Result<_, _>>()?;
        match (header.transpose()?, options.trusted_proxies.is_empty()) {
            (_, true) => Ok(None),
            (None, false) => Err(SettingError::new(
                "trustedProxies",
                format!("set `clientIpHeader` too, to the header that they set: {}", choices()),
            )),
            (Some((name, syntax)), false) => Ok(Some(Self {
                networks,
                unix: proxies().any(|proxy| proxy == "unix"),
                header: HeaderName::from_static(name),
                syntax,
            })),
        }
    }

    fn trusts(&self, ip: IpAddr) -> bool {
        self.networks.iter().any(|network| network.contains(&ip))
    }

    /// None if the peer is the client, as far as anyone trusted says.
    pub(crate) fn client(&self, headers: &HeaderMap, extensions: &Extensions) -> Option<ClientAddr> {
        if !Peer::of(extensions)?.addr().map_or(self.unix, |addr| self.trusts(addr.ip().to_canonical())) {
            return None;
        }
        // Split blind to quotes, so that an open quote in the client's part cannot swallow the proxy's.
        let entries = headers
            .get_all(&self.header)
            .into_iter()
            .rev()
            .flat_map(|line| line.as_bytes().rsplit(|byte| *byte == b','));
        let mut client = None;
        for hop in entries.map_while(|entry| address(entry, self.syntax)) {
            client = Some(ClientAddr(hop));
            if self.syntax == Syntax::OneAddress || !self.trusts(hop) {
                break;
            }
        }
        client
    }
}

fn network(text: &str) -> Result<IpNet, SettingError> {
    text.parse().or_else(|_| text.parse().map(|ip: IpAddr| ip.to_canonical().into())).map_err(|_| {
        SettingError::new(
            "trustedProxies",
            format!("{text:?} is not an address or a network; write one such as \"10.0.0.0/8\""),
        )
    })
}

fn address(entry: &[u8], syntax: Syntax) -> Option<IpAddr> {
    let mut text = str::from_utf8(entry).ok()?.trim();
    if syntax == Syntax::Forwarded {
        let mut pairs = text.split(';').filter_map(|pair| pair.trim().split_once('='));
        text = pairs.find(|(name, _)| name.eq_ignore_ascii_case("for"))?.1.trim_matches('"');
    }
    let in_brackets = || text.strip_prefix('[')?.split_once(']')?.0.parse().ok();
    let ip = text.parse().ok().or_else(|| text.parse::<SocketAddr>().ok().map(|addr| addr.ip())).or_else(in_brackets);
    ip.map(|ip: IpAddr| ip.to_canonical())
}
