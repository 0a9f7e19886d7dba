use std::io;

#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};
#[cfg(windows)]
use tokio::signal::windows::{CtrlC, CtrlShutdown, ctrl_c, ctrl_shutdown};

/// The two signals that ask for a stop.
pub(crate) struct Signals {
    #[cfg(unix)]
    streams: (Signal, Signal),
    #[cfg(unix)]
    _handling: default_action::Suspension,
    #[cfg(windows)]
    streams: (CtrlShutdown, CtrlC),
}

impl Signals {
    pub(crate) fn install() -> io::Result<Self> {
        #[cfg(unix)]
        let streams = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);

        #[cfg(windows)]
        let streams = (ctrl_shutdown()?, ctrl_c()?);
        Ok(Self {
            streams,
            #[cfg(unix)]
            _handling: default_action::Suspension::begin()?,
        })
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
            Arc, LazyLock,
            atomic::{AtomicBool, Ordering::SeqCst},
        },
        thread,
        time::Duration,
    };

    use parking_lot::Mutex;
    use signal_hook::consts::{SIGINT, SIGTERM};

    static APPLIES: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

    /// How many servers handle the signals. None before the first.
    static HANDLERS: Mutex<Option<usize>> = Mutex::new(None);

    pub(super) struct Suspension(());

    impl Suspension {
        pub(super) fn begin() -> io::Result<Self> {
            let mut handlers = HANDLERS.lock();
            for signal in [SIGTERM, SIGINT].into_iter().filter(|_| handlers.is_none()) {
                signal_hook::flag::register_conditional_default(signal, APPLIES.clone())?;
            }
            *handlers.get_or_insert(0) += 1;
            APPLIES.store(false, SeqCst);
            Ok(Self(()))
        }
    }

    impl Drop for Suspension {
        fn drop(&mut self) {
            let mut handlers = HANDLERS.lock();
            *handlers = handlers.map(|count| count - 1);
            APPLIES.store(*handlers == Some(0), SeqCst);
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
