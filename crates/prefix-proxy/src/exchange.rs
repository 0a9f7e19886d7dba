//! One request: where it is sent, and when again.

use std::{convert::Infallible, pin::pin, time::Duration};

use http::{
    HeaderValue, Request, Response, StatusCode, Uri, Version,
    header::{HOST, LOCATION, TRANSFER_ENCODING},
    uri::Authority,
};
use http_body::Body;
use hyper::{body::Incoming, upgrade::OnUpgrade};
use hyper_util::rt::TokioIo;
use layer_core::{BoxFuture, Final, Lease, Refusal, Relayed, ReplyBody, RequestContext, grpc, task::cause_chain};
use smallvec::SmallVec;
use tokio::time::{Instant, sleep};

use crate::{
    UpstreamBody,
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

type Reply = Response<ReplyBody<UpstreamBody>>;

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
    cause: String,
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
        let (mut upload, mut reuse) = (None, Reuse::Recent);
        if let Some(request) = unsent {
            let is_idempotent = request.method().is_idempotent();
            if is_idempotent && !request.body().is_end_stream() {
                Box::pin(request.body_mut().read_if_small()).await.map_err(|_| &BROKEN_BODY)?;
            }
            match request.body() {
                Outgoing::Whole(_) if is_idempotent => reuse = Reuse::Any,
                Outgoing::Whole(_) => {}
                Outgoing::Stream(_, progress) => upload = Some(progress.clone()),
            }
        }
        let mut replays = if reuse == Reuse::Any { MAX_SENDS - 1 } else { 0 };
        let (mut tried, mut last) = (SmallVec::<[usize; 4]>::new(), None);

        while unsent.is_some()
            && let Some(index) = self.route.turns.next(&self.route.upstreams, &tried)
        {
            let (upstream, limit) = (&self.route.upstreams[index], self.route.response_timeout);
            let pool = &upstream.pool;
            let opened = match pool.take(self.is_http2, reuse) {
                Some(taken) => Ok(taken),
                None => Box::pin(pool.open(self.is_http2, self.route.connect_timeout)).await,
            };
            let mut is_to_blame = true;
            let failure = match opened {
                Err(NoConnection::Failed(error)) => Failure { refusal: &UNREACHABLE, cause: cause_chain(&error) },
                Err(NoConnection::TimedOut) => {
                    Failure { refusal: &TOO_SLOW, cause: "no connection within `connectTimeout`".into() }
                }
                Err(NoConnection::Full) => {
                    is_to_blame = false;
                    Failure { refusal: &TOO_BUSY, cause: "`maxConnections` are open".into() }
                }
                Ok(mut taken) => {
                    let sending = {
                        let mut request = unsent.take().ok_or(&UNREACHABLE)?;
                        if replays > 0 {
                            (*unsent, replays) = (copy_of(&request), replays - 1);
                        }
                        self.address(&mut request, upstream).ok_or(&TOO_LONG)?;
                        taken.send(request)
                    };
                    let sent = within(limit, upload.as_ref(), sending).await;
                    let failure = match sent {
                        Some(Ok(response)) => return self.relay(index, response, taken),
                        _ if upload.as_ref().is_some_and(|upload| matches!(*upload.lock(), Progress::Broke)) => {
                            return Err(&BROKEN_BODY);
                        }
                        Some(Err(mut error)) => {
                            *unsent = error.take_message().or(unsent.take());
                            // An upstream may close an idle connection at any time, which says nothing against it.
                            is_to_blame = !taken.is_reused || std::mem::replace(&mut reuse, Reuse::None) == Reuse::None;
                            Failure { refusal: &UNREACHABLE, cause: cause_chain(error.error()) }
                        }
                        None => {
                            *unsent = None;
                            Failure { refusal: &TOO_SLOW, cause: "no answer within `responseTimeout`".into() }
                        }
                    };
                    taken.discard();
                    failure
                }
            };
            if is_to_blame {
                pool.health.failed(&pool.url, &failure.cause);
            }
            if is_to_blame || *failure.refusal == TOO_BUSY {
                tried.push(index);
            }
            last = Some((index, failure));
        }
        Err(last.map_or(&UNREACHABLE, |(index, failure)| self.give_up(index, failure)))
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
                    Failure { refusal: &UNREACHABLE, cause: "an upgrade that was not offered".into() },
                ));
            };
            tokio::spawn(tunnel(client, hyper::upgrade::on(&mut response)));
        }
        let upstream = &self.route.upstreams[index];
        upstream.pool.health.answered(&upstream.pool.url);
        self.name(upstream);

        let (mut head, body) = response.into_parts();
        clean_response(&mut head.headers, is_upgrade);
        if let Some(location) = head.headers.get_mut(LOCATION)
            && let Some(public) = upstream.public_location(location)
        {
            *location = public;
        }
        head.version = Version::default();
        let _ = (head.extensions.insert(Final), head.extensions.insert(Relayed));
        let body = UpstreamBody::new(body, Some(taken).filter(|_| !is_upgrade), self.route.response_timeout);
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

fn copy_of(request: &Request<Outgoing>) -> Option<Request<Outgoing>> {
    let Outgoing::Whole(bytes) = request.body() else { return None };
    let mut copy = Request::new(Outgoing::Whole(bytes.clone()));
    (*copy.method_mut(), *copy.version_mut()) = (request.method().clone(), request.version());
    *copy.headers_mut() = request.headers().clone();
    Some(copy)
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
        let since = match *upload?.lock() {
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
