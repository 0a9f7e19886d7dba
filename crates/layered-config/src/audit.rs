//! Finds what was set and never read.

use crate::{
    Config, ConfigError, Source, keys,
    node::{Node, Value},
    variables::Variables,
};

const MAX_WARNINGS: usize = 50;

fn was_any_read(node: &Node) -> bool {
    node.was_read() || node.children().any(was_any_read)
}

impl Config {
    /// What is odd but not fatal: keys and variables that nothing has read so far, and whatever was skipped.
    /// At most 50 unread keys are named.
    pub fn warnings(&self) -> Vec<ConfigError> {
        let mut unread = Vec::new();
        collect_unread(&self.0.root, "", &mut unread);

        let mut known = self.0.reads.lock().known_keys.clone();
        known.remove("");
        let mut warnings = self.0.load_warnings.clone();
        for (key, node) in unread.iter().take(MAX_WARNINGS) {
            let hint = keys::nearest(key, known.iter().map(String::as_str)).map(|(nearest, _)| match node.source {
                Source::Variable(_) => {
                    format!("; the nearest known key is `{nearest}`, set by {}", self.0.sources.variable_for(nearest))
                }
                _ => format!("; the nearest known key is `{nearest}`"),
            });
            warnings.push(ConfigError::new(
                key,
                Some(&node.source),
                format!("nothing reads this key{}", hint.unwrap_or_default()),
            ));
        }
        if let Some(more @ 1..) = unread.len().checked_sub(MAX_WARNINGS) {
            warnings.push(ConfigError::new("", None, format!("nothing reads {more} more keys")));
        }
        warnings
    }

    /// Whether `key` is set, and nothing has read any of it.
    pub fn is_unread(&self, key: &str) -> bool {
        self.node(key).is_some_and(|node| !was_any_read(node))
    }

    /// Fails on an unread top-level key that is a slip away from one that was read, such as `prot` for `port`.
    /// Variables only get a [warning](Self::warnings), since others may set them for their own ends.
    pub fn refuse_near_misses(&self) -> Result<(), ConfigError> {
        let known = &self.0.reads.lock().known_keys;
        let top_level = || known.iter().map(String::as_str).filter(|key| !key.is_empty() && !key.contains('.'));
        for (key, node) in self.0.root.map().into_iter().flatten() {
            if was_any_read(node) || matches!(node.source, Source::Default | Source::Variable(_)) {
                continue;
            }
            if key.contains('.') && known.contains(key) {
                return Err(ConfigError::new(
                    key,
                    Some(&node.source),
                    "a file takes no dotted keys; nest it, as in {\"a\": {\"b\": 1}}",
                ));
            }
            if let Some((nearest, _)) =
                keys::nearest(key, top_level()).filter(|(nearest, edits)| keys::is_slip(nearest, *edits))
            {
                return Err(ConfigError::new(
                    key,
                    Some(&node.source),
                    format!("unknown key; did you mean `{nearest}`?"),
                ));
            }
        }
        Ok(())
    }
}

/// Collects the topmost unread keys of files, and every unread variable.
fn collect_unread<'a>(node: &'a Node, key: &str, unread: &mut Vec<(String, &'a Node)>) {
    for (name, child) in node.map().into_iter().flatten() {
        let key = keys::join(key, name);
        let is_map = matches!(child.value, Value::Map(_));
        match &child.source {
            _ if matches!(key.as_str(), "secret" | "$schema") => {}
            Source::Default | Source::Code | Source::Variable(_) if is_map => collect_unread(child, &key, unread),
            _ if was_any_read(child) => collect_unread(child, &key, unread),
            Source::Default | Source::Code => {}
            Source::Variable(name) if Variables::is_plain(name) => {}
            _ => unread.push((key, child)),
        }
    }
}
