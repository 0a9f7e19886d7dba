use std::{fmt, sync::Arc};

use arc_swap::ArcSwap;
use layer_core::task::Listeners;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use crate::{Config, ConfigError, ConfigLayer};

/// Config that follows its files while [`watch`](Self::watch) runs. Clones share it.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), layered_config::ConfigError> {
/// use layered_config::{LiveConfig, Sources};
///
/// let live = LiveConfig::new(Sources::new().load()?);
/// let motto = live.subscribe::<Option<String>>("motto")?;
/// tokio::spawn(live.watch());
/// assert_eq!(*motto.get(), None);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct LiveConfig(pub(crate) Arc<Shared>);

type Validator = dyn Fn(&Config) -> Result<(), ConfigError> + Send + Sync;

pub(crate) struct Shared {
    pub(crate) current: ArcSwap<Config>,
    /// The keys that take effect with no restart.
    pub(crate) subscribed: Mutex<Vec<String>>,
    pub(crate) validators: Mutex<Vec<Arc<Validator>>>,
    pub(crate) listeners: Listeners<dyn Fn(&Config) + Send + Sync>,
}

impl fmt::Debug for Shared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.current.load().fmt(f)
    }
}

impl LiveConfig {
    /// Starts from `config`.
    pub fn new(config: Config) -> Self {
        Self(Arc::new(Shared {
            current: ArcSwap::from_pointee(config),
            subscribed: Mutex::default(),
            validators: Mutex::default(),
            listeners: Listeners::default(),
        }))
    }

    /// The latest valid config.
    pub fn current(&self) -> Config {
        Config::clone(&self.0.current.load())
    }

    /// Reads a section now, and again whenever it changes. A change that would not fit `T` is not applied.
    pub fn subscribe<T: DeserializeOwned + Send + Sync + 'static>(&self, key: &str) -> Result<Live<T>, ConfigError> {
        let config = self.current();
        let (sender, receiver) = watch::channel(Arc::new(config.get::<T>(key)?));
        self.0.subscribed.lock().push(key.into());
        let (key, checked_key) = (key.to_owned(), key.to_owned());
        self.validate(move |config| config.get::<T>(&checked_key).map(drop));
        let previous = Mutex::new(config);
        self.on_change(move |config| {
            let previous = std::mem::replace(&mut *previous.lock(), config.clone());
            let is_same = match (previous.node(&key), config.node(&key)) {
                (Some(before), Some(after)) => before.same_as(after),
                (before, after) => before.is_none() && after.is_none(),
            };
            if !is_same && let Ok(value) = config.get(&key) {
                sender.send_replace(Arc::new(value));
            }
        });
        Ok(Live(receiver))
    }

    /// Adds a test that a changed config must pass, beyond its types.
    pub fn validate(&self, test: impl Fn(&Config) -> Result<(), ConfigError> + Send + Sync + 'static) {
        self.0.validators.lock().push(Arc::new(test));
    }

    /// Calls `listener` after each valid change.
    pub fn on_change(&self, listener: impl Fn(&Config) + Send + Sync + 'static) {
        self.0.listeners.add(Arc::new(listener));
    }

    /// The layer that puts the current [`Config`] into each request's extensions.
    pub fn layer(&self) -> ConfigLayer {
        ConfigLayer(self.clone())
    }
}

/// The latest value of one section.
#[derive(Debug)]
pub struct Live<T>(watch::Receiver<Arc<T>>);

impl<T> Live<T> {
    /// The value now.
    pub fn get(&self) -> Arc<T> {
        self.0.borrow().clone()
    }

    /// Waits for a value that this handle has not returned from here yet.
    pub async fn changed(&mut self) -> Arc<T> {
        if self.0.changed().await.is_err() {
            std::future::pending::<()>().await;
        }
        self.get()
    }
}

impl<T> Clone for Live<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
