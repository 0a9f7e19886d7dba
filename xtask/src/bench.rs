use crate::{
    Result,
    programs::FOR_BENCHMARKS,
    shell::{self, Shell},
};

/// They stay out of the test build, and are built one by one so that none turns on another's features.
pub(crate) const PACKAGES: [&str; 3] = ["peer-tower", "peer-actix", "bench"];

pub(crate) fn run(suite: &[&str]) -> Result {
    let shell = Shell::new()?;
    FOR_BENCHMARKS.iter().try_for_each(|program| program.require(&shell))?;
    let needed: &[&str] = match suite {
        [] => &["peer-tower", "peer-actix", "gateway", "bench"],
        ["gateway"] => &["gateway", "bench"],
        ["events"] => &["bench"],
        _ => &PACKAGES,
    };
    needed.iter().try_for_each(|package| shell.run(&format!("cargo build --release --package {package}")))?;
    shell::run(shell.command("env").arg(shell.target("release/bench")).args(suite))
}
