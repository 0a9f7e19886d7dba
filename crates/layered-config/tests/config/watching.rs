//! On a paused clock, which stands still while the watcher reads the disk.

use std::{
    convert::Infallible,
    fs,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use http::{Request, Response};
use layer_contract::support::{Body, Logs, call, get};
use layered_config::{ChangeOptions, Config, Live, LiveConfig, SettingError};
use tokio::time::{sleep, timeout};
use tower::{Layer, service_fn};

use crate::folder::Folder;

const PROMISE: Duration = Duration::from_secs(2);

struct Watched {
    live: LiveConfig,
    size: Live<u8>,
    changes: Arc<AtomicUsize>,
}

/// An app that reads `port` once and follows `size`.
fn watch(folder: &Folder) -> Watched {
    let live = LiveConfig::new(folder.load());
    live.current().get::<Option<u16>>("port").unwrap();
    let (size, changes) = (live.subscribe("size").unwrap(), Arc::new(AtomicUsize::new(0)));
    let count = changes.clone();
    live.on_change(move |_| _ = count.fetch_add(1, Relaxed));
    tokio::spawn(live.watch());
    Watched { live, size, changes }
}

impl Watched {
    async fn next_size(&mut self) -> u8 {
        *timeout(PROMISE, self.size.changed()).await.expect("the change went unnoticed")
    }
}

#[cfg(unix)]
#[tokio::test(start_paused = true)]
async fn every_kind_of_save_is_noticed_every_time() {
    let folder = Folder::with(&[]);
    let json = |size: u8| format!(r#"{{"size": {size}}}"#);
    folder.mount(".", "v0", "default.json", &json(0));
    let mut watched = watch(&folder);
    for size in 1..4 {
        folder.mount(".", &format!("v{size}"), "default.json", &json(size));
        assert_eq!(watched.next_size().await, size);
    }
    for size in 4..7 {
        folder.write("saving", json(size));
        fs::rename(folder.path("saving"), folder.path("local.json")).unwrap();
        assert_eq!(watched.next_size().await, size);
    }
    folder.write("local.json", r#"{"size": "config:secret.size"}"#);
    for size in 7..9 {
        folder.write("secret.d/size", size.to_string());
        assert_eq!(watched.next_size().await, size);
    }
    fs::remove_file(folder.path("local.json")).unwrap();
    assert_eq!(watched.next_size().await, 3);
}

#[tokio::test(start_paused = true)]
async fn a_touch_a_half_written_file_or_an_invalid_save_changes_nothing() {
    let folder = Folder::with(&[("default.json", r#"{"size": 1}"#), ("local.json", r#"{"size": 2}"#)]);
    let mut watched = watch(&folder);
    watched.live.validate(|config| match config.get::<u8>("size")? {
        13 => Err(config.explain(&SettingError::new("size", "unlucky"))),
        _ => Ok(()),
    });
    for (text, logged) in [
        (r#"{"size": 2}"#, None),
        ("{\n\"size\": 2, // the same\n}", None),
        ("", Some("half written")),
        (r#"{"size": 3"#, Some("not valid JSON")),
        (r#"{"size": "large"}"#, Some("`size`")),
        (r#"{"size": 3, "port": "eighty"}"#, Some("`port`")),
        (r#"{"size": 13}"#, Some("unlucky")),
    ] {
        let logs = Logs::capture();
        folder.write("local.json", text);
        sleep(3 * PROMISE).await;
        match logged {
            Some(cause) => assert!(logs.only("ERROR")["error"].as_str().unwrap().contains(cause), "{:?}", logs.all()),
            None => assert!(logs.all().is_empty()),
        }
        assert_eq!((*watched.size.get(), watched.changes.load(Relaxed)), (2, 0), "{text}");
    }
    folder.write("local.json", "{}");
    assert_eq!(watched.next_size().await, 1);
}

#[tokio::test(start_paused = true)]
async fn a_file_that_is_still_being_written_is_left_alone() {
    let folder = Folder::with(&[("default.toml", "size = 0")]);
    let mut watched = watch(&folder);
    for text in ["size = 1", "size = 12", "size = 123"] {
        sleep(Duration::from_millis(390)).await;
        folder.write("default.toml", text);
    }
    assert_eq!(watched.next_size().await, 123);
}

#[tokio::test(start_paused = true)]
async fn a_change_reaches_handlers_and_names_the_keys_that_need_a_restart() {
    let folder = Folder::with(&[("default.json", r#"{"size": 1, "port": 1, "motto": "old"}"#)]);
    let (logs, mut watched) = (Logs::capture(), watch(&folder));
    let app = watched.live.layer().layer(service_fn(async |request: Request<Body>| {
        Ok::<_, Infallible>(Response::new(
            request.extensions().get::<Config>().unwrap().get::<String>("motto").unwrap(),
        ))
    }));
    folder.write("default.json", r#"{"size": 2, "port": 2, "motto": "new"}"#);
    watched.next_size().await;
    assert_eq!(call(app, get("/")).await.body(), "new");
    assert_eq!(logs.only("INFO")["keys"], "motto, port, size");
    assert_eq!(logs.only("WARN")["keys"], "port");

    let logs = Logs::capture();
    folder.write("default.json", r#"{"size": 3, "port": 1, "motto": "new", "szie": 4}"#);
    watched.next_size().await;
    assert!(logs.only("WARN")["message"].as_str().unwrap().ends_with("the nearest known key is `size`"));
}

#[test]
fn a_stop_for_a_change_is_off_by_default_and_jittered() {
    assert_eq!(ChangeOptions::default().shutdown_after(), None);
    let stopping = ChangeOptions::default().shutdown_on_change(true);
    assert_eq!(stopping.shutdown_after(), Some(Duration::ZERO));
    let jittered = stopping.shutdown_on_change_jitter(PROMISE);
    let waits: std::collections::BTreeSet<_> = (0..20).filter_map(|_| jittered.shutdown_after()).collect();
    assert!(waits.len() > 1 && waits.iter().all(|wait| *wait <= PROMISE));

    #[cfg(feature = "serde")]
    layer_contract::options_are_one_serde_struct::<ChangeOptions>(&[
        "shutdownOnChange",
        "shutdownOnChangeJitter",
        "unreadyOnChange",
    ]);
}
