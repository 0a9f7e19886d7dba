//! Counts a case's allocations per request. It is a program of its own, so that no timing pays for the counting.

use bench::cases::{self, Exercise, Meter};

struct Allocations;

fn count(mut service: impl Exercise) -> f64 {
    const REQUESTS: usize = 1000;
    service.exercise(REQUESTS);
    allocation_counter::measure(|| service.exercise(REQUESTS)).count_total as f64 / REQUESTS as f64
}

impl Meter for Allocations {
    fn added(&self, service: impl Exercise) -> f64 {
        count(service) - count(peer_tower::app())
    }
}

fn main() -> bench::Result {
    let runtime = tokio::runtime::Runtime::new()?;
    let _in_runtime = runtime.enter();
    eprintln!("{}", cases::measure(&std::env::args().nth(1).ok_or("name a case")?, &Allocations)?);
    Ok(())
}
