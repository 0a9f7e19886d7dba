//! `events consume`.

use kit::{
    Exit,
    event_dispatch::{Event, Handler, handler},
    lifecycle::Handle,
};

/// If the output is closed, the program stops, and does not use up the events' attempts.
pub(crate) fn printer(program: Handle) -> impl Handler {
    handler(async move |event: Event| {
        let line = serde_json::to_vec(&event)?;
        // On a thread of its own, so that a full pipe does not stop the heartbeat.
        let printed = tokio::task::spawn_blocking(|| crate::print_json(line)).await?;
        Ok(printed.inspect_err(|error| {
            program.stop_with(Exit::failure(format!("cannot write to standard output: {error}")))
        })?)
    })
}
