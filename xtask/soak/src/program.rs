//! A release program under a memory cap, whose log is read as it comes.

use std::{
    io::{BufRead, BufReader},
    net::SocketAddr,
    path::Path,
    process::{ChildStdout, Stdio},
    thread::{self, JoinHandle},
};

use layer_contract::support::{Launch, Process, spare_port, until};
use serde_json::{Value, json};
use tokio::net::TcpStream;

pub(crate) const MEMORY_CAP_MIB: u64 = 512;

pub(crate) struct Program {
    pub(crate) process: Process,
    log: JoinHandle<Log>,
}

#[derive(Default)]
pub(crate) struct Log {
    pub(crate) posts: u64,
    panics: Vec<String>,
}

impl Log {
    fn read(output: ChildStdout) -> Self {
        let mut log = Self::default();
        for line in BufReader::new(output).lines().map(|line| line.expect("the log is text")) {
            log.posts += u64::from(line.contains(r#""method":"POST""#));
            if line.contains("panicked") && log.panics.len() < 10 {
                log.panics.push(line);
            }
        }
        log
    }
}

impl Program {
    /// Returns once it is ready.
    pub(crate) async fn start(name: &str, port: u16, mut config: Value) -> Self {
        let programs = std::env::var_os("PROGRAMS").expect("`cargo xtask soak` says where the programs are");
        // Every line must be seen.
        config["log"] = json!({ "whenFull": "block" });
        let mut launch = Launch::new("/bin/sh")
            .args(&["-c", &format!("ulimit -d {} && exec \"$0\"", MEMORY_CAP_MIB * 1024)])
            .env("PORT", port.to_string())
            .file("default.json", config.to_string());
        launch.command.arg(Path::new(&programs).join(name)).env_remove("SHUTDOWN_DELAY").stdout(Stdio::piped());
        let mut process = launch.spawn();
        process.addr.set_port(port);
        let output = process.child.stdout.take().expect("it is piped");
        let log = thread::spawn(|| Log::read(output));
        until(async || {
            assert!(process.is_running(), "{name} ended: {}", process.stderr());
            TcpStream::connect(process.addr).await.is_ok() && process.get("/ready").await.status() == 200
        })
        .await;
        Self { process, log }
    }

    pub(crate) fn addr(&self) -> SocketAddr {
        self.process.addr
    }

    /// It must stop cleanly, and never have panicked.
    pub(crate) async fn stop(self) -> Log {
        let log = self.stop_whatever_it_logged().await;
        assert_eq!(log.panics, [""; 0]);
        log
    }

    async fn stop_whatever_it_logged(self) -> Log {
        let ended = self.process.terminate().await;
        assert_eq!((ended.code, ended.stderr.as_str()), (Some(0), ""));
        self.log.join().expect("the log was read")
    }
}

/// Or a log with no panic would prove nothing.
pub(crate) async fn check_that_a_panic_is_seen() {
    let service = Program::start("service", spare_port(), json!({ "shutdownDelay": 0 })).await;
    service.process.get("/panic").await;
    assert_eq!(service.stop_whatever_it_logged().await.panics.len(), 1);
}

/// A gateway's section that sends every path to these ports.
pub(crate) fn routes_to(ports: &[u16]) -> Value {
    let upstreams: Vec<_> = ports.iter().map(|port| format!("http://127.0.0.1:{port}")).collect();
    json!({ "routes": [{ "prefix": "/", "upstreams": upstreams }] })
}
