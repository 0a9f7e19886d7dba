use std::io;

#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};
#[cfg(windows)]
use tokio::signal::windows::{CtrlC, CtrlShutdown, ctrl_c, ctrl_shutdown};

/// The two signals that ask for a stop.
pub(crate) struct Signals {
    #[cfg(unix)]
    streams: (Signal, Signal),
    #[cfg(windows)]
    streams: (CtrlShutdown, CtrlC),
}

impl Signals {
    pub(crate) fn install() -> io::Result<Self> {
        #[cfg(unix)]
        let streams = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        #[cfg(windows)]
        let streams = (ctrl_shutdown()?, ctrl_c()?);
        Ok(Self { streams })
    }

    pub(crate) async fn next(&mut self) -> &'static str {
        tokio::select! {
            _ = self.streams.0.recv() => "SIGTERM",
            _ = self.streams.1.recv() => "SIGINT",
        }
    }
}
