//! `events consume`.

use std::{future::pending, thread};

use kit::{
    Exit,
    event_dispatch::{Event, Handler, handler},
    lifecycle::Handle,
};
use tokio::sync::{mpsc, oneshot};

/// If the output fails, the program stops and hands its events back, with their attempts unspent.
pub(crate) fn printer(program: Handle) -> impl Handler {
    let (lines, mut to_print) = mpsc::channel::<(Vec<u8>, oneshot::Sender<()>)>(64);
    // A plain thread, so that a full pipe stops neither the heartbeat nor the exit.
    thread::spawn(move || {
        while let Some((line, printed)) = to_print.blocking_recv() {
            if let Err(error) = crate::print_json(line) {
                return program.stop_with(Exit::failure(format!("cannot write to standard output: {error}")));
            }
            let _ = printed.send(());
        }
    });
    handler(async move |event: Event| {
        let (printed, told) = oneshot::channel();
        let _ = lines.send((serde_json::to_vec(&event)?, printed)).await;
        if told.await.is_ok() { Ok(()) } else { pending().await }
    })
}
