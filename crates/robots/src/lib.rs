#![doc = include_str!("../README.md")]

use std::collections::BTreeMap;

use bytes::Bytes;
use http::StatusCode;
use layer_core::{Answer, BuiltinLayer, TEXT, reply};
pub use layer_core::{BuiltinRoute, BuiltinService, SettingError};
use tower_layer::Layer;

/// Rules by name, each a list of lines.
pub type Rules = BTreeMap<String, Vec<String>>;

layer_core::options! {
    /// Settings of [`RobotsLayer`].
    pub struct RobotsOptions {
        /// Turns the layer off.
        pub disable: bool = false,
        /// Where the file is served.
        pub path: String = "/robots.txt",
        /// The rule to serve: `disallow`, `allow`, or one of `rules`.
        pub rule: String = "disallow",
        /// Your own rules by name, each a list of lines.
        pub rules: Rules = Rules::new(),
    }
}

impl RobotsOptions {
    /// Adds one rule to `rules`.
    #[must_use]
    pub fn add_rule(mut self, name: impl Into<String>, lines: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.rules.insert(name.into(), lines.into_iter().map(Into::into).collect());
        self
    }
}

fn render(rule: &str, mut rules: Rules) -> Result<String, SettingError> {
    for (name, directive) in [("allow", "Disallow:"), ("disallow", "Disallow: /")] {
        rules.entry(name.into()).or_insert_with(|| vec!["User-agent: *".into(), directive.into()]);
    }
    for (name, lines) in &rules {
        if let Some(line) = lines.iter().find(|line| line.contains(['\r', '\n'])) {
            let problem = format!("{line:?} holds a line break; give each line as its own string");
            return Err(SettingError::new(format!("rules.{name}"), problem));
        }
    }
    let lines = rules.get(rule).ok_or_else(|| {
        let known = rules.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
        SettingError::new("rule", format!("there is no rule {rule:?}; use one of {known}, or add it to `rules`"))
    })?;
    Ok(lines.iter().flat_map(|line| [line, "\n"]).collect())
}

/// Serves robots.txt.
#[derive(Clone, Debug)]
pub struct RobotsLayer {
    route: BuiltinRoute,
    layer: BuiltinLayer,
}

impl RobotsLayer {
    /// Checks `options` and makes the layer.
    pub fn new(options: RobotsOptions) -> Result<Self, SettingError> {
        let text = Bytes::from(render(&options.rule, options.rules)?);
        let route =
            BuiltinRoute::new("path", &options.path, move |_| Answer::Now(reply(StatusCode::OK, TEXT, text.clone())))?
                .described("Rules for crawlers");
        Ok(Self { layer: BuiltinLayer::new((!options.disable).then(|| route.clone()))?, route })
    }

    /// The route as a plain service. It works even if the layer is disabled.
    pub fn route(&self) -> BuiltinRoute {
        self.route.clone()
    }

    /// The routes that the layer serves: none if it is disabled.
    pub fn routes(&self) -> &[BuiltinRoute] {
        self.layer.routes()
    }
}

impl Default for RobotsLayer {
    fn default() -> Self {
        Self::new(RobotsOptions::default()).expect("the default options are valid")
    }
}

impl<S> Layer<S> for RobotsLayer {
    type Service = BuiltinService<S>;

    fn layer(&self, inner: S) -> BuiltinService<S> {
        self.layer.layer(inner)
    }
}
