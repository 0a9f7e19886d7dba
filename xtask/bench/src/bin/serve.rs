//! Serves the benchmarks' app behind the preset. It is a program of its own, so that its memory is a service's.

#[tokio::main]
async fn main() -> kit::Exit {
    let is_same_work = std::env::args().nth(1).is_some_and(|case| case == "same work");
    bench::cases::kit(is_same_work).serve(peer_tower::app()).await
}
