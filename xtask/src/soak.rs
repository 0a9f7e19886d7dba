use crate::{
    Result,
    programs::REDIS,
    shell::{self, Shell},
};

const RUNS: [&str; 4] = ["restarts", "abuse", "idle", "events"];

pub(crate) fn run(only: &[&str]) -> Result {
    let shell = Shell::new()?;
    if let Some(unknown) = only.iter().find(|name| !RUNS.contains(name)) {
        return Err(format!("there is no run {unknown:?}; choose from {}", RUNS.join(", ")).into());
    }
    for name in RUNS.into_iter().filter(|name| only.is_empty() || only.contains(name)) {
        match name {
            "events" => kill_event_processes(&shell)?,
            _ => drive_release_programs(&shell, name)?,
        }
    }
    Ok(())
}

fn drive_release_programs(shell: &Shell, run: &str) -> Result {
    // One by one, so that the gateway turns on none of the service's features.
    for package in ["service", "gateway"] {
        shell.run(&format!("cargo build --release --package {package}"))?;
    }
    shell::run(shell.command("cargo run --quiet --package soak").arg(run).env("PROGRAMS", shell.target("release")))
}

/// The test that CI runs, at full length.
fn kill_event_processes(shell: &Shell) -> Result {
    REDIS.require(shell)?;
    let test = "cargo test --quiet --package events --test events -- faults:: --ignored --nocapture --test-threads 1";
    shell::run(shell.command(test).env("FAULT_RUN_EVENTS", "100000"))
}
