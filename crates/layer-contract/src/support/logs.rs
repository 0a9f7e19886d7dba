use std::{
    cell::RefCell,
    io::{self, Write},
    sync::Once,
};

use serde_json::Value;

thread_local! {
    static WRITTEN: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

/// The events logged on this thread, as JSON objects with `level`, `message` and their fields.
#[derive(Debug)]
pub struct Logs(());

impl Logs {
    /// Starts capturing.
    pub fn capture() -> Self {
        Self::install();
        WRITTEN.take();
        Self(())
    }

    /// Becomes the process's subscriber, if it is not yet.
    pub fn install() {
        // One global subscriber: `tracing` caches each call site's interest for all threads.
        static INSTALL: Once = Once::new();
        INSTALL.call_once(|| {
            let format = tracing_subscriber::fmt().json().flatten_event(true).with_max_level(tracing::Level::DEBUG);
            tracing::subscriber::set_global_default(format.with_writer(|| ThisThread).finish()).unwrap();
        });
    }

    /// Every event so far.
    pub fn all(&self) -> Vec<Value> {
        WRITTEN.with_borrow(|written| {
            serde_json::Deserializer::from_slice(written).into_iter().map(Result::unwrap).collect()
        })
    }

    /// The events at `level`, such as `ERROR`.
    pub fn at(&self, level: &str) -> Vec<Value> {
        self.all().into_iter().filter(|event| event["level"] == level).collect()
    }

    /// The one event at `level`.
    #[track_caller]
    pub fn only(&self, level: &str) -> Value {
        let mut events = self.at(level);
        assert_eq!(events.len(), 1, "expected one {level} event in {:#?}", self.all());
        events.remove(0)
    }
}

struct ThisThread;

impl Write for ThisThread {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        WRITTEN.try_with(|written| written.borrow_mut().write(bytes)).unwrap_or(Ok(bytes.len()))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
