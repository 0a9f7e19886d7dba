//! What services and events may be called, and what the broker's queues are.

use std::{fmt, sync::Arc};

use layer_core::SettingError;

pub(crate) const RULE: &str = "use 1 to 64 letters, digits, `_`, `-` and `.`";

pub(crate) fn is_name(text: &str) -> bool {
    (1..=64).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
}

pub(crate) fn checked(setting: &'static str, name: impl Into<String>) -> Result<String, SettingError> {
    let name = name.into();
    if is_name(&name) { Ok(name) } else { Err(SettingError::new(setting, format!("{name:?} is not a name; {RULE}"))) }
}

/// An event's name as it is routed: in lower case.
pub(crate) fn topic(name: &str) -> String {
    name.to_ascii_lowercase()
}

/// The service of the instance `service@id`.
pub(crate) fn service_of(instance: &str) -> &str {
    instance.split('@').next().unwrap_or_default()
}

/// `intake`, `inbox:<service>`, `inbox:<instance>` or `parked:<topic>`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Queue(pub(crate) Arc<str>);

impl Queue {
    pub(crate) fn intake() -> Self {
        Self("intake".into())
    }

    pub(crate) fn inbox(owner: &str) -> Self {
        Self(format!("inbox:{owner}").into())
    }

    pub(crate) fn parked(topic: &str) -> Self {
        Self(format!("parked:{topic}").into())
    }

    pub(crate) fn is_intake(&self) -> bool {
        &*self.0 == "intake"
    }

    /// The service or the instance, of an inbox.
    pub(crate) fn owner(&self) -> Option<&str> {
        self.0.strip_prefix("inbox:")
    }

    pub(crate) fn service(&self) -> Option<&str> {
        self.owner().map(service_of)
    }

    pub(crate) fn parked_topic(&self) -> Option<&str> {
        self.0.strip_prefix("parked:")
    }
}

/// For people.
impl fmt::Display for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.owner(), self.parked_topic()) {
            (Some(owner), _) => write!(f, "the backlog of {owner:?}, in its inbox and in the intake,"),
            (_, Some(topic)) => write!(f, "the backlog of {topic:?}, which has no subscriber,"),
            _ => f.write_str("the intake, which waits for a dispatcher,"),
        }
    }
}
