//! The connections to one upstream.

use std::{
    collections::{HashMap, VecDeque},
    io,
    path::{Path, PathBuf},
    sync::{
        Arc, Weak,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::future::Either;
use http::{
    HeaderValue, Request, Response,
    uri::{Authority, Scheme},
};
use hyper::{
    body::Incoming,
    client::conn::{TrySendError, http1, http2},
};
use layer_core::{SettingError, settings};
use parking_lot::Mutex;
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep, timeout},
};

use crate::{
    PoolOptions,
    connect::{Connector, MAX_STREAMS, Sender},
    request_body::Outgoing,
};

/// Makes one pool per upstream, however many routes name it.
pub(crate) struct Pools {
    pub(crate) options: PoolOptions,
    made: HashMap<(Arc<str>, Option<PathBuf>), Arc<Pool>>,
}

impl Pools {
    pub(crate) fn new(options: PoolOptions) -> Result<Self, SettingError> {
        settings::refuse_zeroes([
            ("maxConnections", options.max_connections == 0),
            ("idleTimeout", options.idle_timeout.is_zero()),
        ])?;
        Ok(Self { options, made: HashMap::new() })
    }

    pub(crate) fn get(
        &mut self,
        scheme: &Scheme,
        authority: &Authority,
        ca_file: Option<&Path>,
    ) -> Result<Arc<Pool>, SettingError> {
        let key = (Arc::<str>::from(format!("{scheme}://{authority}")), ca_file.map(PathBuf::from));
        if let Some(pool) = self.made.get(&key) {
            return Ok(pool.clone());
        }
        let pool = Arc::new(Pool {
            url: key.0.clone(),
            scheme: scheme.clone(),
            host: HeaderValue::from_str(authority.as_str())
                .map_err(|error| SettingError::new("upstreams", error.to_string()))?,
            connector: Connector::new(scheme, authority, ca_file)?,
            places: Arc::new(Semaphore::new(self.options.max_connections.min(Semaphore::MAX_PERMITS))),
            options: self.options.clone(),
            kept: Mutex::default(),
            opening_http2: tokio::sync::Mutex::default(),
        });
        self.made.insert(key, pool.clone());
        Ok(pool)
    }
}

#[derive(Debug)]
pub(crate) struct Pool {
    /// The scheme and the authority.
    pub(crate) url: Arc<str>,
    pub(crate) scheme: Scheme,
    pub(crate) host: HeaderValue,
    connector: Connector,
    options: PoolOptions,
    places: Arc<Semaphore>,
    kept: Mutex<Kept>,
    /// Those who wait for it then share the new connection.
    opening_http2: tokio::sync::Mutex<()>,
}

#[derive(Debug, Default)]
struct Kept {
    /// Each with the time that it became idle, oldest first.
    http1: VecDeque<(http1::SendRequest<Outgoing>, Instant)>,
    http2: Vec<Multiplexed>,
    has_reaper: bool,
}

#[derive(Debug)]
struct Multiplexed {
    sender: http2::SendRequest<Outgoing>,
    /// Each open stream holds a clone.
    streams: Arc<()>,
    most_streams: Arc<AtomicUsize>,
    used_at: Instant,
}

/// Which connections a request may take.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reuse {
    Any,
    /// Those that the upstream will not be closing just now.
    Recent,
    None,
}

pub(crate) enum NoConnection {
    Full,
    TimedOut,
    Failed(io::Error),
}

/// A connection, or a stream of one, that a request has taken.
#[derive(Debug)]
pub(crate) struct Taken {
    sender: Sender,
    stream: Option<Arc<()>>,
    pool: Arc<Pool>,
    pub(crate) is_reused: bool,
}

