//! Starts servers and children, puts load on loopback, and reads what it cost.

use std::{
    env,
    ffi::OsStr,
    fs,
    io::{self, Read, Write},
    net::{TcpListener, TcpStream},
    path::PathBuf,
    process::{Child, Command, Stdio},
    thread::sleep,
    time::Duration,
};

use crate::{Result, cases::ORIGIN, suites::median};

const ROUNDS: usize = 5;
const SECONDS: &str = "2";

/// Measures each of `subjects` in turn, for several rounds, and gives the medians.
pub(crate) fn in_turn<T>(subjects: &[T], mut measure: impl FnMut(&T) -> Result<f64>) -> Result<Vec<f64>> {
    let mut samples = vec![Vec::new(); subjects.len()];
    for _ in 0..ROUNDS {
        for (subject, samples) in subjects.iter().zip(&mut samples) {
            samples.push(measure(subject)?);
        }
    }
    Ok(samples.into_iter().map(median).collect())
}

/// A program that was built beside this one.
pub(crate) fn sibling(name: &str) -> Result<PathBuf> {
    Ok(env::current_exe()?.with_file_name(name))
}

fn pinned(cores: String, program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("taskset");
    command.args(["--cpu-list", &cores]).arg(program);
    command.env_clear().env("PATH", env::var_os("PATH").unwrap_or_default());
    command
}

pub(crate) fn on_core(core: usize, program: impl AsRef<OsStr>) -> Command {
    pinned(core.to_string(), program)
}

fn on_cores(cores: usize, program: &str) -> Result<Command> {
    Ok(pinned(format!("0-{}", cores - 1), sibling(program)?))
}

pub(crate) fn free_port() -> io::Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

/// The number that a child process prints.
pub(crate) fn ask(cores: usize, program: &str, args: &[&str]) -> Result<f64> {
    let output = on_cores(cores, program)?.args(args).stdout(Stdio::null()).output()?;
    let answer = String::from_utf8_lossy(&output.stderr);
    answer.trim().parse().map_err(|_| format!("{program} {args:?} said: {answer}").into())
}

/// A program and its arguments.
#[derive(Clone, Copy)]
pub(crate) struct Stack {
    pub(crate) name: &'static str,
    pub(crate) program: &'static str,
    pub(crate) args: &'static [&'static str],
}

/// One kind of request, and how it is sent.
#[derive(Clone, Copy, Default)]
pub(crate) struct Load {
    pub(crate) path: &'static str,
    pub(crate) method: Option<&'static str>,
    pub(crate) header: Option<&'static str>,
    pub(crate) body_bytes: usize,
    pub(crate) is_http2: bool,
    /// A `#` in the path takes turns being each number below this.
    pub(crate) spread: usize,
}

impl Load {
    pub(crate) fn get(path: &'static str) -> Self {
        Self { path, ..Self::default() }
    }
}

pub(crate) struct Server {
    child: Child,
    pub(crate) port: u16,
}

impl Server {
    /// Each runtime starts a worker per core that it is given.
    pub(crate) fn start(stack: Stack, cores: usize, logs: impl Into<Stdio>) -> Result<Self> {
        let (port, mut command) = (free_port()?, on_cores(cores, stack.program)?);
        command.args(stack.args).env("PORT", port.to_string()).stdout(logs);
        Self::run(stack.name, command, port)
    }

    pub(crate) fn run(name: &str, command: Command, port: u16) -> Result<Self> {
        Self::once(name, command, port, |server| server.get("/svc0/hello").is_ok())
    }

    /// Starts `command`, and returns once it `is_up`.
    pub(crate) fn once(name: &str, mut command: Command, port: u16, is_up: impl Fn(&Self) -> bool) -> Result<Self> {
        let server = Self { child: command.spawn()?, port };
        for _ in 0..500 {
            if is_up(&server) {
                return Ok(server);
            }
            sleep(Duration::from_millis(10));
        }
        Err(format!("{name} did not start").into())
    }

