//! One request: where it is sent, and when again.

use std::{convert::Infallible, error::Error, pin::pin, time::Duration};

use http::{
    HeaderValue, Request, Response, StatusCode, Uri, Version,
    header::{CONTENT_LOCATION, HOST, LOCATION, TRANSFER_ENCODING},
    uri::Authority,
};
use http_body::Body;
use hyper::{body::Incoming, client::conn::TrySendError, upgrade::OnUpgrade};
use hyper_util::rt::TokioIo;
use layer_core::{BoxFuture, Final, Lease, Refusal, Relayed, ReplyBody, RequestContext, grpc, task::cause_chain};
use smallvec::SmallVec;
use tokio::time::{Instant, sleep};

use crate::{
    ResponseBody,
    forwarding::{FORWARDED_PREFIX, clean_response, is_websocket},
    pool::{NoConnection, Reuse, Taken},
    refusal,
    request_body::{Outgoing, Progress, Upload},
    route::{Route, Upstream},
};

const UNREACHABLE: Refusal = refusal(StatusCode::BAD_GATEWAY, "bad_gateway", "The service could not be reached");
const TOO_SLOW: Refusal =
    refusal(StatusCode::GATEWAY_TIMEOUT, "gateway_timeout", "The service took too long to answer");
const TOO_BUSY: Refusal = refusal(StatusCode::SERVICE_UNAVAILABLE, "upstream_busy", "The service is too busy")
    .retry_after(Duration::from_secs(1));
const BROKEN_BODY: Refusal = refusal(StatusCode::BAD_REQUEST, "bad_body", "The request body broke off");
const TOO_LONG: Refusal = refusal(StatusCode::URI_TOO_LONG, "uri_too_long", "The path and query are too long");

/// So that a request that crashes its upstream cannot crash them all.
const MAX_SENDS: u8 = 3;
const MAX_BOUNCES: u8 = 8;

type Reply = Response<ReplyBody<ResponseBody>>;

/// What is known of a request, besides what goes upstream.
struct Exchange {
    route: Lease<Route>,
    uri: Uri,
    client_host: Option<HeaderValue>,
    context: Option<RequestContext>,
    upgrade: Option<OnUpgrade>,
    is_grpc: bool,
    is_http2: bool,
    /// Whether a trusted proxy has sent `X-Forwarded-Prefix`.
    has_prefix: bool,
}

/// Why an upstream gave no answer.
struct Failure {
    refusal: &'static Refusal,
    blame: Blame,
    cause: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Blame {
    Upstream,
    /// An upstream may close one at any time, which says nothing against it.
    IdleConnection,
    /// It has said that it did not look at the request, as when it retires a connection.
    Bounce,
    Nobody,
}

impl Failure {
    fn new(refusal: &'static Refusal, blame: Blame, cause: String) -> Self {
        Self { refusal, blame, cause }
    }
}

impl From<NoConnection> for Failure {
    fn from(reason: NoConnection) -> Self {
        match reason {
            NoConnection::Failed(error) => Self::new(&UNREACHABLE, Blame::Upstream, cause_chain(&error)),
            NoConnection::TimedOut => {
                Self::new(&TOO_SLOW, Blame::Upstream, "no connection within `connectTimeout`".into())
            }
            NoConnection::Full => Self::new(&TOO_BUSY, Blame::Nobody, "`maxConnections` are open".into()),
        }
    }
}

/// How often a request has failed, and so whether it may go again.
struct Retries {
    is_replayable: bool,
    sends: u8,
    bounces: u8,
}

impl Retries {
    /// The request for the next attempt: the one that never left, or else the `copy` of its head with its body anew.
    fn next(
        &mut self,
        blame: Blame,
        mut error: TrySendError<Request<Outgoing>>,
        copy: Option<Request<Outgoing>>,
        upload: Option<&Upload>,
    ) -> Option<Request<Outgoing>> {
        let may_repeat = if blame == Blame::Bounce {
            self.bounces += 1;
            self.bounces < MAX_BOUNCES
        } else {
            self.sends = self.sends.saturating_add(1);
            self.is_replayable && self.sends < MAX_SENDS && !error.error().is_parse_too_large()
        };
        error.take_message().filter(|_| self.bounces < MAX_BOUNCES).or_else(|| {
            let head = copy.filter(|_| may_repeat)?;
            let body = upload.map_or_else(|| Some(Outgoing::default()), Upload::again)?;
            Some(head.map(|_| body))
        })
    }
}

/// Not generic, so that it is compiled once.
pub(crate) fn start(route: Lease<Route>, mut request: Request<Outgoing>) -> BoxFuture<Result<Reply, Infallible>> {
    let (is_grpc, is_websocket) = (grpc::is_call(&request), is_websocket(request.headers()));
    let mut extensions = std::mem::take(request.extensions_mut());
    let mut exchange = Exchange {
        uri: std::mem::take(request.uri_mut()),
        client_host: route.preserve_host.then(|| request.headers().get(HOST).cloned()).flatten(),
        context: extensions.remove(),
        upgrade: is_websocket.then(|| extensions.remove()).flatten(),
        is_grpc,
        is_http2: (is_grpc || route.http2) && !is_websocket,
        has_prefix: request.headers().contains_key(FORWARDED_PREFIX),
        route,
    };
    *request.version_mut() = if exchange.is_http2 { Version::HTTP_2 } else { Version::HTTP_11 };
    // Without this, hyper would drop the body of a GET.
    if !exchange.is_http2 && request.body().size_hint().exact().is_none() {
        let _ = request.headers_mut().try_insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
    }
    let mut request = Some(request);
    Box::pin(async move {
        Ok(exchange
            .run(&mut request)
            .await
            .unwrap_or_else(|refusal| refusal.reply(exchange.is_grpc).map(ReplyBody::ready)))
    })
}

impl Exchange {
    /// `unsent` holds the request for as long as it may be sent.
    async fn run(&mut self, unsent: &mut Option<Request<Outgoing>>) -> Result<Reply, &'static Refusal> {
        let upload = unsent.as_ref().and_then(|request| request.body().upload());
        let is_replayable = unsent.as_ref().is_some_and(|request| request.method().is_idempotent())
            && upload.as_ref().is_none_or(Upload::is_small);
        // HTTP/2 says when it has not looked at a request, and then any may go again.
        let keeps_a_copy = is_replayable || self.is_http2;
        upload.as_ref().inspect(|upload| upload.keep(keeps_a_copy));
        let mut reuse = if is_replayable { Reuse::Any } else { Reuse::Recent };
        let mut retries = Retries { is_replayable, sends: 0, bounces: 0 };
        let (mut tried, mut last) = (SmallVec::<[usize; 4]>::new(), None);

