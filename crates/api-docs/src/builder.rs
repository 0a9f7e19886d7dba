use std::fmt;

use layer_core::{BuiltinLayer, BuiltinRoute, SettingError};
use serde::Serialize;
use serde_json::Value;

use crate::{
    ApiDocsLayer, ApiDocsOptions, Page,
    document::{Additions, Document},
    page::Layout,
    site,
};

/// What the docs need to know besides the document. From [`ApiDocsLayer::builder`].
#[must_use]
pub struct ApiDocsBuilder {
    document: Result<Value, serde_json::Error>,
    options: ApiDocsOptions,
    mode: String,
    additions: Additions,
    layout: Option<Layout>,
}

impl ApiDocsLayer {
    /// Starts from an OpenAPI 3.0 or 3.1 document: anything that serialises to one, or its JSON text.
    pub fn builder(document: impl Serialize) -> ApiDocsBuilder {
        let document = serde_json::to_value(document).and_then(|value| match value {
            Value::String(text) => serde_json::from_str(text.trim_start_matches('\u{feff}')),
            value => Ok(value),
        });
        let (options, additions) = Default::default();
        ApiDocsBuilder { document, options, mode: "production".into(), additions, layout: None }
    }
}

impl ApiDocsBuilder {
    /// Sets the options.
    pub fn options(mut self, options: ApiDocsOptions) -> Self {
        self.options = options;
        self
    }

    /// Names the mode that `expose` is compared with. Without this, it is `production`.
    pub fn mode(mut self, mode: impl fmt::Display) -> Self {
        self.mode = mode.to_string();
        self
    }

    /// The title and the version, for a document that has none.
    pub fn package(mut self, name: &str, version: &str) -> Self {
        self.additions.package = Some([name, version].map(String::from));
        self
    }

    /// Lists the routes of other layers, such as the probes, as public operations under the tag `ops`.
    pub fn ops_routes(mut self, routes: &[BuiltinRoute]) -> Self {
        self.additions.ops_routes.extend_from_slice(routes);
        self
    }

    /// An OpenAPI response object, for each operation that has no `default` response.
    pub fn default_response(mut self, response: Value) -> Self {
        self.additions.default_response = Some(response);
        self
    }

    /// Wraps the page in your own HTML. The page's policy still holds: no inline script or style, and no other host.
    ///
    /// ```
    /// # let builder = api_docs::ApiDocsLayer::builder("{}");
    /// let builder = builder.layout_with(|page| {
    ///     format!("<!doctype html><title>{}</title>{}<header>Shop</header>{}", page.title, page.head, page.body)
    /// });
    /// ```
    pub fn layout_with(mut self, wrap: impl Fn(&Page) -> String + Send + Sync + 'static) -> Self {
        self.layout = Some(Box::new(wrap));
        self
    }

    /// Checks the document and the options, whatever the mode, and makes the layer.
    pub fn build(self) -> Result<ApiDocsLayer, SettingError> {
        let openapi = &self.options.openapi;
        let is_served = !openapi.disable && openapi.expose.covers(&self.mode);
        let document = Document::new(self.document, &self.options, self.additions)?;
        if is_served && !self.options.docs.disable && document.has_path(&self.options.docs.path) {
            tracing::warn!(
                path = self.options.docs.path,
                "the API docs hide a route of this path; move them with `docs.path`"
            );
        }
        let routes = BuiltinLayer::new(site::routes(document, &self.options, self.layout)?)?;
        Ok(if is_served { ApiDocsLayer::serving(routes) } else { ApiDocsLayer::default() })
    }
}

impl fmt::Debug for ApiDocsBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ApiDocsBuilder").field("options", &self.options).finish_non_exhaustive()
    }
}
