#![doc = include_str!("../README.md")]

mod error;
mod future;
mod openapi;
mod render;
mod service;
mod triage;

pub use error::HttpError;
pub use future::ResponseFuture;
pub use layer_core::{Final, SettingError, panic::install_hook as install_panic_hook};
pub use service::ErrorService;
use tower_layer::Layer;

use crate::render::Settings;

layer_core::options! {
    /// Settings of [`ErrorLayer`].
    pub struct ErrorOptions {
        /// Leaves error responses as they are. A failure or a panic still gives a 500, with no body.
        pub disable: bool = false,
        /// Whether each 5xx logs an error event. It applies even when the envelope is disabled.
        pub is_logged: bool = true,
        /// Whether clients see the message and data of a 5xx.
        pub is_server_error_exposed: bool = false,
        /// The shape of the body.
        pub format: ErrorFormat = ErrorFormat::Envelope,
    }
}

/// The shape of an error's body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(rename_all = "camelCase"))]
#[non_exhaustive]
pub enum ErrorFormat {
    /// `error`, `message`, `data`, `status` and `statusCode`, as `application/json`.
    Envelope,
    /// RFC 9457, as `application/problem+json`.
    Problem,
}

/// Turns errors and panics into envelopes, and logs them.
#[derive(Clone, Copy, Debug, Default)]
pub struct ErrorLayer(Settings);

impl ErrorLayer {
    /// Makes the layer. Today every combination of options is valid.
    pub fn new(options: ErrorOptions) -> Result<Self, SettingError> {
        Ok(Self(options.into()))
    }

    /// Its replies, as an OpenAPI response object. None if the envelope is disabled.
    pub fn openapi_response(&self) -> Option<serde_json::Value> {
        self.0.is_enabled.then(|| openapi::response(self.0.format))
    }
}

impl<S> Layer<S> for ErrorLayer {
    type Service = ErrorService<S>;

    fn layer(&self, inner: S) -> ErrorService<S> {
        ErrorService::new(inner, self.0)
    }
}
