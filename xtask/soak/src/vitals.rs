//! What a program holds, by its own `/metrics`.

use std::fmt;

use crate::program::Program;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Vitals {
    pub(crate) bytes: u64,
    pub(crate) descriptors: u64,
    pub(crate) tasks: u64,
    pub(crate) series: u64,
    pub(crate) in_flight: u64,
}

impl Vitals {
    pub(crate) const COLUMNS: &str = "Memory | Descriptors | Tasks | Series | In flight";

    pub(crate) async fn of(program: &Program) -> Self {
        let text = program.process.get("/metrics").await.into_body();
        let gauge = |name: &str| {
            let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok());
            value.unwrap_or_else(|| panic!("no {name} in {text}"))
        };
        Self {
            bytes: gauge("process_resident_memory_bytes"),
            descriptors: gauge("process_open_fds"),
            tasks: gauge("tokio_alive_tasks"),
            series: text.lines().filter(|line| !line.starts_with('#')).count() as u64,
            in_flight: gauge("http_requests_in_flight"),
        }
    }

    pub(crate) fn median(samples: &[Self]) -> Self {
        let of = |field: fn(&Self) -> u64| {
            let mut values: Vec<_> = samples.iter().map(field).collect();
            *values.select_nth_unstable(samples.len() / 2).1
        };
        Self {
            bytes: of(|sample| sample.bytes),
            descriptors: of(|sample| sample.descriptors),
            tasks: of(|sample| sample.tasks),
            series: of(|sample| sample.series),
            in_flight: of(|sample| sample.in_flight),
        }
    }

    /// Whether it holds nothing for a client, as at `start`.
    pub(crate) fn is_back_at(&self, start: &Self) -> bool {
        self.in_flight == 0 && self.descriptors <= start.descriptors && self.tasks <= start.tasks
    }
}

impl fmt::Display for Vitals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { bytes, descriptors, tasks, series, in_flight } = self;
        write!(f, "{:.1} MB | {descriptors} | {tasks} | {series} | {in_flight}", *bytes as f64 / 1e6)
    }
}
