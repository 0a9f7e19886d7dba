#![doc = include_str!("../README.md")]

mod call;

use std::net::{Ipv4Addr, SocketAddr, TcpListener};

pub use call::{Call, Reply};
use http::Method;
use tokio::task::JoinHandle;
pub use tokio_util::sync::CancellationToken;
use tokio_util::sync::DropGuard;

/// A server that is told to stop when this is dropped. `T` is what it ends with.
#[derive(Debug)]
pub struct TestServer<T> {
    addr: SocketAddr,
    stop: DropGuard,
    task: JoinHandle<T>,
}

impl<T: Send + 'static> TestServer<T> {
    /// Spawns `serve` with a non-blocking listener on a free port, and a token that asks it to stop.
    pub fn start<F>(serve: impl FnOnce(TcpListener, CancellationToken) -> F) -> Self
    where
        F: Future<Output = T> + Send + 'static,
    {
        let listen = || {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
            listener.set_nonblocking(true)?;
            listener.local_addr().map(|addr| (listener, addr))
        };
        let ((listener, addr), stop) = (listen().expect("cannot listen on loopback"), CancellationToken::new());
        Self { addr, task: tokio::spawn(serve(listener, stop.child_token())), stop: stop.drop_guard() }
    }

    /// Where it listens, for a client of your own.
    pub fn addr(&self) -> SocketAddr {
        self.addr
    }

    /// A GET. Await it to send it.
    pub fn get(&self, path: &str) -> Call {
        self.request(Method::GET, path)
    }

    /// A POST. Await it to send it.
    pub fn post(&self, path: &str) -> Call {
        self.request(Method::POST, path)
    }

    /// A request with any method. Await it to send it.
    pub fn request(&self, method: Method, path: &str) -> Call {
        Call::new(self.addr, method, path)
    }

    /// Asks it to stop, and waits for that. If it panicked, so does this.
    pub async fn stop(self) -> T {
        drop(self.stop);
        self.task.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
    }
}
