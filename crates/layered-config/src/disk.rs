//! All reading of files and folders. It keeps a record, so that a watcher can tell whether a load would see anything new.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, Read},
    path::{Path, PathBuf},
};

use crate::{ConfigError, Source};

const MAX_FILE_BYTES: usize = 8 << 20;
const MAX_TOTAL_BYTES: usize = 64 << 20;
const MAX_FILES: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Seen {
    Folder(u64),
    File { digest: u64, is_blank: bool },
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Disk {
    seen: BTreeMap<PathBuf, Seen>,
    files_read: usize,
    bytes_read: usize,
}

fn digest(result: &io::Result<impl Hash>) -> u64 {
    let mut hasher = DefaultHasher::new();
    result.as_ref().map_err(io::Error::kind).hash(&mut hasher);
    hasher.finish()
}

fn look_at_folder(folder: &Path) -> (Seen, io::Result<Vec<PathBuf>>) {
    let listing = fs::read_dir(folder).and_then(|entries| {
        let mut files = entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
        // A dangling link stays in, so that reading it says what is wrong.
        files.retain(|path| {
            let is_hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
            !is_hidden && fs::metadata(path).map_or(true, |target| target.is_file())
        });
        files.sort();
        Ok(files)
    });
    (Seen::Folder(digest(&listing)), listing)
}

fn look_at_file(path: &Path) -> (Seen, io::Result<Vec<u8>>) {
    let mut bytes = Vec::new();
    let content =
        File::open(path).and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)).map(|_| bytes);
    let is_blank = content.as_ref().is_ok_and(|bytes| bytes.trim_ascii().is_empty());
    (Seen::File { digest: digest(&content), is_blank }, content)
}

impl Disk {
    /// The files in `folder`, in byte order. None if there is no such folder.
    pub(crate) fn list(&mut self, folder: &Path) -> Result<Option<Vec<PathBuf>>, ConfigError> {
        let (seen, listing) = look_at_folder(folder);
        self.seen.insert(folder.into(), seen);
        match listing {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
            listing => listing
                .map(Some)
                .map_err(|error| ConfigError::in_source(&Source::file(folder), format!("cannot list it: {error}"))),
        }
    }

    /// The file's text, or None if it is not text. The error does not name the file.
    pub(crate) fn read(&mut self, path: &Path) -> Result<Option<String>, String> {
        let (seen, content) = look_at_file(path);
        self.seen.insert(path.into(), seen);
        let bytes = content.map_err(|error| format!("cannot read it: {error}"))?;
        self.files_read += 1;
        self.bytes_read += bytes.len();
        if bytes.len() > MAX_FILE_BYTES {
            return Err("it is over the limit of 8 MiB; keep large data out of config".into());
        }
        if self.files_read > MAX_FILES || self.bytes_read > MAX_TOTAL_BYTES {
            return Err(format!("with it, the config is over the limit of {MAX_FILES} files and 64 MiB"));
        }
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        Ok((!is_malformed).then(|| text.into_owned()))
    }

    /// Whether everything that was read would read the same now.
    pub(crate) fn is_current(&self) -> bool {
        self.seen.iter().all(|(path, seen)| match seen {
            Seen::Folder(_) => look_at_folder(path).0 == *seen,
            Seen::File { .. } => look_at_file(path).0 == *seen,
        })
    }

    /// A file that is blank here and was not in `earlier`: a writer has truncated it and not yet written.
    pub(crate) fn emptied_since(&self, earlier: &Self) -> Option<&Path> {
        self.seen.iter().find_map(|(path, seen)| match (earlier.seen.get(path), seen) {
            (Some(Seen::File { is_blank: false, .. }), Seen::File { is_blank: true, .. }) => Some(path.as_path()),
            _ => None,
        })
    }
}
