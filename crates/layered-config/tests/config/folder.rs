use std::{fs, path::PathBuf};

use layered_config::{Config, Sources};
use tempfile::TempDir;

/// A config folder that lasts as long as its test.
pub(crate) struct Folder(TempDir);

impl Folder {
    pub(crate) fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(TempDir::new().unwrap());
        files.iter().for_each(|(name, text)| folder.write(name, text));
        folder
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub(crate) fn sources(&self, vars: &[(&str, &str)]) -> Sources {
        Sources::new().dir(self.0.path()).vars(vars.iter().copied())
    }

    pub(crate) fn load(&self) -> Config {
        self.sources(&[]).load().unwrap()
    }

    /// `message` with this folder's path left out.
    pub(crate) fn shorten(&self, message: impl ToString) -> String {
        message.to_string().replace(&self.path("").display().to_string(), "")
    }

    pub(crate) fn load_error(&self) -> String {
        self.shorten(self.sources(&[]).load().unwrap_err())
    }

    /// Lays files out as Kubernetes does, and swaps them in at once.
    #[cfg(unix)]
    pub(crate) fn mount(&self, under: &str, version: &str, name: &str, text: &str) {
        use std::os::unix::fs::symlink;
        let at = |name: &str| self.path(under).join(name);
        self.write(&format!("{under}/..{version}/{name}"), text);
        symlink(format!("..{version}"), at("..data_tmp")).unwrap();
        fs::rename(at("..data_tmp"), at("..data")).unwrap();
        if !at(name).exists() {
            symlink(format!("..data/{name}"), at(name)).unwrap();
        }
    }
}

pub(crate) fn with_vars(vars: &[(&str, &str)]) -> Config {
    Sources::new().vars(vars.iter().copied()).load().unwrap()
}
