use std::{
    collections::HashSet,
    io::{BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpStream},
    process::Stdio,
    thread,
};

use layer_contract::support::{Client, Process, Signal, request, until};
use serde_json::json;

use crate::{send, service};

/// Sends `request` so many times over four connections, a hundred at once, and waits for every answer.
fn hammer(addr: SocketAddr, request: &str, count: usize) {
    let client = || {
        let mut socket = BufReader::new(TcpStream::connect(addr).unwrap());
        for _ in 0..count / 400 {
            socket.get_mut().write_all(request.repeat(100).as_bytes()).unwrap();
            // Only the body has a closing brace.
            (0..100).for_each(|_| assert!(socket.skip_until(b'}').unwrap() > 0));
        }
    };
    thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(client))));
}

#[tokio::test]
async fn a_hundred_thousand_requests_and_sigterm_leave_as_many_closing_lines_and_no_secret() {
    let service = service().ready().await;
    let request = "GET /hello?token=hunter2 HTTP/1.1\r\nauthorization: Bearer hunter2\r\ncookie: a=hunter2\r\nreferer: /?hunter2\r\n\r\n";
    hammer(service.addr, request, 100_000);
    let ended = service.terminate().await;

    let closing: Vec<_> = ended.events().into_iter().filter(|event| event["path"] == "/hello").collect();
    assert_eq!(closing.len(), 100_000);
    assert_eq!(closing.iter().map(|event| event["reqId"].as_str().unwrap()).collect::<HashSet<_>>().len(), 100_000);
    assert!(!ended.stdout.contains("hunter2") && !ended.stdout.contains("token"));
}

#[tokio::test]
async fn an_abandoned_request_is_logged_and_counted_once() {
    let service = service().ready().await;
    let has_sample = async |sample: &str| until(async || service.get("/metrics").await.body().contains(sample)).await;
    for (path, route) in [("/slow?ms=3600000", "/slow"), ("/sse", "/sse")] {
        let client = send(&service, &format!("GET {path} HTTP/1.1\r\n\r\n")).await;
        has_sample("http_requests_in_flight 1\n").await;
        drop(client);
        has_sample(&format!("http_requests_total{{method=\"GET\",route=\"{route}\",status=\"499\"}} 1\n")).await;
    }
    let events = service.terminate().await.events();
    let closing = events.iter().filter(|event| event["path"] == "/slow" || event["path"] == "/sse");
    assert_eq!(
        closing.map(|event| json!([event["status"], event["aborted"]])).collect::<Vec<_>>(),
        [json!([499, true]), json!([499, true])]
    );
}

#[tokio::test]
async fn an_error_carries_the_requests_fields_under_a_strict_filter() {
    let launch =
        service().env("LOG_LEVEL", "lifecycle=info,err_envelope=warn").env("APP_HTTP__REQUEST_ID__PARAM_NAME", "rid");
    let service = launch.env("LOG_ENV", "space").ready().await;
    let trace = "4bf92f3577b34da6a3ce929d0e0e4736";
    let headers = [
        ("x-request-id", "r-1"),
        ("x-request-name", "checkout"),
        ("traceparent", &format!("00-{trace}-00f067aa0ba902b7-01")),
    ];
    Client::once(service.addr, request("GET", "/fail", &headers)).await;
    let error = service.terminate().await.events().into_iter().find(|event| event["level"] == "error").unwrap();
    let fields = ["rid", "reqId", "reqName", "traceId", "@service", "@env"].map(|key| error[key].clone());
    assert_eq!(json!(fields), json!(["r-1", null, "checkout", trace, "service", "space"]));
}

#[tokio::test]
async fn development_lines_are_short() {
    let service = service().env("APP_ENV", "development").ready().await;
    Client::once(service.addr, request("GET", "/hello?a=1", &[("x-request-id", "r-1")])).await;
    let stdout = service.terminate().await.stdout;
    assert!(
        stdout.contains(" INFO  [r-1] GET /hello 200 ") && stdout.lines().all(|line| line.len() <= 120),
        "{stdout}"
    );
}

/// A service whose stdout is a pipe that is read up to its URL, and no further.
fn unheard() -> (Process, impl Read + Send) {
    let mut launch = service().env("APP_LOG__BASE__PADDING", "x".repeat(10_000));
    launch.command.stdout(Stdio::piped());
    let mut service = launch.spawn();
    let mut stdout = BufReader::new(service.child.stdout.take().unwrap());
    let url = (&mut stdout).lines().find_map(|line| {
        serde_json::from_str::<serde_json::Value>(&line.unwrap()).unwrap()["url"].as_str().map(String::from)
    });
    service.addr = url.unwrap().trim_start_matches("http://").parse().unwrap();
    (service, stdout)
}

const HELLO: &str = "GET /hello HTTP/1.1\r\n\r\n";

#[tokio::test]
async fn with_nobody_reading_stdout_requests_probes_and_shutdown_go_on_in_bounded_memory() {
    let (service, _unread) = unheard();
    hammer(service.addr, HELLO, 4000);
    let with_a_full_backlog = service.resident_kb();
    // Another 100 MB of lines.
    hammer(service.addr, HELLO, 10_000);
    assert!(service.resident_kb() < with_a_full_backlog + 4096);

    assert_eq!(service.get("/ready").await.status(), 200);
    assert!(service.get("/metrics").await.body().contains("\nlog_lines_dropped_total 12"));
    let ended = service.terminate().await;
    assert!(ended.code == Some(0) && ended.stderr.contains("lines were dropped"), "{ended:?}");
}

#[tokio::test]
async fn when_stdout_recovers_the_loss_is_reported() {
    let (service, stdout) = unheard();
    hammer(service.addr, HELLO, 4000);
    let mut lines = BufReader::new(stdout).lines().map(Result::unwrap);
    assert!(lines.by_ref().any(|line| line.contains("log lines were dropped")));
    service.signal(Signal::TERM);
    assert!(lines.any(|line| line.contains("goodbye")));
}
