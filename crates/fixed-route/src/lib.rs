#![doc = include_str!("../README.md")]

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    time::Duration,
};

use bytes::Bytes;
use http::{HeaderValue, StatusCode, header::CACHE_CONTROL};
use layer_core::{Answer, BuiltinLayer, JSON, options, reply};
pub use layer_core::{BuiltinRoute, BuiltinService, SettingError};
use serde_json::Value;
use tower_layer::Layer;

options! {
    /// Settings of [`FixedRouteLayer`], a section per route.
    pub struct FixedRouteOptions {
        /// The icon.
        pub favicon: FaviconOptions = FaviconOptions::default(),
        /// The root document.
        pub root: RootOptions = RootOptions::default(),
    }
}

options! {
    /// Settings of the favicon.
    pub struct FaviconOptions {
        /// Turns the route off.
        pub disable: bool = false,
        /// The icon's file. With none, there is no route.
        pub path: Option<PathBuf> = None,
        /// Where it is served.
        pub url_path: String = "/favicon.ico",
        /// How long browsers may keep it. A bare number is milliseconds.
        #[serde(with = "layer_core::units::millis")]
        pub max_age: Duration = Duration::from_hours(24),
    }
}

options! {
    /// Settings of the root document.
    pub struct RootOptions {
        /// Turns the route off.
        pub disable: bool = false,
        /// The document. With none, there is no route.
        pub data: Option<Value> = None,
        /// Where it is served.
        pub path: String = "/",
    }
}

fn read_icon(path: &Path) -> Result<Bytes, String> {
    const MAX_BYTES: usize = 1 << 20;
    let mut icon = Vec::new();
    match File::open(path).and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut icon)) {
        Ok(0..=MAX_BYTES) => Ok(icon.into()),
        Ok(_) => Err(format!("{} is over the limit of 1 MiB; use a smaller icon", path.display())),
        Err(error) => Err(format!("cannot read {}: {error}; fix the path, or leave it out", path.display())),
    }
}

fn favicon(options: FaviconOptions) -> Result<Option<BuiltinRoute>, SettingError> {
    let Some(path) = options.path.filter(|_| !options.disable) else { return Ok(None) };
    let icon = read_icon(&path).map_err(|problem| SettingError::new("favicon.path", problem))?;
    let content_type = match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("png") => "image/png",
        Some("svg") => "image/svg+xml",
        Some("gif") => "image/gif",
        _ => "image/x-icon",
    };
    let caching = HeaderValue::try_from(format!("public, max-age={}", options.max_age.as_secs()))
        .expect("digits make a header value");
    BuiltinRoute::new("favicon.urlPath", &options.url_path, move |_| {
        let mut response = reply(StatusCode::OK, HeaderValue::from_static(content_type), icon.clone());
        response.headers_mut().insert(CACHE_CONTROL, caching.clone());
        Answer::Now(response)
    })
    .map(|route| Some(route.described("Icon")))
}

fn root(options: RootOptions) -> Result<Option<BuiltinRoute>, SettingError> {
    let Some(data) = options.data.filter(|_| !options.disable) else { return Ok(None) };
    let json = Bytes::from(data.to_string());
    BuiltinRoute::new("root.path", &options.path, move |_| Answer::Now(reply(StatusCode::OK, JSON, json.clone())))
        .map(|route| Some(route.described("Root document")))
}

/// Serves the favicon and the root document.
#[derive(Clone, Debug)]
pub struct FixedRouteLayer {
    favicon: Option<BuiltinRoute>,
    root: Option<BuiltinRoute>,
    layer: BuiltinLayer,
}

impl FixedRouteLayer {
    /// Checks `options`, reads the icon and makes the layer.
    pub fn new(options: FixedRouteOptions) -> Result<Self, SettingError> {
        let (favicon, root) = (favicon(options.favicon)?, root(options.root)?);
        Ok(Self { layer: BuiltinLayer::new(favicon.iter().chain(&root).cloned())?, favicon, root })
    }

    /// The favicon as a plain service, if there is one.
    pub fn favicon(&self) -> Option<BuiltinRoute> {
        self.favicon.clone()
    }

    /// The root document as a plain service, if there is one.
    pub fn root(&self) -> Option<BuiltinRoute> {
        self.root.clone()
    }

    /// The routes that the layer serves.
    pub fn routes(&self) -> &[BuiltinRoute] {
        self.layer.routes()
    }
}

impl<S> Layer<S> for FixedRouteLayer {
    type Service = BuiltinService<S>;

    fn layer(&self, inner: S) -> BuiltinService<S> {
        self.layer.layer(inner)
    }
}
