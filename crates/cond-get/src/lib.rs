#![doc = include_str!("../README.md")]

mod body;
mod future;

use std::task::{Context, Poll};

pub use body::ResponseBody;
use bytes::Bytes;
pub use future::ResponseFuture;
use http::{Method, Request, Response};
use http_body::Body;
pub use layer_core::SettingError;
use layer_core::{freshness::Condition, options};
use tower_layer::Layer;
use tower_service::Service;

use crate::future::Plan;

options! {
    /// Settings of [`ConditionalLayer`], a section for each of its two jobs.
    pub struct ConditionalOptions {
        /// Making tags.
        pub etag: EtagOptions = EtagOptions::default(),
        /// Answering 304.
        pub conditional_get: ConditionalGetOptions = ConditionalGetOptions::default(),
    }
}

options! {
    /// Settings for making tags.
    pub struct EtagOptions {
        /// Makes none. Handlers' own tags still count.
        pub disable: bool = false,
        /// The largest body that is read and tagged.
        #[serde(with = "layer_core::units::size")]
        pub max_bytes: u64 = 1024 * 1024,
    }
}

options! {
    /// Settings for answering 304.
    pub struct ConditionalGetOptions {
        /// Ignores requests' conditions.
        pub disable: bool = false,
    }
}

/// Makes ETags, and answers 304.
#[derive(Clone, Copy, Debug)]
pub struct ConditionalLayer {
    tag_up_to: Option<u64>,
    obeys_conditions: bool,
}

impl ConditionalLayer {
    /// Makes the layer. Today every combination of options is valid.
    pub fn new(options: ConditionalOptions) -> Result<Self, SettingError> {
        let ConditionalOptions { etag, conditional_get } = options;
        Ok(Self { tag_up_to: (!etag.disable).then_some(etag.max_bytes), obeys_conditions: !conditional_get.disable })
    }
}

impl Default for ConditionalLayer {
    fn default() -> Self {
        Self::new(ConditionalOptions::default()).expect("the default options are valid")
    }
}

impl<S> Layer<S> for ConditionalLayer {
    type Service = ConditionalService<S>;

    fn layer(&self, inner: S) -> ConditionalService<S> {
        ConditionalService { inner, layer: *self }
    }
}

/// The service of a [`ConditionalLayer`].
#[derive(Clone, Debug)]
pub struct ConditionalService<S> {
    inner: S,
    layer: ConditionalLayer,
}

impl<S, B, ResBody> Service<Request<B>> for ConditionalService<S>
where
    S: Service<Request<B>, Response = Response<ResBody>>,
    ResBody: Body<Data = Bytes>,
{
    type Response = Response<ResponseBody<ResBody>>;
    type Error = S::Error;
    type Future = ResponseFuture<S::Future, ResBody>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    #[inline]
    fn call(&mut self, request: Request<B>) -> Self::Future {
        let is_get = request.method() == Method::GET;
        let can_be_304 = self.layer.obeys_conditions && (is_get || request.method() == Method::HEAD);
        let plan = Plan {
            tag_up_to: self.layer.tag_up_to.filter(|_| is_get),
            condition: can_be_304.then(|| Condition::of(request.headers())).flatten(),
        };
        ResponseFuture::new(self.inner.call(request), plan)
    }
}
