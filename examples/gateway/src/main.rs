//! An API gateway driven by config alone.

mod mock;
mod settings;

use std::path::PathBuf;

use axum::Router;
use clap::{Parser, Subcommand};
use kit::{Exit, Flags, Kit, access_log};

/// An API gateway: rate limits, auth, a proxy, a cache and an access log
///
/// It reads ./config or APP_CONFIG_DIR. With no config, it runs a demonstration against a mock service.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(flatten)]
    flags: Flags,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Append the access log's records from Redis to a file, as JSON lines
    LogWorker {
        /// The file
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
        #[command(flatten)]
        flags: Flags,
    },
}

#[tokio::main]
async fn main() -> Exit {
    run(Arguments::parse()).await.into()
}

async fn run(Arguments { flags, command }: Arguments) -> Result<Exit, Exit> {
    let mut mock_port = None;
    let builder = Kit::builder(kit::package!());
    let builder = match &command {
        // The worker shares the gateway's config, and perhaps its host, so only `--set` gives it an admin port.
        Some(Command::LogWorker { flags: later, .. }) => {
            builder.config(|sources| sources.set("adminPort", ())).flags(flags).flags(later.clone())
        }
        None => builder.flags(flags),
    };
    let kit = builder.config(|sources| settings::complete(sources, &mut mock_port)).build();
    let has_mock = kit.section::<bool>("mock.enable")?;
    settings::refuse_misplaced_sections(&kit.config()?.current())?;
    match command {
        Some(Command::LogWorker { out, .. }) => {
            let redis = kit.redis()?.cloned();
            let redis = redis.ok_or_else(|| {
                Exit::bad_config("`log-worker` reads from Redis; set `redis.url`, as for the gateway")
            })?;
            Ok(kit
                .task("file the access log", async move { Ok(access_log::run_worker(&redis, out).await?) })
                .run()
                .await)
        }
        None => {
            let has_no_routes = kit.section::<Vec<serde_json::Value>>("gateway.routes")?.is_empty();
            let kit = match mock_port.filter(|_| has_mock) {
                Some(listener) => mock::add_to(kit, listener.map_err(Exit::failure)?),
                None => kit,
            };
            if has_no_routes {
                tracing::warn!("`gateway.routes` is empty, so every request gets 404");
            }
            Ok(kit.serve(Router::new()).await)
        }
    }
}
