//! Runs the suites, and the processes that they measure.

use std::time::Duration;

use bench::{
    Result,
    cases::{self, Exercise, Meter},
    growth, suites,
};
use rustix::time::{ClockId, clock_gettime};

/// CPU time per request, of all threads, the log's writer included.
struct Time {
    threads: usize,
}

impl Time {
    fn batch(&self, service: &impl Exercise) -> f64 {
        const REQUESTS: usize = 20_000;
        let cpu = || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default();
        let before = cpu();
        std::thread::scope(|scope| {
            for mut service in vec![service.clone(); self.threads] {
                scope.spawn(move || service.exercise(REQUESTS));
            }
        });
        (cpu() - before).as_nanos() as f64 / (REQUESTS * self.threads) as f64
    }
}

impl Meter for Time {
    /// Batches alternate with the bare router's, so that both see the same machine.
    fn added(&self, service: impl Exercise) -> f64 {
        let bare = peer_tower::app();
        suites::median((0..9).map(|_| self.batch(&service) - self.batch(&bare)).collect())
    }
}

fn main() -> Result {
    let args: Vec<_> = std::env::args().skip(1).collect();
    let runtime = tokio::runtime::Runtime::new()?;
    let _in_runtime = runtime.enter();
    // The child processes answer on stderr, since their logs go to stdout.
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["time", case, threads] => eprintln!("{}", cases::measure(case, &Time { threads: threads.parse()? })?),
        ["grow", case, size] => eprintln!("{}", growth::nanos(case, size.parse()?)?),
        [] => suites::run(None)?,
        [name] => suites::run(Some(name))?,
        _ => return Err("give at most one suite's name".into()),
    }
    Ok(())
}
