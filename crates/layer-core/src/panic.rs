//! Catch a panic, with the place where it happened.

use std::{
    any::Any,
    backtrace::{Backtrace, BacktraceStatus},
    cell::Cell,
    error::Error,
    fmt,
    panic::{self, AssertUnwindSafe, PanicHookInfo},
    sync::{Once, OnceLock},
};

thread_local! {
    static IS_CATCHING: Cell<bool> = const { Cell::new(false) };
    static LAST_SITE: Cell<Option<Box<Site>>> = const { Cell::new(None) };
}

#[derive(Debug)]
struct Site {
    location: String,
    backtrace: Backtrace,
}

impl Site {
    fn of(info: &PanicHookInfo<'_>) -> Box<Self> {
        Box::new(Self {
            location: info.location().map(ToString::to_string).unwrap_or_default(),
            backtrace: Backtrace::capture(),
        })
    }
}

/// A panic.
#[derive(Debug)]
pub struct Panic {
    message: String,
    site: Option<Box<Site>>,
}

impl Panic {
    #[cold]
    fn new(payload: &(dyn Any + Send), site: Option<Box<Site>>) -> Self {
        let text = payload.downcast_ref::<&str>().copied().or(payload.downcast_ref::<String>().map(String::as_str));
        Self { message: text.unwrap_or("a value that is not text").to_owned(), site }
    }

    /// The backtrace, if [`install_hook`] was called and `RUST_BACKTRACE` asks for one.
    pub fn backtrace(&self) -> Option<&Backtrace> {
        self.site.as_ref().map(|site| &site.backtrace).filter(|trace| trace.status() == BacktraceStatus::Captured)
    }
}

impl fmt::Display for Panic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.site {
            Some(site) => write!(f, "panicked at {}: {}", site.location, self.message),
            None => write!(f, "panicked: {}", self.message),
        }
    }
}

impl Error for Panic {}

/// Runs `work`, and turns a panic into an error. The caller is then the one to report it.
#[inline]
pub fn catch<T>(work: impl FnOnce() -> T) -> Result<T, Panic> {
    let was_catching = IS_CATCHING.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    IS_CATCHING.set(was_catching);
    result.map_err(|payload| Panic::new(&*payload, LAST_SITE.take()))
}

static REPORT_UNCAUGHT: OnceLock<fn(&Panic)> = OnceLock::new();

/// Lets [`catch`] learn where a panic happened, and keeps the panics that it catches from being
/// printed as well. Other panics go to the hook that was there before. A second call does nothing.
pub fn install_hook() {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if cfg!(panic = "unwind") && IS_CATCHING.get() && leave_site(info) {
                return;
            }
            match REPORT_UNCAUGHT.get() {
                Some(report) => report(&Panic::new(info.payload(), Some(Site::of(info)))),
                None => previous(info),
            }
        }));
    });
}

/// Installs the hook, and sends the panics that [`catch`] does not catch to `report`. The first call stands.
pub fn report_uncaught(report: fn(&Panic)) {
    REPORT_UNCAUGHT.get_or_init(|| report);
    install_hook();
}

/// False if the last site was never collected: this may be a panic during unwinding, which aborts.
fn leave_site(info: &PanicHookInfo<'_>) -> bool {
    LAST_SITE.try_with(|last| last.replace(Some(Site::of(info))).is_none()).unwrap_or(false)
}
