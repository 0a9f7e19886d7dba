//! The suites. Each prints a table.

use std::{
    collections::BTreeSet,
    fs,
    path::Path,
    process::{Command, Stdio},
    time::{Instant, SystemTime},
};

use crate::{
    Result, chart, growth,
    harness::{Load, Server, Stack, ask, in_turn, sibling},
    table::{head, ratio, row, time},
};

const BARE: Stack = Stack { name: "Bare axum", program: "peer-tower", args: &["bare"] };
const TOWER: Stack = Stack { name: "Tuned tower stack", program: "peer-tower", args: &[] };
const ACTIX: Stack = Stack { name: "actix-web stack", program: "peer-actix", args: &[] };
const SAME_WORK: Stack = Stack { name: "kit, the same work", program: "serve", args: &["same work"] };
const DEFAULT: Stack = Stack { name: "kit, everything on", program: "serve", args: &["default preset"] };

type Suite = (&'static str, fn() -> Result);

const SUITES: [Suite; 10] = [
    ("sockets", sockets),
    ("process", process),
    ("layers", layers),
    ("paths", paths),
    ("threads", threads),
    ("memory", memory),
    ("growth", growth),
    ("build", build),
    ("gateway", crate::gateway::run),
    ("events", crate::events::run),
];

/// Runs the suite of this name, or all.
pub fn run(name: Option<&str>) -> Result {
    let mut chosen = SUITES.iter().filter(|(known, _)| name.is_none_or(|name| name == *known)).peekable();
    chosen.peek().ok_or_else(|| format!("the suites are {}", SUITES.map(|(name, _)| name).join(", ")))?;
    if !matches!(name, Some("gateway" | "events")) {
        check_equivalence()?;
    }
    chosen.try_for_each(|(_, suite)| suite())
}

/// The middle one.
pub fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// The stacks that claim the same work must give the same response, a log line with its id, and a count.
fn check_equivalence() -> Result {
    let mut responses = Vec::new();
    for stack in [SAME_WORK, TOWER, ACTIX] {
        let logs = tempfile::NamedTempFile::new()?;
        let server = Server::start(stack, 1, logs.reopen()?)?;
        let response = server.get("/hello")?;
        let id =
            response.lines().find_map(|line| line.strip_prefix("x-request-id: ")).ok_or("no request id")?.to_owned();
        // These push that line out of any buffer.
        (0..2000).try_for_each(|_| server.get("/hello").map(drop))?;
        let logs = fs::read_to_string(logs.path())?;
        let line: serde_json::Value =
            serde_json::from_str(logs.lines().find(|line| line.contains(&id)).ok_or("no log line")?)?;
        let is_logged = line["method"] == "GET"
            && line["path"] == "/hello"
            && line["status"] == 200
            && !line["durationMs"].is_null();
        let is_counted =
            server.get("/metrics")?.lines().any(|line| line.contains("requests_total{") && line.contains("\"/hello\""));
        if !(is_logged && is_counted) {
            return Err(format!("{} does not log and count as the others do: {line}", stack.name).into());
        }
        let differs_by_nature = ["date", "vary", "x-request-id", "x-response-time"];
        let essence = |line: &str| {
            line.split_once(": ")
                .filter(|(name, _)| differs_by_nature.contains(name))
                .map_or(line, |(name, _)| name)
                .to_owned()
        };
        responses.push(response.lines().map(essence).collect::<BTreeSet<_>>());
    }
    match responses.iter().find(|response| **response != responses[0]) {
        Some(other) => {
            Err(format!("the responses differ in {:?}", other.symmetric_difference(&responses[0]).collect::<Vec<_>>())
                .into())
        }
        None => Ok(()),
    }
}

fn cpu(stacks: &[Stack], cores: usize, load: Load) -> Result<Vec<f64>> {
    let servers = stacks.iter().map(|stack| Server::start(*stack, cores, Stdio::null())).collect::<Result<Vec<_>>>()?;
    in_turn(&servers, |server| server.cpu_per_request(load))
}

fn sockets() -> Result {
    let stacks = [BARE, SAME_WORK, DEFAULT, ACTIX, TOWER];
    let (http1, http2) =
        (cpu(&stacks, 1, Load::get("/hello"))?, cpu(&stacks, 1, Load { is_http2: true, ..Load::get("/hello") })?);
    head("CPU per request, over sockets", &["Stack", "HTTP/1.1", "To kit", "To bare", "HTTP/2", "To kit", "To bare"]);
    for (index, stack) in stacks.iter().enumerate() {
        let cells = |all: &[f64]| [time(all[index]), ratio(all[index], all[1]), ratio(all[index], all[0])].join(" | ");
        row(&[&stack.name, &cells(&http1), &cells(&http2)]);
    }
    let (bars, file): (Vec<_>, _) =
        (stacks.iter().map(|stack| stack.name).zip(http1).collect(), sibling("performance.svg")?);
    fs::write(&file, chart::bars("Server CPU per request over HTTP/1.1 (less is better)", &bars))?;
    eprintln!("The chart is in {}", file.display());
    Ok(())
}

fn in_process(title: &str, with_peer: &[&str], alone: &[&str]) -> Result {
    let added = |cases: &[&str]| in_turn(cases, |case| ask(1, "bench", &["time", case, "1"]));
    let allocations = |case: &str| ask(1, "allocations", &[case]).map(|count| count.round() as i64);
    head(title, &["Work", "kit", "Peer", "Peer to kit", "kit's allocations", "Peer's"]);
    for case in with_peer {
        let peer = format!("peer {case}");
        let times = added(&[case, &peer])?;
        row(&[
            case,
            &time(times[0]),
            &time(times[1]),
            &ratio(times[1], times[0]),
            &allocations(case)?,
            &allocations(&peer)?,
        ]);
    }
    for case in alone {
        row(&[case, &time(added(&[case])?[0]), &"", &"", &allocations(case)?, &""]);
    }
    Ok(())
}

fn process() -> Result {
    in_process("The preset, in process, added to the bare router", &["same work"], &["default preset"])
}

fn layers() -> Result {
    let with_peer =
        ["request id", "response time", "CORS", "8 security headers", "panic catching", "metrics", "span and log line"];
    in_process(
        "Single layers, in process, added to the bare router",
        &with_peer,
        &["ETag", "probes", "open gate", "limits", "drain"],
    )
}

fn paths() -> Result {
    let stacks = [BARE, SAME_WORK, DEFAULT, TOWER];
    head("Other paths, CPU per request over HTTP/1.1", &[&["Request"][..], &stacks.map(|stack| stack.name)].concat());
    for (name, load) in [
        ("A failing handler", Load::get("/fail")),
        ("An unknown path", Load::get("/nowhere")),
        (
            "Preflight",
            Load { method: Some("OPTIONS"), header: Some("access-control-request-method: PUT"), ..Load::get("/hello") },
        ),
        ("`If-None-Match`", Load { header: Some("if-none-match: *"), ..Load::get("/hello") }),
        ("`/ping`", Load::get("/ping")),
        ("1 MiB down", Load::get("/big")),
        ("1 MiB up", Load { method: Some("POST"), body_bytes: 1 << 20, ..Load::get("/upload") }),
        ("A stream of 10,000 chunks", Load::get("/stream")),
        ("A new connection", Load { header: Some("Connection: close"), ..Load::get("/hello") }),
    ] {
        let cell = |(stack, nanos): (&Stack, f64)| {
            let status = Server::start(*stack, 1, Stdio::null())?.status(load)?;
            Ok(if status == 200 { time(nanos) } else { format!("{} ({status})", time(nanos)) })
        };
        row(&[&name, &stacks.iter().zip(cpu(&stacks, 1, load)?).map(cell).collect::<Result<Vec<_>>>()?.join(" | ")]);
    }
    Ok(())
}

fn threads() -> Result {
    head("Two threads against one, CPU per request", &["Stack", "One", "Two", "Two to one"]);
    let print =
        |name: String, times: Vec<f64>| row(&[&name, &time(times[0]), &time(times[1]), &ratio(times[1], times[0])]);
    for stack in [BARE, SAME_WORK, TOWER] {
        let servers = [Server::start(stack, 1, Stdio::null())?, Server::start(stack, 2, Stdio::null())?];
        print(
            format!("{}, over sockets", stack.name),
            in_turn(&servers, |server| server.cpu_per_request(Load::get("/hello")))?,
        );
    }
    for (stack, case) in [(SAME_WORK, "same work"), (TOWER, "peer same work")] {
        print(
            format!("{}, added in process", stack.name),
            in_turn(&[1, 2], |cores| ask(*cores, "bench", &["time", case, &cores.to_string()]))?,
        );
    }
    Ok(())
}

fn memory() -> Result {
    const CONNECTIONS: usize = 900;
    head("Resident memory", &["Stack", "Idle", "Per idle connection", "After 2 s of load", "After 30 s"]);
    let megabytes = |bytes: f64| format!("{:.1} MB", bytes / 1e6);
    for stack in [BARE, DEFAULT, TOWER] {
        let server = Server::start(stack, 2, Stdio::null())?;
        let idle = server.resident_bytes()?;
        let _open = (0..CONNECTIONS).map(|_| server.idle_connection()).collect::<Result<Vec<_>>>()?;
        let each = format!("{:.1} kB", (server.resident_bytes()? - idle) / CONNECTIONS as f64 / 1e3);

        let server = Server::start(stack, 2, Stdio::null())?;
        let under_load = (0..15)
            .map(|_| server.cpu_per_request(Load::get("/hello")).and_then(|_| server.resident_bytes()))
            .collect::<Result<Vec<_>>>()?;
        row(&[&stack.name, &megabytes(idle), &each, &megabytes(under_load[0]), &megabytes(under_load[14])]);
    }
    Ok(())
}

fn growth() -> Result {
    head("Growth", &["Job", "Usual size", "Time", "Large size", "Time", "Large to usual"]);
    for (case, usual, large) in growth::CASES {
        let times = in_turn(&[usual, large], |size| ask(1, "bench", &["grow", case, &size.to_string()]))?;
        row(&[&case, &usual, &time(times[0]), &large, &time(times[1]), &ratio(times[1], times[0])]);
    }
    Ok(())
}

fn build() -> Result {
    head("Debug builds", &["Program", "Cold", "After an edit", "Crates"]);
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    // Each edit is to the file that builds the stack.
    for (package, source) in
        [("hello", "examples/hello/src/main.rs"), ("peer-tower", "xtask/bench/peer-tower/src/lib.rs")]
    {
        let target = tempfile::tempdir()?;
        let cargo = |args: &str| -> Result<(String, String)> {
            let (mut command, started) = (Command::new("cargo"), Instant::now());
            let output = command
                .args(args.split(' '))
                .args(["--package", package])
                .current_dir(&root)
                .env("CARGO_TARGET_DIR", target.path())
                .output()?;
            output
                .status
                .success()
                .then_some(())
                .ok_or_else(|| String::from_utf8_lossy(&output.stderr).into_owned())?;
            Ok((time(started.elapsed().as_nanos() as f64), String::from_utf8(output.stdout)?))
        };
        let cold = cargo("build")?.0;
        fs::File::options().append(true).open(root.join(source))?.set_modified(SystemTime::now())?;
        let (again, tree) = (cargo("build")?.0, cargo("tree --edges normal,build --prefix none")?.1);
        let crates: BTreeSet<_> = tree.lines().map(|line| line.trim_end_matches(" (*)")).collect();
        row(&[&package, &cold, &again, &(crates.len() - 1)]);
    }
    Ok(())
}
