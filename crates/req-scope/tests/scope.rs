//! What reaches a handler.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

use http::{Request, Response};
use layer_contract::support::{Body, call, get};
use req_scope::{RequestId, ScopeLayer, ScopeOptions};
use tower::{Layer, service_fn};

fn scope(options: ScopeOptions) -> ScopeLayer {
    ScopeLayer::new(options).unwrap().shared(Arc::new(AtomicU32::new(1))).per_request(|head, id| {
        let visit = head.extensions.get::<Arc<AtomicU32>>().unwrap().fetch_add(1, Relaxed);
        format!("visit {visit} to {} by {id:?}", head.uri.path())
    })
}

layer_contract::suite!(scope(ScopeOptions::default()));

async fn seen(scope: &ScopeLayer, request: Request<Body>) -> String {
    let app = service_fn(async |request: Request<Body>| {
        Ok::<_, Infallible>(Response::new(request.extensions().get::<String>().cloned().unwrap_or_default()))
    });
    call(scope.layer(app), request).await.into_body()
}

#[tokio::test]
async fn a_value_is_built_per_request_from_the_head_the_id_and_shared_values() {
    let scope = scope(ScopeOptions::default());
    let with_id = Request::get("/a").extension(RequestId::new("r-1").unwrap()).body(Body::empty()).unwrap();
    assert_eq!(seen(&scope, with_id).await, "visit 1 to /a by Some(\"r-1\")");
    assert_eq!(seen(&scope, get("/b")).await, "visit 2 to /b by None");
}

#[tokio::test]
async fn a_disabled_layer_adds_nothing() {
    assert_eq!(seen(&scope(ScopeOptions::default().disable(true)), get("/")).await, "");
    #[cfg(feature = "serde")]
    layer_contract::options_are_one_serde_struct::<ScopeOptions>(&["disable"]);
}