    fn send(&self, load: Load, connection: &str) -> io::Result<TcpStream> {
        let mut socket = TcpStream::connect(("127.0.0.1", self.port))?;
        socket.set_read_timeout(Some(Duration::from_secs(5)))?;
        let (path, body_bytes) = (load.path.replace('#', "0"), load.body_bytes);
        let (method, header) =
            (load.method.unwrap_or("GET"), load.header.map(|header| format!("{header}\r\n")).unwrap_or_default());
        let head =
            format!("host: localhost\r\norigin: {ORIGIN}\r\nconnection: {connection}\r\ncontent-length: {body_bytes}");
        socket.write_all(
            format!("{method} {path} HTTP/1.1\r\n{header}{head}\r\n\r\n{}", "x".repeat(body_bytes)).as_bytes(),
        )?;
        Ok(socket)
    }

    /// The status that the requests of `load` get.
    pub(crate) fn status(&self, load: Load) -> Result<u16> {
        let mut start = [0; "HTTP/1.1 200".len()];
        self.send(load, "close")?.read_exact(&mut start)?;
        Ok(str::from_utf8(&start["HTTP/1.1 ".len()..])?.parse()?)
    }

    /// The whole response, as text.
    pub(crate) fn get(&self, path: &'static str) -> io::Result<String> {
        io::read_to_string(self.send(Load::get(path), "close")?)
    }

    /// A connection that has made one request and stays open.
    pub(crate) fn idle_connection(&self) -> Result<TcpStream> {
        let mut socket = self.send(Load::get("/hello"), "keep-alive")?;
        let _answer = socket.read(&mut [0; 4096])?;
        Ok(socket)
    }

    pub(crate) fn resident_bytes(&self) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let kilobytes = status.split_once("VmRSS:").and_then(|(_, rest)| rest.split_whitespace().next());
        Ok(kilobytes.ok_or("no VmRSS")?.parse::<f64>()? * 1024.0)
    }

    /// User and system time of all its threads.
    fn cpu_nanos(&self) -> Result<f64> {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.child.id()))?;
        let ticks =
            stat.rsplit(')').next().unwrap_or_default().split_whitespace().skip(11).take(2).map(str::parse::<f64>);
        Ok(ticks.sum::<std::result::Result<f64, _>>()? * 1e9 / rustix::param::clock_ticks_per_second() as f64)
    }

    /// The server's CPU time per request, in nanoseconds, under 32 connections from the second core.
    pub(crate) fn cpu_per_request(&self, load: Load) -> Result<f64> {
        let mut script = tempfile::NamedTempFile::new()?;
        let mut client = Command::new("taskset");
        client.args(["--cpu-list", "1", if load.is_http2 { "h2load" } else { "wrk" }, "-t1", "-c32"]);
        client.args(["-H", &format!("origin: {ORIGIN}")]).args(load.header.iter().flat_map(|header| ["-H", header]));
        client.args([if load.is_http2 { "-D" } else { "-d" }, SECONDS]);
        if let Some(method) = load.method {
            write!(script, "wrk.method = '{method}'")?;
            if load.body_bytes > 0 {
                write!(script, "; wrk.body = string.rep('x', {})", load.body_bytes)?;
            }
        }
        if load.spread > 0 {
            let (path, last) = (load.path.replace('#', "'..n..'"), load.spread - 1);
            write!(
                script,
                "\nlocal all, at = {{}}, 0\nfunction init() for n = 0, {last} do all[n] = wrk.format(nil, '{path}') end end"
            )?;
            write!(script, "\nfunction request() at = (at + 7) % {}; return all[at] end", load.spread)?;
        }
        if !load.is_http2 {
            client.arg("-s").arg(script.path());
        }
        let before = self.cpu_nanos()?;
        let report =
            String::from_utf8(client.arg(format!("http://127.0.0.1:{}{}", self.port, load.path)).output()?.stdout)?;
        let spent = self.cpu_nanos()? - before;

        let number_before = |words| report.split_once(words)?.0.rsplit(' ').next()?.parse::<f64>().ok();
        let number_after = |words| report.split_once(words)?.1.split_whitespace().next()?.parse::<f64>().ok();
        let (count, errors) = match load.is_http2 {
            true => (number_before(" succeeded"), number_before(" failed")),
            false => (number_before(" requests in"), number_after("Non-2xx or 3xx responses:")),
        };
        // Either all of them were errors, as they were meant to be, or none was.
        let meant = if self.status(load)? >= 400 { count } else { Some(0.0) };
        let is_sound = meant == errors.or(Some(0.0)) && !report.contains("Socket errors");
        Ok(spent
            / count.filter(|count| is_sound && *count > 0.0).ok_or_else(|| format!("the load failed: {report}"))?)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
