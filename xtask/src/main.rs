//! The tasks of this workspace. Run `cargo xtask` for the list.

mod bench;
mod ci;
mod install;
mod mistakes;
mod programs;
mod rules;
mod shell;
mod soak;

use std::process::ExitCode;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const USAGE: &str = "\
Usage: cargo xtask <task>

Tasks:
  ci            Format, lints, docs, licences, the architecture rules, each crate alone, and every test
  install       Packages the crates, and follows the README from outside the checkout
  soak [NAME]   Restarts, ten minutes of bad clients, idle connections and killed event processes; on Linux
  bench [NAME]  The benchmarks, or one suite of them; on Linux, with two cores or more";

fn main() -> ExitCode {
    let args: Vec<_> = std::env::args().skip(1).collect();
    let result = match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["ci"] => ci::run(),
        ["install"] => install::run(),
        ["soak", ref only @ ..] => soak::run(only),
        ["bench", ref suite @ ..] => bench::run(suite),
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    result.map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
