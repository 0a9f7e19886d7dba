//! TCP and Unix listeners, and their sockets, behind one type each.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    pin::pin,
    task::{Context, Poll, Waker},
    time::Duration,
};

use layer_core::{Peer, settings::socket_path};
use socket2::{Domain, SockRef, TcpKeepalive, Type};
use tokio::{
    io::Interest,
    net::{TcpListener, TcpStream},
};
use tokio_util::either::Either;

/// The kernel lowers this to its own limit.
pub(crate) const BACKLOG: u16 = 4096;

#[cfg(unix)]
pub(crate) type PlainSocket = Either<TcpStream, tokio::net::UnixStream>;
#[cfg(not(unix))]
pub(crate) type PlainSocket = Either<TcpStream, TcpStream>;

#[cfg(feature = "tls")]
pub(crate) type Socket = Either<PlainSocket, Box<crate::tls::TlsSocket>>;
#[cfg(not(feature = "tls"))]
pub(crate) type Socket = Either<PlainSocket, tokio::io::Empty>;

pub(crate) enum Listener {
    /// A listener that was handed in may be shared with another process.
    Tcp { listener: TcpListener, is_ours: bool },
    #[cfg(unix)]
    Unix(unix::Listener),
}

fn parse_ip(host: &str) -> Option<IpAddr> {
    host.trim_start_matches('[').trim_end_matches(']').parse().ok()
}

pub(crate) fn check_host(host: &str) -> Result<(), String> {
    let is_name = !host.is_empty() && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    let is_socket = cfg!(unix) && socket_path(host).is_some_and(|path| !path.is_empty());
    if is_name || is_socket || parse_ip(host).is_some() {
        return Ok(());
    }
    Err(format!(
        "{host:?} is not a host; write one such as \"127.0.0.1\" or \"unix:/run/app.sock\", with the port in `port`"
    ))
}

impl Listener {
    /// The error is a whole message.
    pub(crate) async fn bind(host: Option<&str>, port: u16, setting: &str) -> Result<Self, String> {
        #[cfg(unix)]
        if let Some(path) = host.and_then(socket_path) {
            return unix::Listener::bind(path.as_ref())
                .map(Self::Unix)
                .map_err(|error| format!("cannot listen on {path}: {error}"));
        }
        bind_host(host, port).await.map(|listener| Self::Tcp { listener, is_ours: true }).map_err(|error| {
            let fix = match error.kind() {
                io::ErrorKind::AddrInUse => format!("stop what is using it, or set another `{setting}`"),
                io::ErrorKind::PermissionDenied => format!("set a `{setting}` of 1024 or more"),
                _ => "check `host`".into(),
            };
            format!("cannot listen on port {port} of {}: {error}; {fix}", host.unwrap_or("all interfaces"))
        })
    }

    pub(crate) fn adopt(listener: std::net::TcpListener) -> Result<Self, String> {
        let adopted = listener.set_nonblocking(true).and_then(|()| TcpListener::from_std(listener));
        adopted
            .map(|listener| Self::Tcp { listener, is_ours: false })
            .map_err(|error| format!("cannot use the listener: {error}"))
    }

    pub(crate) fn addr(&self) -> Option<SocketAddr> {
        match self {
            Self::Tcp { listener, .. } => listener.local_addr().ok(),
            #[cfg(unix)]
            Self::Unix(_) => None,
        }
    }

    pub(crate) async fn accept(&self) -> io::Result<(PlainSocket, Peer)> {
        match self {
            Self::Tcp { listener, .. } => listener.accept().await.map(|(socket, peer)| tuned(socket, peer)),
            #[cfg(unix)]
            Self::Unix(unix) => unix.listener.accept().await.map(|(socket, _)| (Either::Right(socket), Peer::Unix)),
        }
    }

    /// Asks the kernel itself, since the runtime's readiness may lag behind the queue.
    pub(crate) fn accept_now(&self) -> io::Result<(PlainSocket, Peer)> {
        let take = |listener: SockRef<'_>| {
            let (socket, peer) = listener.accept()?;
            socket.set_nonblocking(true).map(|()| (socket, peer))
        };
        match self {
            Self::Tcp { listener, .. } => {
                let (socket, peer) = take(listener.into())?;
                let peer = peer.as_socket().ok_or(io::ErrorKind::ConnectionAborted)?;
                Ok(tuned(TcpStream::from_std(socket.into())?, peer))
            }
            #[cfg(unix)]
            Self::Unix(unix) => {
                let socket = tokio::net::UnixStream::from_std(take((&unix.listener).into())?.0.into())?;
                Ok((Either::Right(socket), Peer::Unix))
            }
        }
    }

    /// Makes the kernel refuse new clients while it keeps those in the queue. Closing alone would
    /// reset any client that got in after our last `accept`, and lose its request.
    pub(crate) fn seal(&self) {
        match self {
            // Bound to an interface that does not exist, the listener matches no new handshake.
            #[cfg(target_os = "linux")]
            Self::Tcp { listener, is_ours: true } => {
                let _ = SockRef::from(listener).bind_device_by_index_v4(std::num::NonZeroU32::new(i32::MAX as u32));
            }
            Self::Tcp { .. } => {}
            #[cfg(unix)]
            Self::Unix(unix) => unix.unlink(),
        }
    }

    pub(crate) fn url(&self, is_tls: bool) -> String {
        let scheme = if is_tls { "https" } else { "http" };
        match self {
            Self::Tcp { .. } => self.addr().map(|addr| format!("{scheme}://{addr}")).unwrap_or_default(),
            #[cfg(unix)]
            Self::Unix(unix) => format!("unix:{}", unix.path.display()),
        }
    }
}

