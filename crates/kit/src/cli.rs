//! The flags. The work behind them is in `layered-config` and `probes`.

use clap::{Args, FromArgMatches, ValueEnum};
use lifecycle::Exit;

use crate::{
    KitBuilder,
    builder::{Command, Inspection},
};

/// The flags of [`KitBuilder::command_line`], to flatten into a `clap` parser of your own.
///
/// To take them after a subcommand too, flatten them there as well, and pass each to [`KitBuilder::flags`].
#[derive(Clone, Debug, Default, Args)]
#[command(about = None, long_about = None)]
pub struct Flags {
    /// Override a config key, as in --set http.cors.origins=localhost
    // Not `global`: clap would drop those before a subcommand, if one came after it.
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Check the config, and exit with 0 or 2
    #[arg(long, group = "action")]
    check_config: bool,
    /// Print each config value with its source, secrets masked, and exit
    #[arg(long, group = "action")]
    print_config: bool,
    /// Call a probe of the running service, and exit with 0 or 1
    #[arg(long, group = "action")]
    probe: Option<Probe>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Probe {
    Ping,
    Ready,
    Health,
}

impl KitBuilder {
    /// Reads the program's arguments: `--help`, `--version`, `--set`, `--check-config`, `--print-config` and `--probe`.
    ///
    /// The config is checked or printed by `serve`, once the app has read its sections. So connect to
    /// things in start hooks, and a check will touch nothing.
    pub fn command_line(mut self) -> Self {
        let parser = Flags::augment_args(clap::Command::new(self.package.name).version(self.package.version));
        match parser.try_get_matches().and_then(|matches| Flags::from_arg_matches(&matches)) {
            Ok(flags) => return self.flags(flags),
            Err(error) if error.use_stderr() => {
                self.command = Err(Exit::bad_config(error.to_string().trim_start_matches("error: ").trim_end()))
            }
            Err(help_or_version) => {
                self.command = Err(help_or_version.print().map_or_else(Exit::failure, |()| Exit::CLEAN))
            }
        }
        self
    }

    /// Like [`command_line`](Self::command_line), with flags that you have parsed. Each call adds to those before it.
    pub fn flags(mut self, flags: Flags) -> Self {
        let action = match flags.probe {
            Some(Probe::Ping) => Some(Command::Probe(|settings| &settings.http.ping.path)),
            Some(Probe::Ready) => Some(Command::Probe(|settings| &settings.http.ready.path)),
            Some(Probe::Health) => Some(Command::Probe(|settings| &settings.http.health.path)),
            None => (flags.check_config || flags.print_config)
                .then_some(Command::Inspect(Inspection { prints_values: flags.print_config })),
        };
        self.command = self.command.map(|earlier| action.unwrap_or(earlier));
        self.config(|sources| flags.set.into_iter().fold(sources, |sources, assignment| sources.assign(assignment)))
    }
}
