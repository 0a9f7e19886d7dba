use std::{
    collections::BTreeMap,
    fmt,
    io::{self, IsTerminal, Write},
    sync::Arc,
};

use layer_core::SettingError;
use serde_json::{Value, json};

use crate::{
    Fields, LogOptions, LogOutput, OutputMode,
    backlog::Backlog,
    format::{Format, LineFilter},
    layer::Shared,
    level,
    pretty::Pretty,
};

/// What a [`LogOutput`] needs to know beyond its options.
#[must_use]
pub struct LogOutputBuilder {
    options: LogOptions,
    package: Option<(String, String)>,
    mode: String,
    is_development: bool,
    is_for_tests: bool,
    filters: BTreeMap<String, LineFilter>,
    request_id_field: Option<String>,
    writer: Option<Box<dyn Write + Send>>,
}

impl LogOutputBuilder {
    pub(crate) fn new(options: LogOptions) -> Self {
        Self {
            options,
            package: None,
            mode: "production".into(),
            is_development: false,
            is_for_tests: false,
            filters: BTreeMap::new(),
            request_id_field: None,
            writer: None,
        }
    }

    /// Gives `@system`, `@service` and `version` their defaults: `shop-puppies` is the service `puppies` of the system `shop`.
    pub fn package(mut self, name: &str, version: &str) -> Self {
        self.package = Some((name.into(), version.into()));
        self
    }

    /// Gives `@env` its default, in place of `production`.
    pub fn mode(mut self, mode: impl fmt::Display) -> Self {
        self.mode = mode.to_string();
        self
    }

    /// Whether `output_mode` and `filter` apply.
    pub fn development(mut self, is_development: bool) -> Self {
        self.is_development = is_development;
        self
    }

    /// Prints each line at once, in the way that `cargo test` captures, and leaves panics to the test harness.
    pub fn for_tests(mut self, is_for_tests: bool) -> Self {
        self.is_for_tests = is_for_tests;
        self
    }

    /// Registers a filter that the `filter` setting can name. Only lines that it `keeps` are written.
    pub fn filter(mut self, name: impl Into<String>, keeps: impl Fn(&Fields) -> bool + Send + Sync + 'static) -> Self {
        self.filters.insert(name.into(), Box::new(keeps));
        self
    }

    /// Writes the field `reqId` under another name.
    pub fn request_id_field(mut self, name: &str) -> Self {
        self.request_id_field = Some(name.into());
        self
    }

    /// Writes to `writer`, in place of stdout.
    pub fn writer(mut self, writer: impl Write + Send + 'static) -> Self {
        self.writer = Some(Box::new(writer));
        self
    }

    /// Checks the options. No thread starts before the first line.
    pub fn build(mut self) -> Result<LogOutput, SettingError> {
        let filter = level::parse(&self.options.level)?;
        let is_coloured = self.writer.is_none()
            && io::stdout().is_terminal()
            && std::env::var_os("NO_COLOR").is_none_or(|set| set.is_empty());
        let is_pretty = self.is_development && self.options.output_mode == OutputMode::Pretty;
        let format = Arc::new(Format::new(
            self.base()?,
            self.request_id_field.take(),
            self.line_filter()?,
            is_pretty.then_some(Pretty { is_coloured }),
        ));
        let writer = self.writer.unwrap_or_else(|| Box::new(io::stdout()));
        let backlog = Backlog::new(writer, self.options.when_full, format.clone());
        Ok(LogOutput(Arc::new(Shared { filter: filter.into(), format, backlog, is_for_tests: self.is_for_tests })))
    }

    fn base(&self) -> Result<Fields, SettingError> {
        let LogOptions { base, env, service, system, version, .. } = &self.options;
        if let Some(key) = Format::OWN_KEYS.iter().find(|key| base.contains_key(**key)) {
            return Err(SettingError::new(format!("base.{key}"), "every line has a key of that name; choose another"));
        }
        let names = self.package.as_ref().map(|(name, _)| name.split_once('-').unwrap_or((name, name)));
        let standard = [
            ("@env", json!(env.as_ref().unwrap_or(&self.mode))),
            ("@service", json!(service.as_deref().or(names.map(|(_, service)| service)))),
            ("@system", json!(system.as_deref().or(names.map(|(system, _)| system)))),
            ("version", json!(version.as_ref().or(self.package.as_ref().map(|(_, version)| version)))),
            ("pid", json!(std::process::id())),
            ("hostname", json!(gethostname::gethostname().to_string_lossy())),
        ];
        let mut fields: Fields =
            standard.into_iter().map(|(key, value)| (key.into(), value)).chain(base.clone()).collect();
        fields.retain(|_, value| *value != Value::Null);
        Ok(fields)
    }

    fn line_filter(&mut self) -> Result<Option<LineFilter>, SettingError> {
        let Some(name) = self.options.filter.as_ref().filter(|_| self.is_development) else { return Ok(None) };
        self.filters.remove(name).map(Some).ok_or_else(|| {
            let known: Vec<_> = self.filters.keys().collect();
            SettingError::new(
                "filter",
                format!("no filter named {name:?} is registered; register it in code, or use one of {known:?}"),
            )
        })
    }
}

impl fmt::Debug for LogOutputBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LogOutputBuilder").field("options", &self.options).finish_non_exhaustive()
    }
}
