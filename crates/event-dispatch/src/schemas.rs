use std::{collections::HashMap, fmt, path::Path, sync::Arc};

use jsonschema::{ValidationOptions, Validator};
use layer_core::{SettingError, panic};
use serde_json::{Value, value::RawValue};

use crate::{Error, Event, Violation, names, schema_files};

type Check = Arc<dyn Fn(&Event) -> Result<(), Violation> + Send + Sync>;

/// The events that there are, and what each must look like. Clones share them.
///
/// `format` is enforced. A `$ref` is never fetched: it reaches its own schema, and the other files of its folder.
#[derive(Clone, Default)]
pub struct Schemas(pub(crate) Arc<Catalog>);

#[derive(Clone, Default)]
pub(crate) struct Catalog {
    /// By name and operation, in lower case.
    pub(crate) events: HashMap<String, HashMap<String, Validator>>,
    pub(crate) scope: Option<Validator>,
    pub(crate) metadata: Option<Validator>,
    checks: Vec<Check>,
}

/// The error says where in the schema it is broken.
pub(crate) fn compile(options: ValidationOptions<'_>, schema: &Value) -> Result<Validator, String> {
    options.should_validate_formats(true).build(schema).map_err(|error| match error.instance_path().as_str() {
        "" => error.to_string(),
        place => format!("at {place}: {error}"),
    })
}

impl Schemas {
    /// Reads each `<name>/<operation>.json` in `folder`, and its `scope.json` and `metadata.json` if it has them.
    ///
    /// Any other file beside those two is for `$ref`s, such as `../common.json#/$defs/id`. An error names its file.
    pub fn from_dir(folder: impl AsRef<Path>) -> Result<Self, SettingError> {
        let catalog = schema_files::read(folder.as_ref()).map_err(|problem| SettingError::new("schemas", problem))?;
        Ok(Self(Arc::new(catalog)))
    }

    /// Adds an event, with the schema of its `data`. `true` allows anything.
    pub fn event(self, name: &str, operation: &str, schema: Value) -> Result<Self, SettingError> {
        let (name, operation) = (names::checked("name", name)?, names::checked("operation", operation)?);
        self.with(&format!("{name}/{operation}"), &schema, |catalog, validator| {
            catalog.events.entry(names::topic(&name)).or_default().insert(names::topic(&operation), validator);
        })
    }

    /// Sets the schema of `scope`, for the events that have one.
    pub fn scope(self, schema: Value) -> Result<Self, SettingError> {
        self.with("scope", &schema, |catalog, validator| catalog.scope = Some(validator))
    }

    /// Sets the schema of `metadata`, for the events that have any.
    pub fn metadata(self, schema: Value) -> Result<Self, SettingError> {
        self.with("metadata", &schema, |catalog, validator| catalog.metadata = Some(validator))
    }

    /// Adds a rule of your own, for events that have passed their schemas.
    #[must_use]
    pub fn check_with(mut self, check: impl Fn(&Event) -> Result<(), Violation> + Send + Sync + 'static) -> Self {
        Arc::make_mut(&mut self.0).checks.push(Arc::new(check));
        self
    }

    fn with(
        mut self,
        what: &str,
        schema: &Value,
        add: impl FnOnce(&mut Catalog, Validator),
    ) -> Result<Self, SettingError> {
        let validator = compile(jsonschema::options().offline(), schema)
            .map_err(|problem| SettingError::new("schemas", format!("the schema of {what}: {problem}")))?;
        add(Arc::make_mut(&mut self.0), validator);
        Ok(self)
    }

    /// Checks `event` as a dispatcher does.
    pub fn validate(&self, event: &Event) -> Result<(), Error> {
        event.check().and_then(|()| self.validate_content(event))
    }

    /// For an event that has passed the rules which need no schema.
    pub(crate) fn validate_content(&self, event: &Event) -> Result<(), Error> {
        const MAX_VIOLATIONS: usize = 100;
        let unknown = |pointer, what: &str| Violation::new(pointer, "known", format!("there is no schema for {what}"));
        let operations = self.0.events.get(&names::topic(&event.name)).ok_or_else(|| unknown("/name", &event.name))?;
        let data = operations.get(&names::topic(&event.operation));
        let data = data.ok_or_else(|| unknown("/operation", &format!("{}/{}", event.name, event.operation)))?;

        let parts = [
            ("/data", Some((data, &event.data))),
            ("/scope", self.0.scope.as_ref().zip(event.scope.as_ref())),
            ("/metadata", self.0.metadata.as_ref().zip(event.metadata.as_ref())),
        ];
        let mut found = Vec::new();
        for (part, (validator, json)) in parts.into_iter().filter_map(|(part, checked)| Some((part, checked?))) {
            found.extend(violations(part, validator, json, MAX_VIOLATIONS - found.len()));
        }
        if found.is_empty() {
            let panicked = |panic| Err(Violation::new("", "check", panic));
            found.extend(
                self.0.checks.iter().filter_map(|check| panic::catch(|| check(event)).unwrap_or_else(panicked).err()),
            );
        }
        if found.is_empty() { Ok(()) } else { Err(Error::Invalid(found)) }
    }
}

fn violations(part: &str, validator: &Validator, json: &RawValue, most: usize) -> Vec<Violation> {
    match serde_json::from_str::<Value>(json.get()) {
        Ok(value) if validator.is_valid(&value) => Vec::new(),
        Ok(value) => (validator.iter_errors(&value).take(most))
            .map(|error| {
                Violation::new(format!("{part}{}", error.instance_path()), error.kind().keyword(), error.masked())
            })
            .collect(),
        // It is nested too deeply, or has a number out of range.
        Err(error) => [Violation::new(part, "json", error)].into_iter().take(most).collect(),
    }
}

impl fmt::Debug for Schemas {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.events.keys()).finish()
    }
}
