use std::io::{self, Write};

use layer_core::settings::socket_path;
use layered_config::{Config, ConfigError, LiveConfig, Sources};
use lifecycle::Exit;
use log_output::{Fields, FlushGuard};
use tracing_subscriber::{Layer, Registry};

use crate::{
    Kit, Package,
    logging::LogSetup,
    parts::Parts,
    settings::Settings,
    wiring::{self, Phases},
};

/// What must be known before the config is loaded and logging starts. From [`Kit::builder`].
#[derive(Debug)]
#[must_use]
pub struct KitBuilder {
    pub(crate) package: Package,
    pub(crate) sources: Sources,
    pub(crate) logs: LogSetup,
    /// An error ends the program before it has done anything, as `--help` does.
    pub(crate) command: Result<Command, Exit>,
}

#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "only the command line asks for the others"))]
pub(crate) enum Command {
    Serve,
    Inspect(Inspection),
    /// Calls the probe whose path this gives.
    Probe(fn(&Settings) -> &str),
}

/// It waits for `serve`, because only then has the app read its own sections.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Inspection {
    pub(crate) prints_values: bool,
}

impl Inspection {
    pub(crate) fn report(self, config: &Config, warnings: &[ConfigError]) -> Exit {
        let text = if self.prints_values {
            config.listing()
        } else {
            format!("The config is valid in {} mode.\n", config.mode())
        };
        // A closed pipe, as under `head`, is no failure.
        let _ = io::stdout().write_all(text.as_bytes());
        warnings.iter().for_each(|warning| _ = writeln!(io::stderr(), "warning: {warning}"));
        Exit::CLEAN
    }
}

impl KitBuilder {
    pub(crate) fn new(package: Package) -> Self {
        Self { package, sources: Settings::sources(package), logs: LogSetup::default(), command: Ok(Command::Serve) }
    }

    /// Changes where config comes from: another folder, extra files, defaults, overrides.
    ///
    /// ```
    /// let builder = kit::Kit::builder(kit::package!()).config(|sources| sources.file("/etc/shop.toml"));
    /// ```
    pub fn config(mut self, change: impl FnOnce(Sources) -> Sources) -> Self {
        self.sources = change(self.sources);
        self
    }

    /// Registers a filter that `log.filter` can name. In development, only lines that it `keeps` are then written.
    pub fn log_filter(
        mut self,
        name: impl Into<String>,
        keeps: impl Fn(&Fields) -> bool + Send + Sync + 'static,
    ) -> Self {
        let name = name.into();
        self.logs.steps.push(Box::new(|builder| builder.filter(name, keeps)));
        self
    }

    /// Writes the logs to `writer`, such as standard error, in place of standard output.
    pub fn log_writer(mut self, writer: impl Write + Send + 'static) -> Self {
        self.logs.steps.push(Box::new(|builder| builder.writer(writer)));
        self
    }

    /// Adds a `tracing` layer beside the log output, such as an exporter of traces. `log.level` applies to it too.
    pub fn tracing_layer(mut self, layer: impl Layer<Registry> + Send + Sync) -> Self {
        self.logs.layers.push(Box::new(layer));
        self
    }

    /// Loads the config and sets up logging.
    pub fn build(self) -> Kit {
        layer_core::panic::install_hook();
        let (package, inspection) = match self.command {
            Ok(Command::Inspect(inspection)) => (self.package, Some(inspection)),
            _ => (self.package, None),
        };
        let (parts, live, logs) = match self.load() {
            Ok((parts, live, logs)) => (parts, Ok(live), logs),
            Err(exit) => (Parts::new(Settings::default()).expect("the defaults are valid"), Err(exit), None),
        };
        wiring::connect_metrics(&parts, package);
        let (phases, shutdown) = (Phases::connect(&parts), parts.lifecycle.handle().shutdown_token());
        Kit {
            live,
            parts,
            phases,
            shutdown,
            has_jobs: false,
            inspection,
            #[cfg(feature = "api-docs")]
            docs: crate::docs::Docs::new(package),
            #[cfg(feature = "events")]
            bus: Default::default(),
            logs,
        }
    }

    fn load(mut self) -> Result<(Parts, LiveConfig, Option<FlushGuard>), Exit> {
        let command = self.command?;
        let config = self.sources.load().map_err(Exit::bad_config)?;
        let parts = Parts::from_config(&config).map_err(Exit::bad_config)?;
        let output = self.logs.output(self.package, &config, &parts).map_err(Exit::bad_config)?;
        let live = LiveConfig::new(config);
        let logs = match command {
            Command::Serve => Some(self.logs.install(output, &live, &parts)),
            Command::Inspect(_) => None,
            Command::Probe(path) => return Err(probe(&parts.settings, path(&parts.settings))),
        };
        Ok((parts, live, logs))
    }
}

fn probe(settings: &Settings, path: &str) -> Exit {
    let options = &settings.lifecycle;
    if options.tls.cert.is_some() && options.admin_port.is_none() {
        return Exit::bad_config("`--probe` speaks no TLS; set `adminPort`, which serves the probes without it");
    }
    let host = options.host.as_deref().filter(|host| options.admin_port.is_none() || socket_path(host).is_none());
    probes::ask(host, options.admin_port.unwrap_or(options.port), path).map_or_else(Exit::failure, |()| Exit::CLEAN)
}
