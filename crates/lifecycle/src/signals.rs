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
        #[cfg(unix)]
        default_action::suspend()?;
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

/// tokio's handlers stay for good, and a runtime that is dropped waits for its blocking work. So after
/// a stop, nothing but SIGKILL would end such a process.
#[cfg(unix)]
pub(crate) mod default_action {
    use std::{
        io,
        sync::{
            Arc, LazyLock, Once,
            atomic::{AtomicBool, Ordering::SeqCst},
        },
        thread,
        time::Duration,
    };

    use signal_hook::consts::{SIGINT, SIGTERM};

    static APPLIES: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

    pub(super) fn suspend() -> io::Result<()> {
        static REGISTER: Once = Once::new();
        APPLIES.store(false, SeqCst);
        let mut result = Ok(());
        REGISTER.call_once(|| {
            let register = |signal| signal_hook::flag::register_conditional_default(signal, APPLIES.clone()).map(drop);
            result = register(SIGTERM).and(register(SIGINT));
        });
        result
    }

    impl Drop for super::Signals {
        fn drop(&mut self) {
            APPLIES.store(true, SeqCst);
        }
    }

    /// Passes the signal on, if the process has not ended by itself after a moment.
    pub(crate) fn apply_soon() {
        let _ = thread::Builder::new().spawn(|| {
            thread::sleep(Duration::from_secs(1));
            let _ = signal_hook::low_level::emulate_default_handler(SIGTERM);
        });
    }
}
