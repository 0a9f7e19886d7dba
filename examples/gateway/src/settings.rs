//! The defaults that depend on what is configured.

use std::{io, net::TcpListener, path::Path};

use kit::{
    Exit, Sources,
    layered_config::{Config, SettingError, Source},
};
use serde_json::{Value, json};

const BUNDLED: &str = include_str!("../config/default.json");

/// Adds the program's own defaults, after a first look at the config. If that wants the mock, `mock_port` is bound for it.
pub(crate) fn complete(sources: Sources, mock_port: &mut Option<io::Result<TcpListener>>) -> Sources {
    let mut sources = sources.defaults(json!({ "mock": { "enable": false, "url": "" } }));
    // The real load reports the error.
    let Ok(given) = sources.clone().load() else { return sources };
    let is_given = |key: &str| given.source(key).is_some_and(|source| *source != Source::Default);

    for section in ["robots", "helmet"].into_iter().filter(|section| !is_given(&format!("http.{section}"))) {
        sources = sources.defaults(json!({ "http": { section: { "disable": true } } }));
    }
    // Never beneath real routes, which the demonstration's key would then open.
    let has_folder = given.get::<String>("config").is_ok_and(|folder| Path::new(&folder).is_dir());
    let is_demonstration = !has_folder && !is_given("gateway.routes");
    if is_demonstration || given.get("mock.enable").unwrap_or(false) {
        let listener = mock_port.insert(TcpListener::bind("127.0.0.1:0"));
        let addr = listener.as_ref().ok().and_then(|listener| listener.local_addr().ok());
        let url = addr.map(|addr| format!("http://{addr}")).unwrap_or_default();
        if is_demonstration {
            let bundled = serde_json::from_str::<Value>(&BUNDLED.replace("config:mock.url", &url));
            sources = sources.defaults(bundled.expect("the bundled config is JSON"));
        }
        sources = sources.defaults(json!({ "mock": { "url": url } }));
    }
    sources
}

/// A section at the wrong level would only get a warning, and leave the routes open.
pub(crate) fn refuse_misplaced_sections(config: &Config) -> Result<(), Exit> {
    let homes = [("auth", "http"), ("rateLimit", "http"), ("identityLimit", "http"), ("routes", "gateway")];
    match homes.into_iter().find(|(key, _)| config.is_unread(key)) {
        Some((key, home)) => {
            Err(Exit::bad_config(config.explain(&SettingError::new(key, format!("it belongs within `{home}`")))))
        }
        None => Ok(()),
    }
}
