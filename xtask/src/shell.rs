//! Runs commands at the workspace's root, with the programs that we installed on their path.

use std::{
    env,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use cargo_metadata::{Metadata, MetadataCommand};

use crate::Result;

pub(crate) struct Shell {
    pub(crate) metadata: Metadata,
}

impl Shell {
    pub(crate) fn new() -> Result<Self> {
        let manifest = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("Cargo.toml");
        Ok(Self { metadata: MetadataCommand::new().manifest_path(manifest).other_options(["--locked".into()]).exec()? })
    }

    pub(crate) fn target(&self, name: &str) -> PathBuf {
        self.metadata.target_directory.join(name).into()
    }

    /// `line` is split at spaces.
    pub(crate) fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = Command::new(words.next().unwrap_or_default());
        // Only the programs that we asked for, not all that their packages bring along.
        let path = env::var_os("PATH").unwrap_or_default();
        let path = env::join_paths(env::split_paths(&path).chain([self.target("tools/bin")])).unwrap_or(path);
        command.args(words).current_dir(&self.metadata.workspace_root).env("PATH", path).stdin(Stdio::null());
        // Cargo sets these for this task, and build scripts that watch them would run again in the next plain build.
        for (name, _) in env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("CARGO_PKG_")) {
            command.env_remove(name);
        }
        command
    }

    pub(crate) fn run(&self, line: &str) -> Result {
        run(&mut self.command(line))
    }

    pub(crate) fn read(&self, line: &str) -> Result<String> {
        let output = self.command(line).output().map_err(|error| format!("cannot run `{line}`: {error}"))?;
        if !output.status.success() {
            return Err(format!("`{line}` failed: {}", String::from_utf8_lossy(&output.stderr)).into());
        }
        Ok(String::from_utf8(output.stdout)?)
    }
}

pub(crate) fn run(command: &mut Command) -> Result {
    let words: Vec<_> =
        [command.get_program()].into_iter().chain(command.get_args()).map(|word| word.to_string_lossy()).collect();
    let line = words.join(" ");
    eprintln!("\n$ {line}");
    match command.status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(format!("`{line}` ended with {status}").into()),
        Err(error) => Err(format!("cannot run `{line}`: {error}").into()),
    }
}
