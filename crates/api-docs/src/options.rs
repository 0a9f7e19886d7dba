use layer_core::options;
use serde_json::Value;

use crate::Object;

options! {
    /// Settings of [`ApiDocsLayer`](crate::ApiDocsLayer).
    pub struct ApiDocsOptions {
        /// The document.
        pub openapi: OpenApiOptions = OpenApiOptions::default(),
        /// The page.
        pub docs: DocsOptions = DocsOptions::default(),
    }
}

options! {
    /// Settings of the document.
    pub struct OpenApiOptions {
        /// Turns the document off, and the page with it.
        pub disable: bool = false,
        /// Where it is served.
        pub path: String = "/openapi.json",
        /// The modes in which the document, the page and its assets exist.
        pub expose: Expose = Expose::Development,
        /// Fields that replace those of the document's `info`.
        pub info: Object = Object::new(),
        /// Servers, each `{ url, description }`, listed before the document's own.
        pub servers: Vec<Value> = Vec::new(),
        /// Security schemes by name, in OpenAPI's own shape. Each replaces the document's of that name.
        pub security_schemes: Object = Object::new(),
    }
}

options! {
    /// Settings of the page.
    pub struct DocsOptions {
        /// Turns the page off.
        pub disable: bool = false,
        /// Where it is served. Its assets are below that.
        pub path: String = "/docs",
        /// Whether each operation has a form that calls it.
        pub try_it: bool = false,
        /// A viewer to serve in place of our own page. Browsers load it from jsDelivr, unless there is a `viewer_url`.
        pub viewer: Option<Viewer> = None,
        /// Your own copy of the viewer's script.
        pub viewer_url: Option<String> = None,
        /// That script's hash, as `sha384-…`. A `viewer_url` needs it.
        pub viewer_integrity: Option<String> = None,
        /// Your own copy of Swagger UI's stylesheet.
        pub style_url: Option<String> = None,
        /// That stylesheet's hash. A `style_url` needs it.
        pub style_integrity: Option<String> = None,
    }
}

/// The modes in which the docs exist.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(rename_all = "camelCase"))]
#[non_exhaustive]
pub enum Expose {
    /// Only `development`.
    Development,
    /// Only `production`.
    Production,
    /// Every mode.
    All,
}

impl Expose {
    pub(crate) fn covers(self, mode: &str) -> bool {
        matches!((self, mode), (Self::All, _) | (Self::Development, "development") | (Self::Production, "production"))
    }
}

/// Another project's viewer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(rename_all = "camelCase"))]
#[non_exhaustive]
pub enum Viewer {
    /// Scalar's API reference.
    Scalar,
    /// Redoc.
    Redoc,
    /// Swagger UI.
    Swagger,
}