pub(crate) fn is_tls(socket: &Socket) -> bool {
    matches!(socket, Either::Right(_))
}

/// Whether the runtime has seen the peer close its side, even behind data that is still unread.
pub(crate) fn has_hung_up(socket: &Socket) -> bool {
    let cx = &mut Context::from_waker(Waker::noop());
    let plain = match socket {
        Either::Left(plain) => Some(plain),
        #[cfg(feature = "tls")]
        Either::Right(tls) => tls.plain(),
        #[cfg(not(feature = "tls"))]
        Either::Right(_) => None,
    };
    let readiness = match plain {
        Some(Either::Left(socket)) => pin!(socket.ready(Interest::READABLE)).poll(cx),
        Some(Either::Right(socket)) => pin!(socket.ready(Interest::READABLE)).poll(cx),
        None => return false,
    };
    matches!(readiness, Poll::Ready(Ok(ready)) if ready.is_read_closed())
}

fn tuned(socket: TcpStream, peer: SocketAddr) -> (PlainSocket, Peer) {
    let _ = socket.set_nodelay(true);
    (Either::Left(socket), peer.into())
}

async fn bind_host(host: Option<&str>, port: u16) -> io::Result<TcpListener> {
    let Some(host) = host else {
        return match bind((Ipv6Addr::UNSPECIFIED, port).into()) {
            // This machine has no IPv6.
            Err(error) if error.kind() != io::ErrorKind::AddrInUse => bind((Ipv4Addr::UNSPECIFIED, port).into()),
            result => result,
        };
    };
    match parse_ip(host) {
        Some(ip) => bind((ip, port).into()),
        None => {
            let addr = tokio::net::lookup_host((host, port)).await?.min_by_key(SocketAddr::is_ipv6);
            bind(addr.ok_or(io::ErrorKind::AddrNotAvailable)?)
        }
    }
}

fn bind(addr: SocketAddr) -> io::Result<TcpListener> {
    let socket = socket2::Socket::new(Domain::for_address(addr), Type::STREAM, None)?;
    if addr.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    // On Windows this option would let another process take the port.
    socket.set_reuse_address(cfg!(unix))?;
    // Accepted sockets inherit it. It finds dead peers of silent streams and upgraded sockets.
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(Duration::from_secs(60)))?;
    // Or a slow reader would look stalled until it had taken a third of a buffer of megabytes.
    #[cfg(target_os = "linux")]
    let _ = socket.set_tcp_notsent_lowat(256 * 1024);
    socket.set_nonblocking(true)?;
    socket.bind(&addr.into())?;
    socket.listen(BACKLOG.into())?;
    TcpListener::from_std(socket.into())
}

#[cfg(unix)]
mod unix {
    use std::{
        fs, io,
        os::unix::{fs::FileTypeExt, net::UnixStream},
        path::{Path, PathBuf},
        sync::Once,
    };

    use tokio::net::UnixListener;

    pub(crate) struct Listener {
        pub(super) listener: UnixListener,
        pub(super) path: PathBuf,
        /// Only once, since a successor may have bound the path by the second time.
        unlinked: Once,
    }

    impl Listener {
        pub(super) fn bind(path: &Path) -> io::Result<Self> {
            let is_left_over = fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket())
                && UnixStream::connect(path).is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused);
            if is_left_over {
                fs::remove_file(path)?;
            }
            Ok(Self { listener: UnixListener::bind(path)?, path: path.into(), unlinked: Once::new() })
        }

        pub(super) fn unlink(&self) {
            self.unlinked.call_once(|| drop(fs::remove_file(&self.path)));
        }
    }

    impl Drop for Listener {
        fn drop(&mut self) {
            self.unlink();
        }
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_burst_of_clients_is_queued_and_answered_without_delay() {
        let listener = Listener::bind(Some("127.0.0.1"), 0, "port").await.unwrap();
        // A client that has left keeps its place in the queue. Past the queue's end, this would time out.
        for _ in 0..1024 {
            std::net::TcpStream::connect_timeout(&listener.addr().unwrap(), Duration::from_secs(10)).unwrap();
        }
        for accepted in [listener.accept().await, listener.accept_now()] {
            assert!(matches!(accepted.unwrap().0, Either::Left(socket) if socket.nodelay().unwrap()));
        }
    }
}
