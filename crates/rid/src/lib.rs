#![doc = include_str!("../README.md")]

mod generate;
mod service;

use std::sync::Arc;

pub use generate::Generator;
pub use layer_core::{RequestId, SettingError};
pub use service::{RequestIdService, ResponseFuture};
use tower_layer::Layer;

use crate::{generate::Source, service::Settings};

layer_core::options! {
    /// Settings of [`RequestIdLayer`].
    pub struct RequestIdOptions {
        /// Turns the layer off.
        pub disable: bool = false,
        /// The request header that carries the id.
        pub req_header: String = "x-request-id",
        /// The response header that carries the id.
        pub res_header: String = "x-request-id",
        /// The id's field in log lines. The log output of `kit` applies it.
        pub param_name: String = "reqId",
        /// Whether to use an id that the caller sent.
        pub trust_incoming: bool = true,
        /// How new ids are made.
        pub generator: Generator = Generator::V4,
    }
}

/// Accepts or makes a request id.
#[derive(Clone, Debug)]
pub struct RequestIdLayer(Option<Arc<Settings>>);

impl RequestIdLayer {
    /// Checks `options` and makes the layer.
    pub fn new(options: RequestIdOptions) -> Result<Self, SettingError> {
        if options.param_name.is_empty() {
            return Err(SettingError::new("paramName", "it is empty; name the log field, such as \"reqId\""));
        }
        let settings = Settings {
            req_header: layer_core::settings::header_name("reqHeader", &options.req_header)?,
            res_header: layer_core::settings::header_name("resHeader", &options.res_header)?,
            trust_incoming: options.trust_incoming,
            source: Source::Uuid(options.generator),
        };
        Ok(Self((!options.disable).then(|| Arc::new(settings))))
    }

    /// Makes new ids with `generate`. If its text is not a valid [`RequestId`], a UUID takes its place.
    #[must_use]
    pub fn generate_with(mut self, generate: impl Fn() -> String + Send + Sync + 'static) -> Self {
        if let Some(settings) = &mut self.0 {
            Arc::make_mut(settings).source = Source::Closure(Arc::new(generate));
        }
        self
    }
}

impl Default for RequestIdLayer {
    fn default() -> Self {
        Self::new(RequestIdOptions::default()).expect("the default options are valid")
    }
}

impl<S> Layer<S> for RequestIdLayer {
    type Service = RequestIdService<S>;

    fn layer(&self, inner: S) -> RequestIdService<S> {
        RequestIdService { inner, settings: self.0.clone() }
    }
}
