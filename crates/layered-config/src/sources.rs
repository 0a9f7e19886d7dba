use std::{
    ffi::OsString,
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::Serialize;

use crate::{
    Config, ConfigError, Mode, Source,
    disk::Disk,
    folder,
    keys::{self, SEPARATORS},
    node::{MAX_DEPTH, Node, Value},
    parse::read_config,
    references,
    variables::{self, Variables},
};

/// Where config comes from. With no further calls: the config folder and the process's variables.
#[derive(Clone)]
#[must_use]
pub struct Sources {
    variables: Variables,
    mode: Option<Mode>,
    dir: Option<PathBuf>,
    aliases: Vec<(String, String)>,
    /// An error waits here for `load`, so that the setters can be chained.
    defaults: Vec<(Option<Mode>, Result<serde_json::Value, ConfigError>)>,
    overrides: Vec<Override>,
}

#[derive(Clone)]
enum Override {
    Assignment(String),
    Value(String, Result<serde_json::Value, ConfigError>),
    File(PathBuf),
}

fn to_json(value: impl Serialize, source: &Source) -> Result<serde_json::Value, ConfigError> {
    serde_json::to_value(value).map_err(|error| ConfigError::in_source(source, error.to_string()))
}

impl Sources {
    /// Takes a copy of the process's variables. Nothing else is read before [`load`](Self::load).
    pub fn new() -> Self {
        let variables = Variables { prefix: "APP_".into(), values: Default::default() };
        Self { variables, mode: None, dir: None, aliases: Vec::new(), defaults: Vec::new(), overrides: Vec::new() }
            .vars(std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value))))
    }

    /// Uses these variables in place of the process's, as a test would.
    pub fn vars(mut self, vars: impl IntoIterator<Item = (impl Into<String>, impl Into<OsString>)>) -> Self {
        self.variables.values = vars.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        self
    }

    /// Replaces `APP_` in every variable's name, `APP_ENV` and `APP_CONFIG_DIR` included.
    pub fn prefix(mut self, prefix: &str) -> Self {
        self.variables.prefix = format!("{}_", prefix.trim_end_matches('_'));
        self
    }

    /// Sets the mode, unless `APP_ENV` does.
    pub fn mode(mut self, mode: Mode) -> Self {
        self.mode = Some(mode);
        self
    }

    /// Sets the config folder, unless `APP_CONFIG_DIR` does. It must exist.
    pub fn dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.dir = Some(dir.into());
        self
    }

    /// Sets `pkg.name` and `pkg.version`.
    pub fn package(self, name: &str, version: &str) -> Self {
        self.defaults(serde_json::json!({ "pkg": { "name": name, "version": version } }))
    }

    /// Adds defaults, from anything that serialises to an object.
    pub fn defaults(mut self, defaults: impl Serialize) -> Self {
        self.defaults.push((None, to_json(defaults, &Source::Default)));
        self
    }

    /// Adds defaults that apply in `mode` only.
    pub fn defaults_in(mut self, mode: Mode, defaults: impl Serialize) -> Self {
        self.defaults.push((Some(mode), to_json(defaults, &Source::Default)));
        self
    }

    /// Accepts the top-level key `alias` as another name for `key`.
    pub fn alias(mut self, alias: &str, key: &str) -> Self {
        self.aliases.push((alias.into(), key.into()));
        self
    }

    /// Overrides one key.
    pub fn set(mut self, key: &str, value: impl Serialize) -> Self {
        self.overrides.push(Override::Value(key.into(), to_json(value, &Source::Code)));
        self
    }

    /// Overrides one key with the argument of `--set`: `a.b=value`.
    pub fn assign(mut self, assignment: impl Into<String>) -> Self {
        self.overrides.push(Override::Assignment(assignment.into()));
        self
    }

    /// Adds a JSON or TOML file that overrides the folder and the variables. It must exist.
    pub fn file(mut self, path: impl Into<PathBuf>) -> Self {
        self.overrides.push(Override::File(path.into()));
        self
    }

    /// Reads and merges everything.
    pub fn load(self) -> Result<Config, ConfigError> {
        Arc::new(self).load_from(Disk::default()).map_err(|failed| failed.0)
    }

    pub(crate) fn variable_for(&self, key: &str) -> String {
        keys::variable(&self.variables.prefix, key)
    }

    /// A failure comes with what was read, so that a watcher knows when to try again.
    pub(crate) fn load_from(self: Arc<Self>, mut disk: Disk) -> Result<Config, Box<(ConfigError, Disk)>> {
        let mut warnings = Vec::new();
        match self.resolve_mode().and_then(|mode| Ok((self.merge(&mode, &mut disk, &mut warnings)?, mode))) {
            Ok((root, mode)) => Ok(Config::new(self, mode, root, disk, warnings)),
            Err(error) => Err(Box::new((error, disk))),
        }
    }

    fn resolve_mode(&self) -> Result<Mode, ConfigError> {
        let Some((name, source)) = self.variables.own(variables::MODE) else {
            return Ok(self.mode.clone().unwrap_or_default());
        };
        let problem = || format!("expected a name such as \"production\", found {name:?}");
        name.to_str().and_then(Mode::parse).ok_or_else(|| ConfigError::in_source(&source, problem()))
    }

    fn merge(&self, mode: &Mode, disk: &mut Disk, warnings: &mut Vec<ConfigError>) -> Result<Node, ConfigError> {
        let given = self.variables.own(variables::FOLDER).map(|(dir, source)| (Path::new(dir), source));
        let given = given.or(self.dir.as_deref().map(|dir| (dir, Source::Code)));
        let dir = given.as_ref().map_or(Path::new("config"), |(dir, _)| dir);
        let files = disk.list(dir)?;
        if let (None, Some((_, source))) = (&files, &given) {
            return Err(ConfigError::in_source(
                source,
                format!("there is no config folder {}; create it, or fix the path", dir.display()),
            ));
        }

        let mut trees = vec![Node::from_json(serde_json::json!({ "config": dir.to_string_lossy() }), &Source::Default)];
        for (_, defaults) in
            self.defaults.iter().filter(|(only_in, _)| only_in.as_ref().is_none_or(|only_in| only_in == mode))
        {
            let tree = Node::from_json(defaults.clone()?, &Source::Default);
            tree.map().ok_or_else(|| ConfigError::in_source(&Source::Default, "expected an object"))?;
            trees.push(tree);
        }
        trees.extend(folder::read(disk, dir, &files.unwrap_or_default(), mode, warnings)?);
        trees.extend(self.variables.trees(warnings)?);
        for entry in &self.overrides {
            trees.push(entry.tree(disk)?);
        }

        let mut root = Node::empty(&Source::Default);
        for mut tree in trees {
            for (alias, key) in &self.aliases {
                if let Value::Map(map) = &mut tree.value
                    && let Some(section) = map.remove(alias)
                {
                    root.merge(section.at([key.as_str()].into_iter(), false));
                }
            }
            let has_secrets = root.find("secret").is_some_and(|(section, _)| section.map().is_some());
            match tree.find("secret").map(|(node, _)| node) {
                // Frameworks set `APP_SECRET` for their own ends, and it must not wipe `secret.d`.
                Some(node @ Node { source: Source::Variable(_), value: Value::Text(_), .. }) if has_secrets => {
                    warnings.push(ConfigError::in_source(
                        &node.source,
                        "skipped, since `secret` is a section; name a key in it",
                    ));
                }
                _ => root.merge(tree),
            }
        }
        let root = references::resolve(&root)?;
        root.find("secret").inspect(|(secrets, _)| secrets.mark_secret());
        Ok(root)
    }
}