        while unsent.is_some()
            && let Some(index) = self.route.turns.next(&self.route.upstreams, &tried)
        {
            let (upstream, limit) = (&self.route.upstreams[index], self.route.response_timeout);
            let opened = match upstream.pool.take(self.is_http2, reuse) {
                Some(taken) => Ok(taken),
                None => Box::pin(upstream.pool.open(self.is_http2, self.route.connect_timeout)).await,
            };
            let failure = match opened {
                Err(reason) => Failure::from(reason),
                Ok(mut taken) => {
                    let sending = {
                        let mut request = unsent.take().ok_or(&UNREACHABLE)?;
                        *unsent = keeps_a_copy.then(|| head_of(&request));
                        self.address(&mut request, upstream).ok_or(&TOO_LONG)?;
                        taken.send(request)
                    };
                    let error = match within(limit, upload.as_ref(), sending).await {
                        Some(Ok(response)) => {
                            upload.as_ref().inspect(|upload| upload.answered());
                            return self.relay(index, response, taken);
                        }
                        _ if upload.as_ref().is_some_and(|upload| matches!(upload.progress(), Progress::Broke)) => {
                            return Err(&BROKEN_BODY);
                        }
                        Some(Err(error)) => Some(error),
                        None => None,
                    };
                    let failure = match error.as_ref().map(TrySendError::error) {
                        None => Failure::new(&TOO_SLOW, Blame::Upstream, "no answer within `responseTimeout`".into()),
                        Some(error) => self.judge(error, taken.is_reused && reuse != Reuse::None),
                    };
                    taken.discard();
                    let copy = unsent.take();
                    *unsent = error.and_then(|error| retries.next(failure.blame, error, copy, upload.as_ref()));
                    failure
                }
            };
            match failure.blame {
                Blame::Bounce => {}
                Blame::IdleConnection => reuse = Reuse::None,
                Blame::Nobody => tried.push(index),
                Blame::Upstream => {
                    upstream.health.failed(&upstream.pool.url, &failure.cause);
                    tried.push(index);
                }
            }
            last = Some((index, failure));
        }
        Err(last.map_or(&UNREACHABLE, |(index, failure)| self.give_up(index, failure)))
    }

