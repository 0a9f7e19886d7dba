//! Takes the process's subscriber, logger and panic hook, so it is a test binary of its own.

use std::{
    io::{self, BufRead, BufReader},
    sync::mpsc::{Sender, channel},
};

use log_output::{LogOptions, LogOutput};
use serde_json::{Value, json};
use tracing_subscriber::{Layer, Registry, layer::Context};

struct Levels(Sender<tracing::Level>);

impl Layer<Registry> for Levels {
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, Registry>) {
        self.0.send(*event.metadata().level()).unwrap();
    }
}

#[test]
fn log_records_and_panics_arrive_as_events_in_our_layer_and_the_users() {
    let ((reader, writer), (sender, levels)) = (io::pipe().unwrap(), channel());
    let logs = LogOutput::builder(LogOptions::default().level("warn")).writer(writer).build().unwrap();
    let _guard = logs.install_with(Levels(sender));
    log::info!(target: "old", "hidden");
    logs.set_level("old=info").unwrap();
    log::info!(target: "old", "from log");
    std::thread::spawn(|| panic!("boom")).join().unwrap_err();
    // Failures below must reach the test harness.
    drop(std::panic::take_hook());

    let mut lines = BufReader::new(reader).lines().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    let (record, panic) = (lines.next().unwrap(), lines.next().unwrap());
    assert_eq!(json!([record["msg"], record["target"], record["log.target"]]), json!(["from log", "old", null]));
    assert!(
        panic["error"].as_str().is_some_and(|error| error.contains("global.rs:") && error.ends_with("boom")),
        "{panic}"
    );
    assert_eq!(levels.try_iter().collect::<Vec<_>>(), [tracing::Level::INFO, tracing::Level::ERROR]);
}
