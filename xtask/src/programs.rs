//! The outside programs that checks and tests use, and how to get them unasked.

use std::fs;
#[cfg(unix)]
use std::os::unix::fs::symlink;
#[cfg(windows)]
use std::os::windows::fs::symlink_file as symlink;

use crate::{
    Result,
    shell::{self, Shell},
};

pub(crate) struct Program {
    pub(crate) name: &'static str,
    /// Tried in order.
    ways: &'static [Way],
    /// What does not run without it.
    suite: &'static str,
    advice: &'static str,
}

enum Way {
    /// This conda-forge package, under `target/`.
    Conda(&'static str),
    /// The files of this Debian package, under `target/`. Installing it would enable a daemon.
    Unpack(&'static str),
    /// This Debian package, system-wide.
    Apt(&'static str),
}

pub(crate) const CARGO_DENY: Program = Program {
    name: "cargo-deny",
    ways: &[Way::Conda("cargo-deny")],
    suite: "the licence and source checks",
    advice: "run `cargo install --locked cargo-deny`",
};

pub(crate) const REDIS: Program = Program {
    name: "redis-server",
    ways: &[Way::Apt("redis-server"), Way::Conda("redis-server")],
    suite: "what uses Redis",
    advice: "install Redis 7.0 or later",
};

const NGINX: Program =
    Program { name: "nginx", ways: &[Way::Unpack("nginx")], suite: "what uses nginx", advice: "install nginx" };

const NPM: Program = Program {
    name: "npm",
    ways: &[Way::Apt("npm")],
    suite: "the tests of Scalar, Redoc and Swagger UI, and the benchmark of BullMQ",
    advice: "install Node.js",
};

/// A test that uses one of these is ignored by default, and has `needs_<program>` in its name.
pub(crate) const FOR_TESTS: [Program; 5] = [
    REDIS,
    NGINX,
    Program {
        name: "promtool",
        ways: &[Way::Unpack("prometheus")],
        suite: "the check of /metrics",
        advice: "install Prometheus, which comes with it",
    },
    Program {
        name: "chromium",
        ways: &[Way::Apt("chromium")],
        suite: "the browser tests",
        advice: "install Chromium, and put it on the path under that name",
    },
    NPM,
];

pub(crate) const FOR_BENCHMARKS: [Program; 5] = [
    REDIS,
    NPM,
    NGINX,
    Program { name: "wrk", ways: &[Way::Apt("wrk")], suite: "the benchmarks", advice: "install wrk" },
    Program {
        name: "h2load",
        ways: &[Way::Apt("nghttp2-client")],
        suite: "the benchmarks",
        advice: "install nghttp2's clients",
    },
];

impl Program {
    pub(crate) fn absence(&self) -> String {
        format!("did not run {}: there is no `{}`. To get it, {}.", self.suite, self.name, self.advice)
    }

    fn is_present(&self, shell: &Shell) -> bool {
        shell.command(self.name).arg("--version").output().is_ok()
    }

    /// False if it is neither here nor to be had.
    pub(crate) fn provide(&self, shell: &Shell) -> bool {
        let installs = |way| self.install(way, shell).inspect_err(|error| eprintln!("{}: {error}", self.name)).is_ok();
        self.is_present(shell) || self.ways.iter().any(|way| installs(way) && self.is_present(shell))
    }

    /// For a task that cannot go on without it.
    pub(crate) fn require(&self, shell: &Shell) -> Result {
        if self.provide(shell) { Ok(()) } else { Err(self.absence().into()) }
    }

    fn install(&self, way: &Way, shell: &Shell) -> Result {
        let home = shell.target("tools").join(self.name);
        let program = match way {
            Way::Conda(package) => {
                let mut create =
                    shell.command("micromamba create --yes --quiet --override-channels --channel conda-forge");
                shell::run(
                    create
                        .arg("--root-prefix")
                        .arg(shell.target("tools/cache"))
                        .arg("--prefix")
                        .arg(&home)
                        .arg(package),
                )?;
                home.join("bin")
            }
            Way::Unpack(package) => {
                // Without root, the package lists at hand must do.
                let _ = update_apt(shell);
                fs::create_dir_all(&home)?;
                shell::run(shell.command("apt-get download -qq").arg(package).current_dir(&home))?;
                shell::run(shell.command("sh -c").arg("dpkg-deb --extract *.deb . && rm *.deb").current_dir(&home))?;
                home.join(if home.join("usr/bin").is_dir() { "usr/bin" } else { "usr/sbin" })
            }
            Way::Apt(package) => {
                update_apt(shell)?;
                let mut install = shell.command("apt-get install -qq --yes --no-install-recommends");
                return shell::run(install.arg(package).env("DEBIAN_FRONTEND", "noninteractive"));
            }
        };
        let link = shell.target("tools/bin").join(self.name);
        fs::create_dir_all(shell.target("tools/bin"))?;
        let _ = fs::remove_file(&link);
        Ok(symlink(program.join(self.name), link)?)
    }
}

fn update_apt(shell: &Shell) -> Result {
    if shell.read("id -u")?.trim() != "0" {
        return Err("apt needs root".into());
    }
    shell.run("apt-get update -qq")
}
