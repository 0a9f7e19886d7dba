#![doc = include_str!("../README.md")]

mod builder;
mod document;
mod layer;
mod options;
mod page;
mod site;
mod viewer;

pub use builder::ApiDocsBuilder;
pub use layer::{ApiDocsLayer, ApiDocsRoutes, ApiDocsService};
pub use layer_core::{BuiltinRoute, SettingError};
pub use options::{ApiDocsOptions, DocsOptions, Expose, OpenApiOptions, Viewer};
pub use page::Page;

type Object = serde_json::Map<String, serde_json::Value>;
