use std::{collections::VecDeque, fs, os::unix::process::CommandExt};

use futures_util::{SinkExt, StreamExt};
use rustix::process::{Pid, Signal, geteuid, kill_process_group};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_tungstenite::WebSocketStream;

use super::{Launch, Process, soon, until};

/// One tab of headless Chromium, driven over the DevTools protocol. It can reach loopback only.
#[derive(Debug)]
pub struct Browser {
    socket: WebSocketStream<TcpStream>,
    session: Value,
    calls: u64,
    events: VecDeque<Value>,
    process: Process,
}

impl Browser {
    /// Starts `chromium` from the path.
    pub async fn start() -> Self {
        let mut launch =
            Launch::new("chromium").env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", ".").args(&[
                "--headless",
                "--remote-debugging-port=0",
                "--user-data-dir=.profile",
                "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.*",
                "--disable-background-networking",
                "--disable-component-update",
                "--disable-gpu",
                "--disable-quic",
                "--disable-sync",
                "--no-first-run",
            ]);
        // Chromium refuses to start as root with its sandbox on.
        launch.command.args(geteuid().is_root().then_some("--no-sandbox")).process_group(0);
        let process = launch.spawn();

        let announced = || fs::read_to_string(process.path(".profile/DevToolsActivePort")).unwrap_or_default();
        until(async || announced().lines().count() == 2).await;
        let (port, path) =
            announced().split_once('\n').map(|(port, path)| (port.to_owned(), path.trim().to_owned())).unwrap();
        let socket = TcpStream::connect(format!("127.0.0.1:{port}")).await.unwrap();
        let (socket, _) =
            tokio_tungstenite::client_async(format!("ws://127.0.0.1:{port}{path}"), socket).await.unwrap();

        let mut browser = Self { socket, session: Value::Null, calls: 0, events: VecDeque::new(), process };
        let tab = browser.call("Target.createTarget", json!({ "url": "about:blank" })).await;
        let attach = json!({ "targetId": tab["targetId"], "flatten": true });
        browser.session = browser.call("Target.attachToTarget", attach).await["sessionId"].take();
        for domain in ["Page", "Network", "Log", "Runtime"] {
            browser.call(&format!("{domain}.enable"), json!({})).await;
        }
        browser
    }

    async fn receive(&mut self) -> Value {
        serde_json::from_slice(&soon(self.socket.next()).await.unwrap().unwrap().into_data()).unwrap()
    }

    /// Calls a method of the protocol, and returns its result.
    pub async fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut call = json!({ "id": self.calls, "method": method, "params": params });
        if !self.session.is_null() {
            call["sessionId"] = self.session.clone();
        }
        self.socket.send(call.to_string().into()).await.unwrap();
        loop {
            let mut message = self.receive().await;
            if message["id"] == self.calls {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            }
            self.events.push_back(message);
        }
    }

    /// Opens `url`, and waits until it has loaded. Earlier events are forgotten.
    pub async fn open(&mut self, url: &str) {
        self.events.clear();
        let loader = self.call("Page.navigate", json!({ "url": url })).await;
        assert!(loader["errorText"].is_null(), "{loader}");
        self.until("document.readyState === 'complete' && location.href !== 'about:blank'").await;
    }

    /// The value of a JavaScript expression, once any promise has settled.
    pub async fn eval(&mut self, expression: &str) -> Value {
        let mut outcome = self
            .call("Runtime.evaluate", json!({ "expression": expression, "awaitPromise": true, "returnByValue": true }))
            .await;
        assert!(outcome["exceptionDetails"].is_null(), "{expression}: {outcome}");
        outcome["result"]["value"].take()
    }

    /// Waits until a JavaScript expression is truthy.
    pub async fn until(&mut self, expression: &str) {
        let condition = format!("Boolean({expression})");
        until(async || self.eval(&condition).await == true).await;
    }

    /// The parameters of the events named `method` since the page was opened.
    pub fn events(&self, method: &str) -> Vec<&Value> {
        self.events.iter().filter(|event| event["method"] == method).map(|event| &event["params"]).collect()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.process.child), Signal::KILL);
    }
}
