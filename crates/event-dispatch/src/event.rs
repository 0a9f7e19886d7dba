use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde::{Deserialize, Serialize, de::DeserializeOwned, de::IgnoredAny};
use serde_json::value::{RawValue, to_raw_value};

use crate::{Error, Violation, names};

/// Something that has happened. Its JSON is stored data: a field may be added, but none renamed or removed.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Event {
    /// A publisher's events with the same id are one event, whatever their names. It has 1 to 128 visible ASCII characters.
    pub id: String,
    /// What it is about, such as `order`. Services subscribe to that, in any case.
    pub name: String,
    /// What has happened to it, such as `create`.
    pub operation: String,
    /// The payload, byte for byte as it was published.
    pub data: Box<RawValue>,
    /// Whom it concerns, such as a tenant.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scope: Option<Box<RawValue>>,
    /// Anything else.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metadata: Option<Box<RawValue>>,
    /// The request that caused it. The handler's logs have it as `reqId`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request_id: Option<String>,
    /// The publisher's name. Publishing sets it.
    pub from: String,
    /// In a handler, which attempt this is, from 1.
    #[serde(skip)]
    pub attempt: u32,
}

/// An event as people write it, where an unknown field is a slip.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "an object with a name, an operation and data")]
struct Written {
    id: Option<String>,
    name: String,
    operation: String,
    data: Box<RawValue>,
    scope: Option<Box<RawValue>>,
    metadata: Option<Box<RawValue>>,
    request_id: Option<String>,
    /// So that an event that was received can be published again.
    #[serde(rename = "from")]
    _from: Option<IgnoredAny>,
}

impl Written {
    fn read(json: &[u8]) -> Result<Self, Violation> {
        // serde would take the fields by position.
        if json.trim_ascii_start().starts_with(b"[") {
            return Err(Violation::new("", "shape", "expected one object, found a list"));
        }
        serde_json::from_slice(json).map_err(|error| {
            if !error.is_data() {
                return Violation::new("", "json", error);
            }
            // Following the path costs time, so only a second reading does that.
            let traced = serde_path_to_error::deserialize::<_, Self>(&mut serde_json::Deserializer::from_slice(json));
            let pointer = traced.err().map(|traced| traced.path().iter().map(|field| format!("/{field}")).collect());
            Violation::new(pointer.unwrap_or_else(String::new), "shape", error)
        })
    }
}

fn new_id() -> String {
    uuid::Uuid::new_v4().hyphenated().encode_lower(&mut [0; 36]).to_owned()
}

fn raw(pointer: &str, value: impl Serialize) -> Result<Box<RawValue>, Error> {
    to_raw_value(&value).map_err(|error| Violation::new(pointer, "json", error).into())
}

impl Event {
    /// The most that `data`, `scope` and `metadata` may have together.
    pub const MAX_PAYLOAD_BYTES: usize = 1024 * 1024;

    /// The most JSON text that is worth reading for one event.
    pub const MAX_JSON_BYTES: usize = Self::MAX_PAYLOAD_BYTES + 8 * 1024;

    /// An event with a new id.
    pub fn new(name: impl Into<String>, operation: impl Into<String>, data: impl Serialize) -> Result<Self, Error> {
        Ok(Self::bare(new_id(), name.into(), operation.into(), raw("/data", data)?))
    }

    fn bare(id: String, name: String, operation: String, data: Box<RawValue>) -> Self {
        Self {
            id,
            name,
            operation,
            data,
            scope: None,
            metadata: None,
            request_id: None,
            from: String::new(),
            attempt: 0,
        }
    }

    /// Reads an object of `name`, `operation` and `data`, and optionally `id`, `scope`, `metadata` and `requestId`.
    pub fn from_json(json: &[u8]) -> Result<Self, Error> {
        let Written { id, name, operation, data, scope, metadata, request_id, .. } = Written::read(json)?;
        Ok(Self { scope, metadata, request_id, ..Self::bare(id.unwrap_or_else(new_id), name, operation, data) })
    }

    /// Sets the id. With one that follows from your own data, publishing again after a crash stores nothing twice.
    #[must_use]
    pub fn id(self, id: impl Into<String>) -> Self {
        Self { id: id.into(), ..self }
    }

    /// Sets the scope.
    pub fn scope(self, scope: impl Serialize) -> Result<Self, Error> {
        Ok(Self { scope: Some(raw("/scope", scope)?), ..self })
    }

    /// Sets the metadata.
    pub fn metadata(self, metadata: impl Serialize) -> Result<Self, Error> {
        Ok(Self { metadata: Some(raw("/metadata", metadata)?), ..self })
    }

    /// Sets the id of the request that caused it.
    #[must_use]
    pub fn request_id(self, id: impl ToString) -> Self {
        Self { request_id: Some(id.to_string()), ..self }
    }

    /// Whether it has this name and operation, in any case.
    pub fn is(&self, name: &str, operation: &str) -> bool {
        self.name.eq_ignore_ascii_case(name) && self.operation.eq_ignore_ascii_case(operation)
    }

    /// Reads `data` into your type.
    pub fn data_as<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_str(self.data.get())
    }

    /// `<from>/<id>`, by which a bus [tracks](crate::Bus::transaction) it.
    pub fn transaction(&self) -> String {
        const ESCAPED: &AsciiSet = &CONTROLS.add(b'/').add(b'%');
        utf8_percent_encode(&self.from, ESCAPED).chain(["/", &self.id]).collect()
    }

    /// The rules that need no schema.
    pub(crate) fn check(&self) -> Result<(), Error> {
        let payloads = [Some(&self.data), self.scope.as_ref(), self.metadata.as_ref()];
        if payloads.into_iter().flatten().map(|payload| payload.get().len()).sum::<usize>() > Self::MAX_PAYLOAD_BYTES {
            return Err(Error::TooLarge);
        }
        const ID_RULE: &str = "use 1 to 128 visible ASCII characters";
        let is_id = |id: &str| (1..=128).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_graphic());
        let rules = [
            ("/id", is_id(&self.id), ID_RULE),
            ("/name", names::is_name(&self.name), names::RULE),
            ("/operation", names::is_name(&self.operation), names::RULE),
            ("/requestId", self.request_id.as_deref().is_none_or(is_id), ID_RULE),
        ];
        let broken = rules.into_iter().filter(|(_, holds, _)| !holds);
        let violations: Vec<_> = broken.map(|(pointer, _, rule)| Violation::new(pointer, "pattern", rule)).collect();
        if violations.is_empty() { Ok(()) } else { Err(Error::Invalid(violations)) }
    }
}
