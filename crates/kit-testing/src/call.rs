use std::{error::Error, net::SocketAddr, pin::Pin, time::Duration};

use bytes::Bytes;
use http::{HeaderMap, Method, Request, StatusCode, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::rt::TokioIo;
use serde::{Serialize, de::DeserializeOwned};
use tokio::{net::TcpStream, task::JoinSet, time::timeout};

const PATIENCE: Duration = Duration::from_secs(30);
const MAX_REPLY_BYTES: usize = 64 << 20;

/// A request that is sent when it is awaited.
#[derive(Debug)]
#[must_use = "await it to send it"]
pub struct Call {
    addr: SocketAddr,
    head: http::request::Builder,
    body: Bytes,
}

impl Call {
    pub(crate) fn new(addr: SocketAddr, method: Method, path: &str) -> Self {
        Self { addr, head: Request::builder().method(method).uri(path), body: Bytes::new() }
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.head = self.head.header(name, value);
        self
    }

    /// Sets the body.
    pub fn body(mut self, body: impl Into<Bytes>) -> Self {
        self.body = body.into();
        self
    }

    /// Sets the body to `value` as JSON, with that content type.
    #[track_caller]
    pub fn json(self, value: &impl Serialize) -> Self {
        self.header("content-type", "application/json").body(serde_json::to_vec(value).expect("the value is not JSON"))
    }

    async fn send(self) -> Result<Reply, Box<dyn Error + Send + Sync>> {
        let mut request = self.head.body(Full::new(self.body))?;
        request.headers_mut().entry(header::HOST).or_insert(self.addr.to_string().try_into()?);
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(TcpStream::connect(self.addr).await?)).await?;
        let _connection = JoinSet::from_iter([connection]);
        let (head, body) = sender.send_request(request).await?.into_parts();
        Ok(Reply {
            status: head.status,
            headers: head.headers,
            body: Limited::new(body, MAX_REPLY_BYTES).collect().await?.to_bytes(),
        })
    }
}

impl IntoFuture for Call {
    type Output = Reply;
    type IntoFuture = Pin<Box<dyn Future<Output = Reply> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        let target = self.head.uri_ref().map(ToString::to_string).unwrap_or_default();
        Box::pin(async move {
            match timeout(PATIENCE, self.send()).await {
                Ok(Ok(reply)) => reply,
                Ok(Err(error)) => panic!("the request for {target:?} failed: {error}"),
                Err(_) => panic!("the request for {target:?} had no whole reply within {PATIENCE:?}"),
            }
        })
    }
}

/// A whole response.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reply {
    /// Its status.
    pub status: StatusCode,
    /// Its headers.
    pub headers: HeaderMap,
    /// Its body.
    pub body: Bytes,
}

impl Reply {
    /// The body as text.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    /// The body as JSON.
    #[track_caller]
    pub fn json<T: DeserializeOwned>(&self) -> T {
        match serde_json::from_slice(&self.body) {
            Ok(value) => value,
            Err(error) => panic!("the reply ({}) is not the expected JSON: {error}, in {:?}", self.status, self.text()),
        }
    }
}
