use std::path::PathBuf;

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum, builder::NonEmptyStringValueParser};
use serde_json::{Value, json};

/// Validated events between services, on Redis Streams
///
/// With no command, it runs a short demonstration in memory. Logs go to standard error.
#[derive(Parser)]
#[command(version)]
pub(crate) struct Arguments {
    /// One server, or any node of a Cluster [default: redis://127.0.0.1:6379]
    #[arg(long, global = true, value_name = "URL", value_parser = NonEmptyStringValueParser::new())]
    pub(crate) redis: Option<String>,
    /// Keeps the buses on one Redis apart [default: kit]
    #[arg(long, global = true, value_parser = NonEmptyStringValueParser::new())]
    pub(crate) prefix: Option<String>,
    #[command(flatten)]
    pub(crate) overrides: Overrides,
    #[command(subcommand)]
    pub(crate) command: Option<Command>,
}

#[derive(Args)]
pub(crate) struct Overrides {
    /// Override a config key, as in --set events.maxAttempts=3
    #[arg(long, value_name = "KEY=VALUE")]
    pub(crate) set: Vec<String>,
}

impl Arguments {
    /// `--set` is not `global`: clap would drop those before the command, if one came after it.
    pub(crate) fn read() -> Result<Self, clap::Error> {
        let matches = Self::command().mut_subcommands(Overrides::augment_args).get_matches();
        let mut arguments = Self::from_arg_matches(&matches)?;
        if let Some((_, later)) = matches.subcommand() {
            arguments.overrides.set.extend(Overrides::from_arg_matches(later)?.set);
        }
        Ok(arguments)
    }
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Check and route events until stopped
    Dispatcher {
        /// A folder of <name>/<operation>.json
        #[arg(long, value_name = "DIR")]
        schemas: PathBuf,
    },
    /// Publish JSON lines from standard input, and exit with 0 only when all are stored
    Publish {
        /// The publisher's name
        #[arg(long, value_name = "NAME")]
        service: String,
        /// The names of the events that it may publish
        #[arg(long, value_delimiter = ',', default_value = "*", value_name = "A,B")]
        casts: Vec<String>,
        /// Refuse invalid events here, and not as dead letters
        #[arg(long, value_name = "DIR")]
        schemas: Option<PathBuf>,
    },
    /// Print each event as a JSON line, and acknowledge it after that
    Consume {
        /// The service that this is an instance of
        #[arg(long, value_name = "NAME")]
        service: String,
        /// The names of the events to subscribe to
        #[arg(long, value_delimiter = ',', required = true, value_name = "A,B")]
        events: Vec<String>,
        /// Send each event to every instance, and not to one
        #[arg(long)]
        every_instance: bool,
    },
    /// Show the services, their instances and the backlogs
    Status,
    /// List, replay or delete the dead letters
    Dead {
        action: DeadAction,
        #[command(flatten)]
        filter: DeadFilter,
    },
    /// Remove a service and discard what waits for it; stop its instances first
    Forget {
        /// The service
        #[arg(long, value_name = "NAME")]
        service: String,
        /// Only end these subscriptions, and discard nothing
        #[arg(long, value_delimiter = ',', value_name = "A,B")]
        events: Vec<String>,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum DeadAction {
    /// Print each as a JSON line
    List,
    /// Give each a new round of attempts
    Replay,
    /// Delete each
    Purge,
}

#[derive(Args)]
pub(crate) struct DeadFilter {
    /// Only those that this service could not handle
    #[arg(long, value_name = "NAME")]
    pub(crate) service: Option<String>,
    /// Only those of this event, as <publisher>/<id>
    #[arg(long)]
    pub(crate) transaction: Option<String>,
}

impl Command {
    pub(crate) fn defaults(&self) -> Value {
        match self {
            // A reader that takes its time has not failed, but a stop does not wait long for it.
            Self::Consume { .. } => json!({ "events": { "handlerTimeout": "365days", "drainTimeout": "2s" } }),
            _ => json!({}),
        }
    }
}
