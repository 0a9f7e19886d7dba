use std::{
    ffi::OsStr,
    fs,
    net::SocketAddr,
    path::PathBuf,
    process::{Child, Command, Stdio},
};

use http::Response;
pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use super::{Client, until};

/// A program about to start: in production mode, on a free loopback port, with an empty config folder.
#[derive(Debug)]
pub struct Launch {
    /// For anything that the setters do not cover.
    pub command: Command,
    folder: TempDir,
}

impl Launch {
    /// Prepares `program`.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        let (mut command, folder) = (Command::new(program), TempDir::new().unwrap());
        let output = |name| fs::File::create(folder.path().join(name)).unwrap();
        command
            .env_clear()
            .current_dir(folder.path())
            .stdin(Stdio::null())
            .stdout(output(".out"))
            .stderr(output(".err"));
        command.envs([("APP_ENV", "production"), ("APP_HOST", "127.0.0.1"), ("PORT", "0"), ("SHUTDOWN_DELAY", "0")]);
        command.env("APP_CONFIG_DIR", folder.path());
        Self { command, folder }
    }

    /// Prepares a program that is on the path, with none of our variables.
    pub fn outside(program: &str) -> Self {
        let mut launch = Self::new(program);
        launch.command.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default());
        launch
    }

    /// Prepares `program` with a limit on its file descriptors.
    pub fn with_descriptors(program: &str, limit: u32) -> Self {
        Self::new("/bin/sh").args(&["-c", &format!("ulimit -n {limit} && exec \"$0\""), program])
    }

    /// Sets a variable.
    #[must_use]
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Adds arguments.
    #[must_use]
    pub fn args(mut self, args: &[&str]) -> Self {
        self.command.args(args);
        self
    }

    /// Writes a file into the config folder, which is also the working directory.
    #[must_use]
    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        let path = self.folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    /// Starts it, and waits for nothing.
    pub fn spawn(mut self) -> Process {
        Process { child: self.command.spawn().unwrap(), folder: self.folder, addr: ([127, 0, 0, 1], 0).into() }
    }

    /// Starts it, and waits until it has printed its URL.
    pub async fn listening(self) -> Process {
        let mut process = self.spawn();
        until(async || {
            assert!(process.is_running(), "it ended: {}{}", process.stdout(), process.stderr());
            let output = process.stdout();
            let url = output.split_once("://").and_then(|(_, url)| url.split_once(['"', ' ', '\n', '/', '\u{1b}']));
            url.map(|(addr, _)| process.addr.set_port(addr.parse::<SocketAddr>().unwrap().port())).is_some()
        })
        .await;
        process
    }

    /// Starts it, and waits until `/ready` says so.
    pub async fn ready(self) -> Process {
        let process = self.listening().await;
        until(async || process.get("/ready").await.status() == 200).await;
        process
    }
}

/// A running program. It is killed when this is dropped.
#[derive(Debug)]
pub struct Process {
    /// Where it listens.
    pub addr: SocketAddr,
    /// For anything that the methods do not cover.
    pub child: Child,
    folder: TempDir,
}

/// What a program left behind.
#[derive(Debug)]
pub struct Ended {
    /// None if a signal killed it.
    pub code: Option<i32>,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl Ended {
    /// Its standard output, every line of which must be JSON.
    pub fn events(&self) -> Vec<Value> {
        self.stdout
            .lines()
            .map(|line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error} in {line}")))
            .collect()
    }
}

impl Process {
    /// A GET on a new connection.
    pub async fn get(&self, path: &str) -> Response<String> {
        Client::get(self.addr, path).await
    }

    /// The path of a file in its config folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Its standard output so far.
    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.path(".out")).unwrap()).into_owned()
    }

    /// Its standard error so far.
    pub fn stderr(&self) -> String {
        fs::read_to_string(self.path(".err")).unwrap()
    }

    /// Waits until it has printed `text`.
    pub async fn prints(&self, text: &str) {
        until(async || self.stdout().contains(text)).await;
    }

    /// Whether it has not ended yet.
    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Its resident memory in kilobytes, on Linux.
    pub fn resident_kb(&self) -> u64 {
        self.kilobytes("VmRSS:")
    }

    /// The most that [`resident_kb`](Self::resident_kb) has been.
    pub fn peak_kb(&self) -> u64 {
        self.kilobytes("VmHWM:")
    }

    fn kilobytes(&self, field: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        status.split_once(field).unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
    }

    /// Sends it a signal.
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Waits for it to end.
    pub async fn ended(mut self) -> Ended {
        until(async || !self.is_running()).await;
        Ended { code: self.child.wait().unwrap().code(), stdout: self.stdout(), stderr: self.stderr() }
    }

    /// Sends SIGTERM, and waits for it to end.
    pub async fn terminate(self) -> Ended {
        self.signal(Signal::TERM);
        self.ended().await
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
