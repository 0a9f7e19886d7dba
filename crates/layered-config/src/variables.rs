//! Turns environment variables into trees.

use std::{collections::BTreeMap, ffi::OsString, net::SocketAddr};

use crate::{
    ConfigError, Source,
    node::{MAX_DEPTH, Node, Value},
};

/// The variables that need no prefix. A later one wins.
const PLAIN: [(&str, &str); 11] = [
    ("PORT", "port"),
    ("STARTUP_DELAY", "startupDelay"),
    ("SHUTDOWN_DELAY", "shutdownDelay"),
    ("RUST_LOG", "log.level"),
    ("LOG_LEVEL", "log.level"),
    ("LOG_OUTPUT_MODE", "log.outputMode"),
    ("LOG_FILTER", "log.filter"),
    ("LOG_ENV", "log.env"),
    ("LOG_SERVICE", "log.service"),
    ("LOG_SYSTEM", "log.system"),
    ("LOG_VERSION", "log.version"),
];

pub(crate) const MODE: &str = "ENV";
pub(crate) const FOLDER: &str = "CONFIG_DIR";

#[derive(Clone)]
pub(crate) struct Variables {
    pub(crate) prefix: String,
    pub(crate) values: BTreeMap<String, OsString>,
}

impl Variables {
    /// One of our own, which is not a key. Empty counts as unset.
    pub(crate) fn own(&self, name: &str) -> Option<(&OsString, Source)> {
        let name = format!("{}{name}", self.prefix);
        self.values.get(&name).filter(|value| !value.is_empty()).map(|value| (value, Source::Variable(name.into())))
    }

    /// A tree per variable, earliest first.
    pub(crate) fn trees(&self, warnings: &mut Vec<ConfigError>) -> Result<Vec<Node>, ConfigError> {
        let mut trees = Vec::new();
        for (name, key) in PLAIN {
            if let Some(value) = self.values.get(name).filter(|value| !value.is_empty()) {
                trees.push(leaf(name, value)?.at(key.split('.'), false));
            }
        }

        let prefixed = || self.values.iter().filter(|(name, _)| name.starts_with(&self.prefix));
        let services: Vec<_> = prefixed().filter_map(|(name, value)| linked_service(name, value)).collect();
        let mut skipped = Vec::new();
        for (name, value) in prefixed() {
            let key = name[self.prefix.len()..].to_lowercase();
            if services.iter().any(|service| is_link_of(service, name)) {
                skipped.push(name.as_str());
            } else if key.split("__").count() > MAX_DEPTH {
                let problem = format!("it is nested over the limit of {MAX_DEPTH} levels");
                return Err(ConfigError::in_source(&Source::Variable(name.as_str().into()), problem));
            } else if ![MODE, FOLDER].contains(&&name[self.prefix.len()..]) {
                trees.push(leaf(name, value)?.at(key.split("__").collect::<Vec<_>>().into_iter(), true));
            }
        }
        if !skipped.is_empty() {
            let problem = format!("skipped {}, which Kubernetes sets for a Service of that name", skipped.join(", "));
            warnings.push(ConfigError::new("", None, problem));
        }
        Ok(trees)
    }

    pub(crate) fn is_plain(name: &str) -> bool {
        PLAIN.iter().any(|(plain, _)| *plain == name)
    }
}

fn leaf(name: &str, value: &OsString) -> Result<Node, ConfigError> {
    let source = Source::Variable(name.into());
    let text = value.to_str().ok_or_else(|| ConfigError::in_source(&source, "it is not valid UTF-8"))?;
    Ok(Node::new(Value::Text(text.into()), &source))
}

/// `APP_DB` for `APP_DB_PORT=tcp://10.0.0.7:5432`.
fn linked_service<'a>(name: &'a str, value: &OsString) -> Option<&'a str> {
    let (protocol, address) = value.to_str()?.split_once("://")?;
    name.strip_suffix("_PORT")
        .filter(|_| matches!(protocol, "tcp" | "udp" | "sctp") && address.parse::<SocketAddr>().is_ok())
}

fn is_link_of(service: &str, name: &str) -> bool {
    name.strip_prefix(service).is_some_and(|rest| {
        let is_of_a_port =
            rest.strip_prefix("_PORT_").is_some_and(|port| port.starts_with(|first: char| first.is_ascii_digit()));
        is_of_a_port
            || matches!(rest, "_PORT" | "_SERVICE_HOST" | "_SERVICE_PORT")
            || rest.starts_with("_SERVICE_PORT_")
    })
}
