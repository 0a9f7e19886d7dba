//! Long runs of the release programs, on loopback. Each prints its figures, and panics if a promise is broken.

mod abuse;
mod idle;
mod program;
mod restarts;
mod vitals;

use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most })
        .expect("the soft limit may reach the hard one");
    let args: Vec<_> = std::env::args().skip(1).collect();
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["restarts"] => restarts::run().await,
        ["abuse"] => abuse::run(Duration::from_secs(600)).await,
        ["idle"] => idle::run().await,
        _ => panic!("usage: soak restarts | abuse | idle"),
    }
}
