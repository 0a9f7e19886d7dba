//! Notices changes by comparing content. File events would miss symlink swaps and network mounts.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::atomic::Ordering::Relaxed,
    time::Duration,
};

use crate::{Config, ConfigError, LiveConfig, Source, disk::Disk, keys, node::Node};

const INTERVAL: Duration = Duration::from_millis(400);

layer_core::options! {
    /// What a service does about a valid change. All is off by default, since one edit reaches every replica at once.
    pub struct ChangeOptions {
        /// Stops gracefully, to be restarted on the new config.
        pub shutdown_on_change: bool = false,
        /// Waits a random part of this before that stop.
        #[serde(with = "layer_core::units::duration")]
        pub shutdown_on_change_jitter: Duration = Duration::ZERO,
        /// Makes the readiness probe say `stale`.
        pub unready_on_change: bool = false,
    }
}

impl ChangeOptions {
    /// How long after a change to stop. None if the service goes on.
    pub fn shutdown_after(&self) -> Option<Duration> {
        self.shutdown_on_change.then(|| self.shutdown_on_change_jitter.mul_f64(fastrand::f64()))
    }
}

/// A load, and what it saw on disk.
struct Attempt {
    disk: Disk,
    /// Taken once the content has held still for a round.
    result: Option<Result<Config, ConfigError>>,
}

impl Attempt {
    /// Returns a result that has just held still.
    fn poll(&mut self, first: &Config) -> Option<Result<Config, ConfigError>> {
        if self.disk.is_current() {
            return self.result.take();
        }
        *self = match first.0.sources.clone().load_from(Disk::default()) {
            Ok(config) => Self { disk: config.0.disk.clone(), result: Some(Ok(config)) },
            Err(failed) => Self { disk: failed.1, result: Some(Err(failed.0)) },
        };
        None
    }
}

impl LiveConfig {
    /// Follows the files for as long as it is polled. What has been read by the time of this call counts as read at start-up.
    pub fn watch(&self) -> impl Future<Output = ()> + Send + use<> {
        let (live, first) = (self.clone(), self.current());
        first.0.is_starting.store(false, Relaxed);
        async move {
            let mut attempt = Attempt { disk: first.0.disk.clone(), result: None };
            loop {
                tokio::time::sleep(INTERVAL).await;
                let sources = first.clone();
                let polled = tokio::task::spawn_blocking(move || (attempt.poll(&sources), attempt));
                let Ok((settled, next)) = polled.await else { return };
                attempt = next;
                match settled.map(|loaded| loaded.and_then(|config| live.check(&first, config))) {
                    None => {}
                    Some(Ok(config)) => live.apply(&first, config),
                    Some(Err(error)) => {
                        tracing::error!(%error, "the config on disk is not valid; the last valid one stays")
                    }
                }
            }
        }
    }

    fn check(&self, first: &Config, config: Config) -> Result<Config, ConfigError> {
        config.0.is_starting.store(false, Relaxed);
        if let Some(path) = config.0.disk.emptied_since(&self.current().0.disk) {
            return Err(ConfigError::in_source(
                &Source::file(path),
                "it has turned empty, as if half written; to empty it, write {} or a comment",
            ));
        }
        let (sections, validators) = (first.0.reads.lock().sections.clone(), self.0.validators.lock().clone());
        sections.iter().try_for_each(|((key, _), recheck)| recheck(&config, key))?;
        config.0.reads.lock().known_keys = first.0.reads.lock().known_keys.clone();
        validators.iter().try_for_each(|test| test(&config))?;
        Ok(config)
    }

    fn apply(&self, first: &Config, config: Config) {
        let changed = changed_keys(&self.0.current.swap(config.clone().into()), &config);
        if changed.is_empty() {
            return;
        }
        let subscribed = self.0.subscribed.lock().clone();
        let needs_restart = |key: &&String| {
            let was_read = [first, &config].iter().any(|config| config.node(key).is_some_and(Node::was_read));
            was_read && !subscribed.iter().any(|section| keys::is_within(key, section))
        };
        let is_new =
            |key: &str| first.node(key).is_none() && changed.iter().any(|changed| keys::is_within(changed, key));
        tracing::info!(keys = list(changed.iter()), "the config changed");
        let outdated = list(changed_keys(first, &config).iter().filter(needs_restart));
        if !outdated.is_empty() {
            tracing::warn!(keys = outdated, "these keys need a restart to take effect");
        }
        for warning in config.warnings().iter().filter(|warning| warning.key().is_some_and(is_new)) {
            tracing::warn!("config: {warning}");
        }
        self.0.listeners.each(|listener| listener(&config));
    }
}

fn changed_keys(before: &Config, after: &Config) -> BTreeSet<String> {
    let mut unmatched = BTreeMap::new();
    before.0.root.leaves("", &mut |key, node| _ = unmatched.insert(key.to_owned(), node));
    let mut changed = BTreeSet::new();
    after.0.root.leaves("", &mut |key, node| {
        if !unmatched.remove(key).is_some_and(|old| old.same_as(node)) {
            changed.insert(key.to_owned());
        }
    });
    changed.extend(unmatched.into_keys());
    changed
}

fn list<'a>(mut keys: impl Iterator<Item = &'a String>) -> String {
    const MAX_NAMED: usize = 50;
    let named = keys.by_ref().take(MAX_NAMED).map(String::as_str).collect::<Vec<_>>().join(", ");
    match keys.count() {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}
