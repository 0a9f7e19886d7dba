//! Which versions an operation belongs to.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{endpoints, plain};

/// None for an operation that is in every version.
pub(super) fn of(path: &str, operation: &Value) -> Vec<String> {
    let is_version = |segment: &&str| {
        segment.strip_prefix('v').is_some_and(|rest| rest.starts_with(|first: char| first.is_ascii_digit()))
            && segment[1..].bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
    };
    match &operation["x-version"] {
        Value::Null => path.split('/').find(is_version).map(String::from).into_iter().collect(),
        Value::Array(versions) => versions.iter().map(plain).collect(),
        version => vec![plain(version)],
    }
}

pub(super) fn all(root: &Value) -> Vec<String> {
    let versions: BTreeSet<_> = endpoints(root, "paths").flat_map(|at| of(at.path, at.operation)).collect();
    let mut versions = Vec::from_iter(versions);
    versions.sort_by_cached_key(|version| natural_order(version));
    versions
}

/// Runs of digits compare as numbers: the shorter first, then by text.
fn natural_order(version: &str) -> Vec<(usize, Vec<u8>)> {
    let runs = version.as_bytes().chunk_by(|left, right| left.is_ascii_digit() == right.is_ascii_digit());
    runs.map(|run| (if run[0].is_ascii_digit() { run.len() } else { usize::MAX }, run.to_vec())).collect()
}
