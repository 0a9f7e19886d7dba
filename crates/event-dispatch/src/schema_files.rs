//! A folder of schemas.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use jsonschema::{Retrieve, Uri};
use layer_core::BoxError;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::Value;

use crate::{
    names,
    schemas::{Catalog, compile},
};

const BASE: &str = "file:///";

struct File {
    path: PathBuf,
    /// The folder that it is in, unless it is at the top.
    event: Option<String>,
    name: String,
    schema: Value,
}

impl File {
    fn uri(&self) -> String {
        let name = utf8_percent_encode(&self.name, NON_ALPHANUMERIC).to_string().replace("%2E", ".");
        format!("{BASE}{}{name}", self.event.as_ref().map(|event| format!("{event}/")).unwrap_or_default())
    }

    fn stem(&self) -> &str {
        &self.name[..self.name.len() - ".json".len()]
    }
}

/// All that a `$ref` can reach: each file, by its place and by its `$id`.
#[derive(Clone)]
struct Siblings(Arc<HashMap<String, Value>>);

fn decoded(uri: &str) -> String {
    percent_decode_str(uri.trim_end_matches('#')).decode_utf8_lossy().into_owned()
}

impl Retrieve for Siblings {
    fn retrieve(&self, uri: &Uri<String>) -> Result<Value, BoxError> {
        self.0
            .get(&decoded(uri.as_str()))
            .cloned()
            .ok_or_else(|| "it is not in the folder, and nothing is fetched".into())
    }
}

/// The error names the file.
pub(crate) fn read(folder: &Path) -> Result<Catalog, String> {
    let mut files = Vec::new();
    collect(folder, None, &mut files)?;
    // Shared files first, so that a broken one is not blamed on those that refer to it.
    files.sort_by(|a, b| (&a.event, &a.name).cmp(&(&b.event, &b.name)));
    let addresses = |file: &File| [Some(file.uri()), file.schema["$id"].as_str().map(Into::into)].into_iter().flatten();
    let siblings = files.iter().flat_map(|file| addresses(file).map(|uri| (decoded(&uri), file.schema.clone())));
    let siblings = Siblings(Arc::new(siblings.collect()));

    let mut catalog = Catalog::default();
    for file in &files {
        let wrong = |problem: &str| format!("{}: {problem}", file.path.display());
        let options = jsonschema::options().with_retriever(siblings.clone()).with_base_uri(file.uri());
        let validator = compile(options, &file.schema).map_err(|problem| wrong(&problem))?;
        let earlier = match (&file.event, names::topic(file.stem()).as_str()) {
            (None, "scope") => catalog.scope.replace(validator),
            (None, "metadata") => catalog.metadata.replace(validator),
            (None, _) => None,
            (Some(_), operation) if !names::is_name(operation) => {
                return Err(wrong(&format!("it is no operation's name; {}", names::RULE)));
            }
            (Some(event), operation) => {
                catalog.events.entry(names::topic(event)).or_default().insert(operation.into(), validator)
            }
        };
        if earlier.is_some() {
            return Err(wrong("another file has this name in another case"));
        }
    }
    if catalog.events.is_empty() {
        return Err(format!("{} has no <name>/<operation>.json, so every event would be refused", folder.display()));
    }
    Ok(catalog)
}

/// It follows links and skips dot entries, which is how Kubernetes mounts files.
fn collect(folder: &Path, event: Option<&str>, files: &mut Vec<File>) -> Result<(), String> {
    let unreadable = |path: &Path, error| format!("cannot read {}: {error}", path.display());
    for entry in fs::read_dir(folder).map_err(|error| unreadable(folder, error))? {
        let path = entry.map_err(|error| unreadable(folder, error))?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        if name.starts_with('.') {
            continue;
        }
        if path.is_dir() && event.is_none() {
            collect(&path, Some(&name), files)?;
        } else if name.to_ascii_lowercase().ends_with(".json") {
            if event.is_some_and(|event| !names::is_name(event)) {
                return Err(format!("{}: it is no event's name; {}", folder.display(), names::RULE));
            }
            let bytes = fs::read(&path).map_err(|error| unreadable(&path, error))?;
            let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
            if is_malformed {
                return Err(format!("{}: save it as UTF-8", path.display()));
            }
            let schema =
                serde_json::from_str(&text).map_err(|error| format!("{}: it is not JSON: {error}", path.display()))?;
            files.push(File { path, event: event.map(Into::into), name, schema });
        }
    }
    Ok(())
}
