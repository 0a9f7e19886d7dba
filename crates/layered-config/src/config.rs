use std::{
    any::TypeId,
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use layer_core::SettingError;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use crate::{ConfigError, Mode, Source, Sources, de, disk::Disk, node::Node, redact};

/// The merged config at one moment. Clones are cheap, and share it.
#[derive(Clone)]
pub struct Config(pub(crate) Arc<Loaded>);

pub(crate) struct Loaded {
    pub(crate) sources: Arc<Sources>,
    mode: Mode,
    pub(crate) root: Node,
    pub(crate) disk: Disk,
    pub(crate) load_warnings: Vec<ConfigError>,
    /// True until watching starts, so that reads by handlers take no lock and grow nothing.
    pub(crate) is_starting: AtomicBool,
    pub(crate) reads: Mutex<Reads>,
}

/// Tests that a config still gives a key its type.
pub(crate) type Recheck = fn(&Config, &str) -> Result<(), ConfigError>;

/// What the app asked for at start-up.
#[derive(Default)]
pub(crate) struct Reads {
    pub(crate) sections: BTreeMap<(String, TypeId), Recheck>,
    /// Those keys, and the fields of the structs that read them.
    pub(crate) known_keys: BTreeSet<String>,
}

/// One value, ready to be printed.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Entry {
    /// Its key, as `a.b.c`.
    pub key: String,
    /// The value, with secrets masked.
    pub value: serde_json::Value,
    /// Where it came from.
    pub source: Source,
}

impl Config {
    pub(crate) fn new(
        sources: Arc<Sources>,
        mode: Mode,
        root: Node,
        disk: Disk,
        load_warnings: Vec<ConfigError>,
    ) -> Self {
        Self(Arc::new(Loaded {
            sources,
            mode,
            root,
            disk,
            load_warnings,
            is_starting: true.into(),
            reads: Mutex::default(),
        }))
    }

    /// The mode that it was loaded in.
    pub fn mode(&self) -> &Mode {
        &self.0.mode
    }

    /// Reads a value, or a whole section, at `a.b.c` or `a:b:c`.
    ///
    /// An absent key gives `None`, an empty list or map, or a struct of its defaults. The empty key is the
    /// top level, of which a struct takes its own fields and leaves the rest.
    pub fn get<T: DeserializeOwned + 'static>(&self, key: &str) -> Result<T, ConfigError> {
        const MAX_RECORDED: usize = 100_000;
        let key = key.replace(':', ".");
        let (value, known_keys) = de::read(self.node(&key), &key, &self.0.sources);
        if self.0.is_starting.load(Relaxed) {
            let mut reads = self.0.reads.lock();
            if value.is_ok() && reads.sections.len() + reads.known_keys.len() < MAX_RECORDED {
                reads.known_keys.extend(known_keys.into_iter().chain([key.clone()]));
                reads.sections.insert((key, TypeId::of::<T>()), |config, key| config.get::<T>(key).map(drop));
            }
        }
        value
    }

    /// Where the value at `key` came from. None if it is not set.
    pub fn source(&self, key: &str) -> Option<&Source> {
        self.node(key).map(|node| &node.source)
    }

    /// Every value with its source, in key order. Secrets are masked: read sections first, so that `Secret` fields are known.
    pub fn entries(&self) -> Vec<Entry> {
        let mut entries = Vec::new();
        self.0.root.leaves("", &mut |key, node| {
            entries.push(Entry { key: key.into(), value: redact::shown(key, node), source: node.source.clone() });
        });
        entries
    }

    /// The [`entries`](Self::entries) as text for people, a line each: `port = 8080  # the defaults`.
    pub fn listing(&self) -> String {
        const ALIGNED_UP_TO: usize = 64;
        let lines: Vec<_> = self
            .entries()
            .into_iter()
            .map(|entry| (format!("{} = {}", entry.key.escape_debug(), entry.value), entry.source))
            .collect();
        let width = lines
            .iter()
            .map(|(text, _)| text.chars().count())
            .filter(|width| *width <= ALIGNED_UP_TO)
            .max()
            .unwrap_or(0);
        lines.iter().map(|(text, source)| format!("{text:width$}  # {source}\n")).collect()
    }

    /// Adds the source to a complaint about a value that had the right type. Its setting is the full key.
    pub fn explain(&self, error: &SettingError) -> ConfigError {
        let key = error.setting();
        match self.node(key) {
            Some(node) => ConfigError::new(key, Some(&node.source), redact::scrub(error.problem(), key, node)),
            None => ConfigError::new(key, None, error.problem()),
        }
    }

    /// Whether both hold the same values, wherever those came from.
    pub fn same_as(&self, other: &Self) -> bool {
        self.0.root.same_as(&other.0.root)
    }

    pub(crate) fn node(&self, key: &str) -> Option<&Node> {
        self.0.root.find(key).map(|(node, _)| node)
    }
}

/// Shows no values: which of them are secret is not known until they are read.
impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config").field("mode", self.mode()).finish_non_exhaustive()
    }
}
