use std::{
    fmt, fs, io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

type Parse<T> = Box<dyn Fn(&[Vec<u8>]) -> Result<T, String> + Send + Sync>;

/// A value made of small files that are replaced while the program runs, such as a certificate and its key.
///
/// Using it looks at the files again, at most once a second. A change that does not parse is logged, and the old value stays.
pub struct Reloading<T> {
    files: Vec<(&'static str, PathBuf)>,
    parse: Parse<T>,
    state: Mutex<State<T>>,
}

struct State<T> {
    value: Arc<T>,
    seen: Result<Vec<Vec<u8>>, String>,
    looked_at: Instant,
}

impl<T> Reloading<T> {
    /// Reads `files`, each given with the setting that names it, and makes the first value. The error is a problem for a
    /// [`SettingError`](crate::SettingError).
    pub fn new(
        files: Vec<(&'static str, PathBuf)>,
        parse: impl Fn(&[Vec<u8>]) -> Result<T, String> + Send + Sync + 'static,
    ) -> Result<Self, String> {
        let contents = read(&files)?;
        let state = State { value: Arc::new(parse(&contents)?), seen: Ok(contents), looked_at: Instant::now() };
        Ok(Self { files, parse: Box::new(parse), state: Mutex::new(state) })
    }

    /// The latest good value.
    pub fn get(&self) -> Arc<T> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        if state.looked_at.elapsed() >= Duration::from_secs(1) {
            state.looked_at = Instant::now();
            let contents = read(&self.files);
            if contents != state.seen {
                let setting = self.files.first().map(|(setting, _)| setting);
                match contents.as_ref().map_err(String::clone).and_then(|contents| (self.parse)(contents)) {
                    Ok(value) => {
                        state.value = Arc::new(value);
                        tracing::info!(setting, "a changed file is now in use");
                    }
                    Err(error) => tracing::error!(setting, error, "a changed file is unusable, so the old one stays"),
                }
                state.seen = contents;
            }
        }
        state.value.clone()
    }
}

/// The bytes of a UTF-8 file, without the byte order mark that some editors put first.
pub fn read_text_file(path: &Path) -> io::Result<Vec<u8>> {
    fs::read(path).map(|bytes| bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).into())
}

/// The path is not quoted, since a key may have been put in its place.
fn read(files: &[(&str, PathBuf)]) -> Result<Vec<Vec<u8>>, String> {
    let content = |(setting, path): &(&str, PathBuf)| {
        read_text_file(path).map_err(|error| format!("cannot read the file that `{setting}` names: {error}"))
    };
    files.iter().map(content).collect()
}

impl<T> fmt::Debug for Reloading<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reloading").finish_non_exhaustive()
    }
}