    fn judge(&self, error: &hyper::Error, was_idle: bool) -> Failure {
        let is_ignored =
            |h2: &h2::Error| h2.is_remote() && (h2.is_go_away() || h2.reason() == Some(h2::Reason::REFUSED_STREAM));
        let blame = if error.source().and_then(|source| source.downcast_ref()).is_some_and(is_ignored) {
            Blame::Bounce
        } else if was_idle {
            Blame::IdleConnection
        } else if error.is_parse_too_large() || (self.is_http2 && !self.route.http2) {
            // It has answered; or the client has chosen a protocol, which it may not speak.
            Blame::Nobody
        } else {
            Blame::Upstream
        };
        Failure::new(&UNREACHABLE, blame, cause_chain(error))
    }

    /// Points `request` at `upstream`, whatever it pointed at before.
    fn address(&self, request: &mut Request<Outgoing>, upstream: &Upstream) -> Option<()> {
        let (target, host) = (upstream.target(&self.uri)?, self.client_host.as_ref().unwrap_or(&upstream.pool.host));
        if self.is_http2 {
            let authority =
                Authority::try_from(host.as_bytes()).or_else(|_| upstream.pool.host.as_bytes().try_into()).ok()?;
            let uri = Uri::builder().scheme(upstream.pool.scheme.clone()).authority(authority).path_and_query(target);
            *request.uri_mut() = uri.build().ok()?;
            request.headers_mut().remove(HOST);
        } else {
            *request.uri_mut() = target.into();
            request.headers_mut().try_insert(HOST, host.clone()).ok()?;
        }
        if !upstream.stripped.is_empty() && !self.has_prefix {
            request.headers_mut().try_insert(FORWARDED_PREFIX, upstream.stripped.clone()).ok()?;
        }
        Some(())
    }

    fn relay(
        &mut self,
        index: usize,
        mut response: Response<Incoming>,
        taken: Taken,
    ) -> Result<Reply, &'static Refusal> {
        let is_upgrade = response.status() == StatusCode::SWITCHING_PROTOCOLS;
        if is_upgrade {
            let Some(client) = self.upgrade.take().filter(|_| is_websocket(response.headers())) else {
                return Err(self.give_up(
                    index,
                    Failure::new(&UNREACHABLE, Blame::Nobody, "an upgrade that was not offered".into()),
                ));
            };
            tokio::spawn(tunnel(client, hyper::upgrade::on(&mut response)));
        }
        let upstream = &self.route.upstreams[index];
        upstream.health.answered(&upstream.pool.url);
        self.name(upstream);

        let (mut head, body) = response.into_parts();
        clean_response(&mut head.headers, is_upgrade);
        for name in [LOCATION, CONTENT_LOCATION] {
            if let Some(location) = head.headers.get_mut(name)
                && let Some(public) = upstream.public_location(location)
            {
                *location = public;
            }
        }
        head.version = Version::default();
        let _ = (head.extensions.insert(Final), head.extensions.insert(Relayed));
        let body = ResponseBody::new(body, Some(taken).filter(|_| !is_upgrade), self.route.response_timeout);
        Ok(Response::from_parts(head, ReplyBody::inner(body)))
    }

    fn give_up(&self, index: usize, failure: Failure) -> &'static Refusal {
        let upstream = &self.route.upstreams[index];
        self.name(upstream);
        tracing::error!(upstream = &*upstream.pool.url, error = failure.cause, "no upstream answered");
        failure.refusal
    }

    fn name(&self, upstream: &Upstream) {
        self.context.as_ref().inspect(|context| context.set_upstream(upstream.pool.url.clone()));
    }
}

fn head_of(request: &Request<Outgoing>) -> Request<Outgoing> {
    let mut copy = Request::<Outgoing>::default();
    (*copy.method_mut(), *copy.version_mut()) = (request.method().clone(), request.version());
    *copy.headers_mut() = request.headers().clone();
    copy
}

/// None if the upstream has kept us waiting for `limit`. Waiting for the client's body does not count.
async fn within<T>(limit: Duration, upload: Option<&Upload>, answer: impl Future<Output = T>) -> Option<T> {
    let (mut answer, mut timer) = (pin!(answer), pin!(sleep(limit)));
    loop {
        tokio::select! {
            biased;
            answer = &mut answer => return Some(answer),
            () = &mut timer => {}
        }
        let now = Instant::now();
        let since = match upload?.progress() {
            Progress::AwaitsUpstream { since } => since,
            Progress::AwaitsClient => now,
            Progress::Broke => return None,
        };
        timer.as_mut().reset(Some(since + limit).filter(|deadline| *deadline > now)?);
    }
}

async fn tunnel(client: OnUpgrade, upstream: OnUpgrade) {
    if let Ok((client, upstream)) = tokio::try_join!(client, upstream) {
        let _ = tokio::io::copy_bidirectional(&mut TokioIo::new(client), &mut TokioIo::new(upstream)).await;
    }
}
