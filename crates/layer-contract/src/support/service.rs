use std::fmt::Debug;

use axum::body::Body as AxumBody;
use bytes::Bytes;
use http::{Request, Response};
use http_body::Body;
use http_body_util::BodyExt;
use tower::{Service, ServiceExt};

/// A GET request.
pub fn get(path: &str) -> Request<AxumBody> {
    request("GET", path, &[])
}

/// A request with no body.
pub fn request(method: &str, path: &str, headers: &[(&str, &str)]) -> Request<AxumBody> {
    let builder = Request::builder().method(method).uri(path);
    headers
        .iter()
        .fold(builder, |builder, (name, value)| builder.header(*name, *value))
        .body(AxumBody::empty())
        .unwrap()
}

/// Sends one request and reads the whole response.
pub async fn call(mut service: impl HttpService, request: Request<AxumBody>) -> Response<String> {
    read(service.respond(request).await).await
}

/// Reads a response's body as text.
pub async fn read(response: Response<impl Body<Error: Debug>>) -> Response<String> {
    let (head, body) = response.into_parts();
    let bytes = body.collect().await.unwrap().to_bytes();
    Response::from_parts(head, String::from_utf8_lossy(&bytes).into_owned())
}

/// Parses a response's body.
pub fn json(response: &Response<String>) -> serde_json::Value {
    serde_json::from_str(response.body()).unwrap_or_else(|error| panic!("{error} in {response:?}"))
}

/// Any HTTP service, with the bounds that tests need said once.
#[allow(async_fn_in_trait)]
pub trait HttpService {
    /// Its response body.
    type Body: Body<Data = Bytes, Error: Debug>;
    /// Its error.
    type Failure: Debug;
    /// Its response future.
    type Pending: Future<Output = Result<Response<Self::Body>, Self::Failure>>;

    /// Readies the service and calls it, but leaves the future unpolled.
    async fn start(&mut self, request: Request<AxumBody>) -> Self::Pending;

    /// Waits for the response head.
    async fn respond(&mut self, request: Request<AxumBody>) -> Response<Self::Body> {
        self.start(request).await.await.unwrap()
    }
}

impl<S, B> HttpService for S
where
    S: Service<Request<AxumBody>, Response = Response<B>, Error: Debug>,
    B: Body<Data = Bytes, Error: Debug>,
{
    type Body = B;
    type Failure = S::Error;
    type Pending = S::Future;

    async fn start(&mut self, request: Request<AxumBody>) -> S::Future {
        self.ready().await.unwrap().call(request)
    }
}
