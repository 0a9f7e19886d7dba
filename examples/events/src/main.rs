//! Dispatches, publishes and consumes events from the command line.

mod arguments;
mod consume;
mod demonstration;
mod operations;
mod publish;

use std::io::{self, Write};

use kit::{Exit, Kit, event_dispatch::Schemas};
use serde_json::json;

use crate::arguments::{Arguments, Command};

#[tokio::main]
async fn main() -> Exit {
    run(Arguments::read().unwrap_or_else(|error| error.exit())).await.into()
}

async fn run(Arguments { redis, prefix, overrides, command }: Arguments) -> Result<Exit, Exit> {
    let Some(command) = command else { return demonstration::run().await.map(|()| Exit::CLEAN).map_err(Exit::failure) };
    let given = [("redis.url", redis), ("events.prefix", prefix)]
        .map(|(key, value)| value.map(|value| format!("{key}={value}")));
    let kit = Kit::builder(kit::package!())
        .log_writer(io::stderr())
        .config(|sources| {
            let sources =
                sources.defaults(json!({ "redis": { "url": "redis://127.0.0.1:6379" } })).defaults(command.defaults());
            overrides
                .set
                .into_iter()
                .chain(given.into_iter().flatten())
                .fold(sources, |sources, assignment| sources.assign(assignment))
        })
        .build();
    let bus = kit.events()?;
    let done = match command {
        Command::Dispatcher { schemas } => return Ok(kit.dispatch(Schemas::from_dir(schemas)?).run().await),
        Command::Consume { service, events, every_instance } => {
            let consumer = bus.consumer(&service, events)?.concurrency(64);
            let (consumer, print) =
                (if every_instance { consumer.every_instance() } else { consumer }, consume::printer(kit.handle()));
            return Ok(kit.consume(consumer, print).run().await);
        }
        Command::Publish { service, casts, schemas } => {
            let schemas = schemas.map(Schemas::from_dir).transpose()?;
            let publisher = bus.publisher(&service, casts)?;
            publish::run(if let Some(schemas) = schemas { publisher.schemas(schemas) } else { publisher }).await
        }
        Command::Status => operations::status(&bus).await,
        Command::Dead { action, filter } => operations::dead(&bus, action, &filter).await,
        Command::Forget { service, events } => operations::forget(&bus, &service, &events).await,
    };
    done.map(|()| Exit::CLEAN).map_err(Exit::failure)
}

/// Writes JSON as one line, in one piece. In JSON, a line break can only be space between tokens.
fn print_json(mut json: Vec<u8>) -> io::Result<()> {
    json.iter_mut().filter(|byte| matches!(byte, b'\n' | b'\r')).for_each(|byte| *byte = b' ');
    json.push(b'\n');
    let mut out = io::stdout().lock();
    out.write_all(&json).and_then(|()| out.flush())
}
