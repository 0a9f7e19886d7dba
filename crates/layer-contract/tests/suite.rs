//! The suite passes a layer that does nothing, and fails layers that break a clause.

use std::task::{Context, Poll};

use futures_util::future::{Ready, ready};
use http::{Request, Response};
use http_body_util::{BodyExt, StreamBody};
use layer_contract::{
    App, AppBody,
    support::{Body, GrpcCode, get},
};
use tower::{
    Service, ServiceExt,
    layer::{layer_fn, util::Identity},
    util::MapResponseLayer,
};

layer_contract::suite!(Identity::new());

/// Readies one instance and calls another.
#[derive(Clone)]
struct CallsAClone<S>(S);

impl<S: Service<R> + Clone, R> Service<R> for CallsAClone<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = S::Future;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.0.poll_ready(cx)
    }

    fn call(&mut self, request: R) -> S::Future {
        self.0.clone().call(request)
    }
}

/// Answers by itself and keeps the readied instance.
struct KeepsThePermit<S>(S);

impl<S: Service<Request<Body>>> Service<Request<Body>> for KeepsThePermit<S> {
    type Response = Response<Body>;
    type Error = S::Error;
    type Future = Ready<Result<Self::Response, S::Error>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.0.poll_ready(cx)
    }

    fn call(&mut self, _: Request<Body>) -> Self::Future {
        ready(Ok(Response::default()))
    }
}

#[tokio::test]
#[should_panic(expected = "poll_ready must be called first")]
async fn fails_a_layer_that_calls_a_clone() {
    layer_contract::calls_the_readied_concurrency_limit(layer_fn(CallsAClone)).await;
}

#[tokio::test]
#[should_panic(expected = "still holds the permit")]
async fn fails_a_layer_that_keeps_the_permit() {
    layer_contract::early_reply_frees_the_permit(layer_fn(KeepsThePermit), get("/")).await;
}

#[tokio::test]
#[should_panic(expected = "content-type")]
async fn fails_a_layer_that_refuses_grpc_as_http() {
    layer_contract::refuses_grpc_with(layer_fn(KeepsThePermit), get("/"), GrpcCode::Unavailable).await;
}

#[tokio::test]
#[should_panic(expected = "/hello")]
async fn fails_a_layer_that_loses_the_size() {
    let restream = |response: Response<AppBody>| response.map(|body| StreamBody::new(body.into_stream()));
    layer_contract::passes_body_hints_through(MapResponseLayer::new(restream)).await;
}

#[tokio::test]
#[should_panic(expected = "after dropping a future that was never polled")]
async fn fails_a_layer_that_spawns_the_call() {
    let spawning = |app: App| {
        tower::service_fn(move |request: Request<Body>| {
            let task = tokio::spawn(app.clone().oneshot(request));
            async { task.await.unwrap() }
        })
    };
    layer_contract::leaks_nothing_when_dropped(layer_fn(spawning)).await;
}
