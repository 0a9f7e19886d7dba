//! Which files of the config folder are read, and in what order.

use std::path::{Path, PathBuf};

use crate::{
    ConfigError, Mode, Source,
    disk::Disk,
    node::{Node, Value},
    parse::{has_extension, read_config},
};

fn is_config(path: &Path) -> bool {
    has_extension(path, "json") || has_extension(path, "toml")
}

fn is_named(path: &Path, stems: &[&str]) -> bool {
    path.file_stem().is_some_and(|stem| stems.iter().any(|known| stem.eq_ignore_ascii_case(known)))
}

fn twice(first: &Path, second: &Path) -> ConfigError {
    ConfigError::in_source(
        &Source::file(first),
        format!("{} has the same place in the order; keep one of them", second.display()),
    )
}

/// The trees of a folder that holds `files`, earliest first.
pub(crate) fn read(
    disk: &mut Disk,
    folder: &Path,
    files: &[PathBuf],
    mode: &Mode,
    warnings: &mut Vec<ConfigError>,
) -> Result<Vec<Node>, ConfigError> {
    let mut paths = Vec::new();
    for (subfolder, stems) in
        [(None, vec!["default"]), (None, mode.names()), (Some("env.d"), vec!["env"]), (Some("local.d"), vec!["local"])]
    {
        if let Some(subfolder) = subfolder {
            paths.extend(fragments(disk, &folder.join(subfolder))?);
        }
        let (named, others): (Vec<_>, Vec<_>) =
            files.iter().filter(|path| is_named(path, &stems)).partition(|path| is_config(path));
        if let [first, second, ..] = named[..] {
            return Err(twice(first, second));
        }
        paths.extend(named.into_iter().cloned());
        let is_other_format =
            |path: &&PathBuf| ["yaml", "yml", "jsonc", "json5"].iter().any(|format| has_extension(path, format));
        for path in others.into_iter().filter(is_other_format) {
            warnings.push(ConfigError::in_source(
                &Source::file(path),
                "it is not read; config files end in .json or .toml",
            ));
        }
    }
    let mut trees = paths.iter().map(|path| read_config(disk, path)).collect::<Result<Vec<_>, _>>()?;
    trees.extend(secrets(disk, &folder.join("secret.d"))?);
    Ok(trees)
}

fn fragments(disk: &mut Disk, folder: &Path) -> Result<Vec<PathBuf>, ConfigError> {
    let mut paths = disk.list(folder)?.unwrap_or_default();
    paths.retain(|path| is_config(path));
    let mut stems = std::collections::HashMap::new();
    match paths.iter().find_map(|path| Some((stems.insert(path.file_stem(), path)?, path))) {
        Some((first, second)) => Err(twice(first, second)),
        None => Ok(paths),
    }
}

fn secrets(disk: &mut Disk, folder: &Path) -> Result<Vec<Node>, ConfigError> {
    let mut secrets = crate::node::Map::new();
    for path in disk.list(folder)?.unwrap_or_default() {
        let source = Source::file(&path);
        let text = disk.read(&path).map_err(|problem| ConfigError::in_source(&source, problem))?;
        let value = text.map_or(Value::Binary, |text| Value::Text(text.trim().into()));
        secrets.insert(path.file_name().unwrap_or_default().to_string_lossy().into(), Node::new(value, &source));
    }
    let section = (!secrets.is_empty()).then(|| Node::new(Value::Map(secrets), &Source::file(folder)));
    Ok(section.into_iter().map(|section| section.at(["secret"].into_iter(), false)).collect())
}
