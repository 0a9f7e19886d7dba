use std::env;

use crate::{
    Result, bench,
    programs::{CARGO_DENY, FOR_TESTS},
    rules,
    shell::{self, Shell},
};

pub(crate) fn run() -> Result {
    let shell = Shell::new()?;
    let product = format!("--workspace --exclude {}", bench::PACKAGES.join(" --exclude "));
    let mut missing = Vec::new();

    shell.run("cargo fmt --all --check")?;
    rules::check(&shell)?;
    if CARGO_DENY.provide(&shell) {
        shell.run("cargo deny --all-features check --hide-inclusion-graph bans licenses sources")?;
    } else {
        missing.push(&CARGO_DENY);
    }
    shell.run("cargo clippy --workspace --all-targets --all-features -- --deny warnings")?;
    shell::run(
        shell
            .command(&format!("cargo doc {product} --lib --all-features --no-deps"))
            .env("RUSTDOCFLAGS", "--deny warnings"),
    )?;
    shell.run("cargo package --quiet --workspace --no-verify --allow-dirty")?;
    // Together, the crates turn on each other's features, and would hide one that is missing.
    for package in shell.metadata.workspace_packages() {
        let clippy = format!("cargo clippy --quiet --package {}", package.name);
        shell.run(&format!("{clippy} --no-default-features -- --deny warnings"))?;
        // The benchmarks' packages have several programs, which share their dependencies.
        if !bench::PACKAGES.contains(&package.name.as_str()) {
            shell.run(&format!("{clippy} --all-features -- --deny warnings --deny unused_crate_dependencies"))?;
        }
    }

    shell.run("cargo build --release --package service")?;
    let mut tests = shell.command(&format!("cargo test {product} --all-features --no-fail-fast -- --include-ignored"));
    tests.env("RELEASE_SERVICE", shell.target("release/service"));
    for program in FOR_TESTS.iter().filter(|program| !program.provide(&shell)) {
        tests.args(["--skip", &format!("needs_{}", program.name.replace('-', "_"))]);
        missing.push(program);
    }
    shell::run(&mut tests)?;

    missing.iter().for_each(|program| eprintln!("warning: {}", program.absence()));
    if !missing.is_empty() && env::var("CI").is_ok_and(|ci| ci == "true") {
        return Err("with CI=true, every suite must run".into());
    }
    Ok(())
}
