//! The gateway beside one nginx worker that does the same work.

use std::{
    fs,
    path::Path,
    process::{Command, Stdio},
};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    Result,
    harness::{Load, Server, free_port, in_turn, on_core, sibling},
    table::{head, ratio, row, time},
};

const NGINX: &str = "
daemon off; master_process off; pid nginx.pid; events { worker_connections 4096; }
http {
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  sendfile on; keepalive_requests 1000000000; client_max_body_size 16m; open_file_cache max=10000;
  SITE
}";

const UPSTREAM: &str = r#"
access_log off; default_type application/json;
server {
  listen 127.0.0.1:PORT;
  add_header cache-control $arg_cache;
  location / { return 200 '{"hello":"world"}'; }
  location /big { root .; }
}"#;

const PROXY: &str = r#"
log_format json escape=json '{"time":"$time_iso8601","reqId":"$request_id","clientIp":"$remote_addr","method":"$request_method",'
  '"path":"$uri","status":$status,"bytes":$body_bytes_sent,"durationMs":$request_time,"upstream":"$upstream_addr"}';
access_log LOG json buffer=64k flush=1s;
limit_req_zone $binary_remote_addr zone=clients:10m rate=1000000r/s;
proxy_cache_path cache keys_zone=cache:10m;
upstream app { server 127.0.0.1:UPSTREAM; keepalive 64; keepalive_requests 1000000000; }
server {
  listen 127.0.0.1:PORT;
  limit_req zone=clients burst=1000000 nodelay;
  proxy_http_version 1.1; proxy_request_buffering off; client_body_buffer_size 256k;
  proxy_buffering off; proxy_buffer_size 120k; proxy_buffers 4 120k; proxy_max_temp_file_size 0;
  proxy_set_header connection ""; proxy_set_header x-request-id $request_id; proxy_set_header x-forwarded-for $remote_addr;
  proxy_set_header x-forwarded-host $host; proxy_set_header x-forwarded-proto $scheme;
  add_header x-request-id $request_id; add_header x-response-time $request_time;
  ROUTES
}"#;

fn nginx(site: &str, core: usize, folder: &Path) -> Result<Server> {
    let port = free_port()?;
    fs::write(folder.join("nginx.conf"), NGINX.replace("SITE", &site.replace("PORT", &port.to_string())))?;
    let mut command = on_core(core, "nginx");
    command.args(["-p", ".", "-c", "nginx.conf", "-e", "stderr"]).current_dir(folder);
    Server::run("nginx", command, port)
}

fn peer(upstream: u16, routes: usize, caches: bool, log: &Path, folder: &Path) -> Result<Server> {
    let cache = if caches {
        "proxy_buffering on; proxy_cache cache; add_header cache-status $upstream_cache_status; add_header x-request-id $request_id;"
    } else {
        ""
    };
    let routes: String =
        (0..routes).map(|route| format!("location /svc{route}/ {{ proxy_pass http://app/; {cache} }}\n")).collect();
    let site = PROXY
        .replace("UPSTREAM", &upstream.to_string())
        .replace("LOG", &log.to_string_lossy())
        .replace("ROUTES", &routes);
    nginx(&site, 0, folder)
}

fn ours(upstream: u16, routes: usize, caches: bool, log: &Path, folder: &Path) -> Result<Server> {
    let upstreams = [format!("http://127.0.0.1:{upstream}")];
    let route = |route| json!({ "prefix": format!("/svc{route}"), "upstreams": upstreams, "stripPrefix": true, "cache": caches });
    let config = json!({
        "http": { "rateLimit": { "limit": 1_000_000, "window": "1s" } },
        "gateway": { "routes": (0..routes).map(route).collect::<Value>() },
    });
    fs::write(folder.join("default.json"), config.to_string())?;
    let (port, mut command): (_, Command) = (free_port()?, on_core(0, sibling("gateway")?));
    command.env("APP_CONFIG_DIR", folder).env("APP_HOST", "127.0.0.1").env("PORT", port.to_string());
    command.stdout(Stdio::from(fs::File::create(log)?));
    Server::run("gateway", command, port)
}

/// Each must pass the body on with an id, answer from its cache if it has one, and log that id as JSON.
fn check(server: &Server, caches: bool, log: &Path) -> Result {
    let path = "/svc1/hello?cache=max-age=3600";
    let response = server.get(path).and_then(|_| server.get(path))?.to_lowercase();
    let id = response.lines().find_map(|line| line.strip_prefix("x-request-id: ")).ok_or("no request id")?;
    // These push that line out of any buffer.
    (0..2000).try_for_each(|_| server.get(path).map(drop))?;
    let line: Value =
        serde_json::from_str(fs::read_to_string(log)?.lines().find(|line| line.contains(id)).ok_or("no log line")?)?;
    let is_hit = response.lines().any(|line| line.starts_with("cache-status") && line.ends_with("hit"));
    let is_alike = response.ends_with(r#"{"hello":"world"}"#)
        && is_hit == caches
        && line["status"] == 200
        && line["clientIp"] == "127.0.0.1";
    if is_alike { Ok(()) } else { Err(format!("not the same work: {response}\n{line}").into()) }
}

pub(crate) fn run() -> Result {
    let files = TempDir::new()?;
    fs::write(files.path().join("big"), vec![b'x'; 1 << 20])?;
    let upstream = nginx(UPSTREAM, 1, files.path())?;
    head("The gateway, CPU per request", &["Request", "Routes", "gateway", "nginx", "gateway to nginx"]);
    for (name, path, routes, body_bytes) in [
        ("Small", "/svc#/hello", 10, 0),
        ("Small", "/svc#/hello", 1000, 0),
        ("A POST of 1 KiB", "/svc#/hello", 10, 1024),
        ("1 MiB down", "/svc#/big", 10, 0),
        ("A small hit", "/svc#/hello?cache=max-age=3600", 10, 0),
        ("A small hit", "/svc#/hello?cache=max-age=3600", 1000, 0),
        ("A hit of 1 MiB", "/svc#/big?cache=max-age=3600", 10, 0),
    ] {
        let (caches, mut servers) = (path.contains("cache"), Vec::new());
        for start in [ours, peer] {
            let folder = TempDir::new()?;
            let log = folder.path().join("access.log");
            check(&start(upstream.port, routes, caches, &log, folder.path())?, caches, &log)?;
            servers.push((start(upstream.port, routes, caches, "/dev/null".as_ref(), folder.path())?, folder));
        }
        let load =
            Load { path, spread: routes, body_bytes, method: (body_bytes > 0).then_some("POST"), ..Load::default() };
        let times = in_turn(&servers, |(server, _)| server.cpu_per_request(load))?;
        row(&[&name, &routes, &time(times[0]), &time(times[1]), &ratio(times[0], times[1])]);
    }
    Ok(())
}