impl Pool {
    /// A connection that is open already.
    pub(crate) fn take(self: &Arc<Self>, is_http2: bool, reuse: Reuse) -> Option<Taken> {
        let mut kept = self.kept.lock();
        if is_http2 {
            kept.http2.retain(|open| !open.sender.is_closed());
            let open = kept
                .http2
                .iter_mut()
                .find(|open| Arc::strong_count(&open.streams) <= open.most_streams.load(Relaxed))?;
            open.used_at = Instant::now();
            let (sender, stream) = (Sender::Http2(open.sender.clone()), Some(open.streams.clone()));
            return Some(Taken { sender, stream, pool: self.clone(), is_reused: true });
        }
        let (sender, idle_since) =
            std::iter::from_fn(|| kept.http1.pop_back()).find(|(sender, _)| sender.is_ready())?;
        // One that is passed over is closed, since a new one takes its place. At the cap, none could.
        let is_fit = reuse == Reuse::Any
            || (reuse == Reuse::Recent && idle_since.elapsed() < self.options.post_idle_timeout)
            || self.places.available_permits() == 0;
        is_fit.then(|| Taken { sender: Sender::Http1(sender), stream: None, pool: self.clone(), is_reused: true })
    }

    pub(crate) async fn open(self: &Arc<Self>, is_http2: bool, limit: Duration) -> Result<Taken, NoConnection> {
        let opening = async {
            let _alone = if is_http2 { Some(self.opening_http2.lock().await) } else { None };
            if let Some(shared) = is_http2.then(|| self.take(true, Reuse::Any)).flatten() {
                return Ok(shared);
            }
            let place = self.places.clone().try_acquire_owned().map_err(|_| NoConnection::Full)?;
            let most_streams = Arc::new(AtomicUsize::new(MAX_STREAMS));
            let sender =
                self.connector.connect(is_http2, place, most_streams.clone()).await.map_err(NoConnection::Failed)?;
            let stream = is_http2.then(Arc::default);
            if let (Sender::Http2(sender), Some(streams)) = (&sender, stream.clone()) {
                self.keep(|kept| {
                    kept.http2.push(Multiplexed {
                        sender: sender.clone(),
                        streams,
                        most_streams,
                        used_at: Instant::now(),
                    })
                });
            }
            Ok(Taken { sender, stream, pool: self.clone(), is_reused: false })
        };
        timeout(limit, opening).await.unwrap_or(Err(NoConnection::TimedOut))
    }

    fn keep(self: &Arc<Self>, add: impl FnOnce(&mut Kept)) {
        let mut kept = self.kept.lock();
        add(&mut kept);
        if !std::mem::replace(&mut kept.has_reaper, true) {
            tokio::spawn(reap(Arc::downgrade(self), self.options.idle_timeout));
        }
    }
}

/// Closes idle connections, for as long as there are any.
async fn reap(pool: Weak<Pool>, idle_timeout: Duration) {
    loop {
        sleep((idle_timeout / 4).min(Duration::from_secs(15))).await;
        let Some(pool) = pool.upgrade() else { return };
        let mut kept = pool.kept.lock();
        kept.http1.retain(|(sender, idle_since)| sender.is_ready() && idle_since.elapsed() < idle_timeout);
        kept.http2.retain(|open| Arc::strong_count(&open.streams) > 1 || open.used_at.elapsed() < idle_timeout);
        if kept.http1.is_empty() && kept.http2.is_empty() {
            kept.has_reaper = false;
            return;
        }
    }
}

impl Taken {
    /// The error has the request, if that never left.
    pub(crate) fn send(
        &mut self,
        request: Request<Outgoing>,
    ) -> impl Future<Output = Result<Response<Incoming>, TrySendError<Request<Outgoing>>>> {
        match &mut self.sender {
            Sender::Http1(sender) => Either::Left(sender.try_send_request(request)),
            Sender::Http2(sender) => Either::Right(sender.try_send_request(request)),
        }
    }

    /// The response has ended, so the connection can take another request.
    pub(crate) fn give_back(self) {
        let Self { sender: Sender::Http1(mut sender), pool, .. } = self else { return };
        let keep = move |sender| pool.keep(|kept| kept.http1.push_back((sender, Instant::now())));
        if sender.is_ready() {
            keep(sender);
        } else if !sender.is_closed() {
            // Its task has yet to notice, or is still sending the request's body.
            tokio::spawn(async move { sender.ready().await.map(|()| keep(sender)) });
        }
    }

    /// The connection has failed a request, and gets no more. Its other streams go on.
    pub(crate) fn discard(self) {
        if let Some(stream) = &self.stream {
            self.pool.kept.lock().http2.retain(|open| !Arc::ptr_eq(&open.streams, stream));
        }
    }
}