impl Override {
    fn tree(&self, disk: &mut Disk) -> Result<Node, ConfigError> {
        let (key, leaf) = match self {
            Self::File(path) => return read_config(disk, path),
            Self::Value(key, value) => (key.as_str(), Node::from_json(value.clone()?, &Source::Code)),
            Self::Assignment(assignment) => {
                // The argument is not quoted: with no `=`, it may be all value.
                let malformed =
                    || ConfigError::in_source(&Source::Assignment, "expected a key, `=` and a value, as in port=3000");
                let (key, text) = assignment.split_once('=').ok_or_else(malformed)?;
                (key.trim(), Node::new(Value::Text(text.into()), &Source::Assignment))
            }
        };
        let path: Vec<_> = match key.split_once(SEPARATORS) {
            Some(("secret", name)) => vec!["secret", name],
            _ => key.split(SEPARATORS).collect(),
        };
        if path.len() > MAX_DEPTH || path.contains(&"") {
            return Err(ConfigError::new(
                key,
                Some(&leaf.source),
                format!("expected a key such as a.b.c, of at most {MAX_DEPTH} parts"),
            ));
        }
        Ok(leaf.at(path.into_iter(), false))
    }
}

impl Default for Sources {
    fn default() -> Self {
        Self::new()
    }
}

/// Shows no values.
impl fmt::Debug for Sources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sources")
            .field("dir", &self.dir)
            .field("prefix", &self.variables.prefix)
            .finish_non_exhaustive()
    }
}
