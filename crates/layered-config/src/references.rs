//! Replaces each `config:a.b` with the final value of that key.

use crate::{
    ConfigError, keys,
    node::{MAX_DEPTH, Node, Value},
};

/// References to references multiply, so a small file could otherwise fill the memory.
const MAX_COPIED_BYTES: usize = 64 << 20;

pub(crate) fn resolve(root: &Node) -> Result<Node, ConfigError> {
    let mut resolved = root.clone();
    Resolver { root, chain: Vec::new(), copied_bytes: 0 }.resolve(&mut resolved, "", 0)?;
    Ok(resolved)
}

struct Resolver<'a> {
    root: &'a Node,
    /// The targets that are being resolved.
    chain: Vec<String>,
    copied_bytes: usize,
}

impl Resolver<'_> {
    fn resolve(&mut self, node: &mut Node, key: &str, depth: usize) -> Result<(), ConfigError> {
        match &mut node.value {
            Value::List(items) => items.iter_mut().try_for_each(|item| self.resolve(item, key, depth + 1)),
            Value::Map(map) => {
                map.iter_mut().try_for_each(|(name, child)| self.resolve(child, &keys::join(key, name), depth + 1))
            }
            Value::Reference { target, overlays } => {
                let refuse =
                    |why: &str| ConfigError::new(key, Some(&node.source), format!("it refers to `{target}`, {why}"));
                if self.chain.contains(target) {
                    return Err(refuse("which makes a cycle; give one of the keys a value"));
                }
                if depth > MAX_DEPTH || self.copied_bytes > MAX_COPIED_BYTES {
                    return Err(refuse(&format!(
                        "which takes references over the limit of {MAX_DEPTH} levels and 64 MiB"
                    )));
                }
                self.chain.push(target.clone());
                let mut value = self
                    .look_up(target, key, depth + 1)?
                    .ok_or_else(|| refuse("which is not set; set it, or fix the name"))?;
                self.chain.pop();
                for mut overlay in overlays.drain(..) {
                    self.resolve(&mut overlay, key, depth)?;
                    value.merge(overlay);
                }
                value.has_loose_key = node.has_loose_key;
                *node = value;
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn look_up(&mut self, target: &str, key: &str, depth: usize) -> Result<Option<Node>, ConfigError> {
        let Some((found, rest)) = self.root.find(target) else { return Ok(None) };
        found.walk(&mut |node| {
            self.copied_bytes += size_of::<Node>() + if let Value::Text(text) = &node.value { text.len() } else { 0 };
        });
        let mut copy = found.clone();
        self.resolve(&mut copy, key, depth)?;
        Ok(if rest.is_empty() { Some(copy) } else { copy.find(rest).map(|(node, _)| node.clone()) })
    }
}
