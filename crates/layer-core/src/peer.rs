use std::{
    io::Write,
    net::{IpAddr, SocketAddr},
    sync::Once,
};

use http::{Extensions, HeaderMap};

use crate::RequestContext;

/// The other end of a request's connection.
///
/// `lifecycle` provides it. Under another server, insert it into the request's extensions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Peer {
    /// A TCP peer.
    Tcp(SocketAddr),
    /// A process on this host, over a Unix socket.
    Unix,
}

impl Peer {
    /// The peer of the request with these extensions. With the `axum` feature, `ConnectInfo` counts too.
    pub fn of(extensions: &Extensions) -> Option<Self> {
        let found = RequestContext::of(extensions).and_then(RequestContext::peer).or_else(|| extensions.get().copied());
        #[cfg(feature = "axum")]
        let found =
            found.or_else(|| extensions.get::<axum::extract::ConnectInfo<SocketAddr>>().map(|info| Self::from(info.0)));
        found
    }

    /// Its address, unless it came over a Unix socket.
    pub fn addr(&self) -> Option<SocketAddr> {
        match self {
            Self::Tcp(addr) => Some(*addr),
            Self::Unix => None,
        }
    }
}

impl From<SocketAddr> for Peer {
    /// An IPv4 peer of a dual-stack listener gets its IPv4 address back.
    fn from(mut addr: SocketAddr) -> Self {
        addr.set_ip(addr.ip().to_canonical());
        Self::Tcp(addr)
    }
}

/// The address of the client: the one that a trusted proxy reported, or else the peer's.
///
/// With the `axum` feature it is an extractor; take `Option<ClientAddr>` if you serve a Unix socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ClientAddr(pub IpAddr);

impl ClientAddr {
    /// The client of the request with these extensions. None if neither a proxy nor the server gave an address.
    #[inline]
    pub fn of(extensions: &Extensions) -> Option<Self> {
        RequestContext::of(extensions)
            .and_then(RequestContext::client_addr)
            .or_else(|| Some(Self(Peer::of(extensions)?.addr()?.ip().to_canonical())))
    }
}

/// `ip` as text, in `buffer`. `Display` takes longer for an IPv4 address than a whole log line does.
pub fn write_ip(ip: IpAddr, buffer: &mut [u8; 45]) -> &str {
    let mut rest = &mut buffer[..];
    match ip {
        IpAddr::V6(ip) => drop(write!(rest, "{ip}")),
        IpAddr::V4(ip) => {
            for (octet, before) in ip.octets().into_iter().zip(["", ".", ".", "."]) {
                let _ = (rest.write(before.as_bytes()), rest.write(itoa::Buffer::new().format(octet).as_bytes()));
            }
        }
    }
    let unused = rest.len();
    str::from_utf8(&buffer[..buffer.len() - unused]).unwrap_or_default()
}

#[cfg(feature = "axum")]
mod extract {
    use axum::extract::{FromRequestParts, OptionalFromRequestParts};
    use http::{StatusCode, request::Parts};

    use super::ClientAddr;

    impl<S: Sync> FromRequestParts<S> for ClientAddr {
        type Rejection = (StatusCode, &'static str);

        async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Self::Rejection> {
            Self::of(&parts.extensions).ok_or((StatusCode::INTERNAL_SERVER_ERROR, "The server gave no client address"))
        }
    }

    impl<S: Sync> OptionalFromRequestParts<S> for ClientAddr {
        type Rejection = std::convert::Infallible;

        async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Option<Self>, Self::Rejection> {
            Ok(Self::of(&parts.extensions))
        }
    }
}

/// Who may call a built-in route.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(rename_all = "camelCase"))]
#[non_exhaustive]
pub enum Access {
    /// Direct callers with a private address. Anyone else, and any request with a forwarding
    /// header or an unknown [`Peer`], gets 404.
    Internal,
    /// Anyone.
    Public,
}

impl Access {
    pub(crate) fn admits(self, headers: &HeaderMap, extensions: &Extensions) -> bool {
        if self == Self::Public {
            return true;
        }
        let Some(peer) = Peer::of(extensions) else {
            static WARNING: Once = Once::new();
            WARNING.call_once(|| {
                tracing::warn!(
                    "an internal route answered 404 because the server gave no peer address: put a `Peer` \
                     or axum's `ConnectInfo` into the request, or set the route's `access` to `public`"
                );
            });
            return false;
        };
        peer.addr().is_none_or(|addr| is_private(addr.ip())) && !is_forwarded(headers)
    }
}

fn is_private(ip: IpAddr) -> bool {
    match ip.to_canonical() {
        IpAddr::V4(ip) => {
            // 100.64.0.0/10 (RFC 6598) is where several clouds put their pods.
            let is_shared = matches!(ip.octets(), [100, 64..=127, ..]);
            ip.is_loopback() || ip.is_private() || ip.is_link_local() || is_shared
        }
        IpAddr::V6(ip) => ip.is_loopback() || ip.is_unique_local() || ip.is_unicast_link_local(),
    }
}

fn is_forwarded(headers: &HeaderMap) -> bool {
    headers.keys().map(|name| name.as_str()).any(|name| {
        name.starts_with("x-forwarded-")
            || matches!(name, "forwarded" | "via" | "x-real-ip" | "x-client-ip" | "true-client-ip" | "cf-connecting-ip")
    })
}
