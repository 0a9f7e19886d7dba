//! The outside programs that checks and tests use, and how to get them unasked.

use crate::{
    Result,
    shell::{self, Shell},
};

pub(crate) struct Program {
    pub(crate) name: &'static str,
    conda_package: Option<&'static str>,
    debian_package: Option<&'static str>,
    /// What does not run without it.
    pub(crate) suite: &'static str,
    pub(crate) advice: &'static str,
}

pub(crate) const CARGO_DENY: Program = Program {
    name: "cargo-deny",
    conda_package: Some("cargo-deny"),
    debian_package: None,
    suite: "the licence and source checks",
    advice: "run `cargo install --locked cargo-deny`",
};

/// A test that uses one of these is ignored by default, and has `needs_<program>` in its name.
pub(crate) const FOR_TESTS: [Program; 1] = [Program {
    name: "promtool",
    conda_package: Some("prometheus"),
    debian_package: Some("prometheus"),
    suite: "the check of /metrics",
    advice: "install Prometheus, which comes with it",
}];

impl Program {
    fn is_present(&self, shell: &Shell) -> bool {
        shell.command(self.name).arg("--version").output().is_ok()
    }

    /// False if it is neither here nor to be had.
    pub(crate) fn provide(&self, shell: &Shell) -> bool {
        let ways: [fn(&Self, &Shell) -> Result; 2] = [Self::install_with_micromamba, Self::install_with_apt];
        self.is_present(shell)
            || ways.iter().any(|install| {
                install(self, shell).inspect_err(|error| eprintln!("{}: {error}", self.name)).is_ok()
                    && self.is_present(shell)
            })
    }

    fn install_with_micromamba(&self, shell: &Shell) -> Result {
        let package = self.conda_package.ok_or("conda-forge does not have it")?;
        let prefix = shell.target("tools").join(package);
        let mut create = shell.command("micromamba create --yes --quiet --override-channels --channel conda-forge");
        shell::run(
            create.arg("--root-prefix").arg(shell.target("tools/cache")).arg("--prefix").arg(&prefix).arg(package),
        )?;
        std::fs::create_dir_all(shell.target("tools/bin"))?;
        #[cfg(unix)]
        std::os::unix::fs::symlink(prefix.join("bin").join(self.name), shell.target("tools/bin").join(self.name))?;
        Ok(())
    }

    fn install_with_apt(&self, shell: &Shell) -> Result {
        let package = self.debian_package.ok_or("Debian does not have it")?;
        if shell.read("id -u")?.trim() != "0" {
            return Err("apt needs root".into());
        }
        shell.run("apt-get update -qq")?;
        shell::run(
            shell
                .command("apt-get install -qq --yes --no-install-recommends")
                .arg(package)
                .env("DEBIAN_FRONTEND", "noninteractive"),
        )
    }
}
