use layered_config::{Config, Secret, SettingError};
use serde::Deserialize;

use crate::folder::*;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Top {
    port: u16,
    shutdown_delay: u32,
    server: Server,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Server {
    idle_timeout: u32,
    ports: Vec<u16>,
}

fn error_in(json: &str) -> String {
    let folder = Folder::with(&[("default.json", json)]);
    let read = |config: Config| config.get::<Top>("").and_then(|_| config.refuse_near_misses());
    folder.shorten(folder.sources(&[]).load().and_then(read).unwrap_err())
}

#[test]
fn a_bad_value_names_its_key_its_source_and_what_was_expected() {
    let expected = "expected a whole number from 0 to 65535";
    for value in ["\"eighty\"", "70000", "2.6", "-1", "null", "true"] {
        assert_eq!(
            error_in(&format!("{{\r\n\"port\": {value}}}")),
            format!("`port` from default.json:2: {expected}, found {value}")
        );
    }
    assert_eq!(
        error_in("{\"server\": {\"ports\": [1,\n{}]}}"),
        format!("`server.ports[1]` from default.json:2: {expected}, found an object")
    );
    assert_eq!(
        with_vars(&[("PORT", "12ab")]).get::<Top>("").unwrap_err().to_string(),
        format!("`port` from the variable PORT: {expected}, found \"12ab\"")
    );
}

#[test]
fn a_missing_value_says_how_to_set_it() {
    #[derive(Debug, Deserialize)]
    struct Db {
        #[serde(rename = "maxConns")]
        _max_conns: u8,
    }
    assert_eq!(
        with_vars(&[]).get::<Db>("db").unwrap_err().to_string(),
        "`db.maxConns`: it is not set; give it a value in a config file, or as APP_DB__MAX_CONNS"
    );
}

#[test]
fn a_broken_file_names_its_line() {
    for (json, start) in [
        ("{\"a\": 1\n\"b\": 2}", "default.json:1: not valid JSON"),
        ("{\n\"a\": ", "default.json:2: not valid JSON"),
        ("{a: 1}", "default.json:1: not valid JSON"),
        ("{\"a\": 'b'}", "default.json:1: not valid JSON"),
        ("[]", "default.json:1: expected an object"),
        (
            "{\"a\": {\"b\": 1,\n\"b\": 2}}",
            "`a.b` from default.json:2: the key is set twice in one object, first at default.json:1",
        ),
        ("{\"a\": \"config:b\"}", "`a` from default.json:1: it refers to `b`, which is not set"),
        (
            "{\"a\": \"config:b\", \"b\": {\"c\": \"config:a\"}}",
            "`a.c` from default.json:1: it refers to `b`, which makes a cycle",
        ),
        ("{\"a\": \"import:./none.json\"}", "`a` from default.json:1: it imports none.json, but cannot read it"),
        (
            "{\"a\": \"import:./default.json\"}",
            "`a` from default.json:1: it imports default.json, but that makes a cycle",
        ),
    ] {
        assert!(error_in(json).starts_with(start), "{}", error_in(json));
    }
    assert!(
        Folder::with(&[("env.toml", "a = 1\na = 2")]).load_error().starts_with("`a` from env.toml:2: not valid TOML")
    );

    let latin1 = Folder::with(&[]);
    latin1.write("default.json", b"{\"a\": \"caf\xe9\"}");
    assert_eq!(latin1.load_error(), "default.json: it is not valid UTF-8; save it in that encoding");
    assert!(
        latin1
            .sources(&[])
            .dir(".")
            .assign("port")
            .load()
            .unwrap_err()
            .to_string()
            .starts_with("--set: expected a key")
    );
}

#[test]
fn an_unknown_key_or_a_near_miss_is_an_error_with_the_nearest_key() {
    assert_eq!(
        error_in(r#"{"server": {"idelTimeout": 1}}"#),
        "`server.idelTimeout` from default.json:1: unknown key; did you mean `idleTimeout`?"
    );
    assert!(error_in(r#"{"server": {"timeout": 1}}"#).ends_with("the nearest is `idleTimeout`, of idleTimeout, ports"));
    assert_eq!(error_in(r#"{"prot": 1}"#), "`prot` from default.json:1: unknown key; did you mean `port`?");
    assert!(error_in(r#"{"server.idleTimeout": 1, "server": {}}"#).contains("nest it"));
    assert!(error_in(r#"{"shutdown_delay": 1}"#).ends_with("did you mean `shutdownDelay`?"));
}

#[test]
fn what_nothing_read_is_a_warning_with_the_nearest_key() {
    let json = r#"{"ports": [], "shutdown": {"a": 1, "b": 2}, "server": {}, "base": 1, "port": "config:base"}"#;
    let folder = Folder::with(&[("default.json", json), ("secret.d/unused", "x"), ("local.yaml", "")]);
    let config =
        folder.sources(&[("APP_SERVER_IDLE_TIMEOUT", "1"), ("APP_ENV", "test"), ("LOG_LEVEL", "warn")]).load().unwrap();
    config.get::<Top>("").unwrap();
    config.get::<Vec<u16>>("ports").unwrap();
    config.refuse_near_misses().unwrap();
    assert!(config.is_unread("shutdown") && !config.is_unread("base") && !config.is_unread("absent"));
    assert_eq!(
        config.warnings().iter().map(|warning| folder.shorten(warning)).collect::<Vec<_>>(),
        [
            "local.yaml: it is not read; config files end in .json or .toml",
            "`server_idle_timeout` from the variable APP_SERVER_IDLE_TIMEOUT: nothing reads this key; \
             the nearest known key is `server.idleTimeout`, set by APP_SERVER__IDLE_TIMEOUT",
            "`shutdown` from default.json:1: nothing reads this key; the nearest known key is `shutdownDelay`",
        ]
    );
}

#[test]
fn what_kubernetes_injects_is_skipped_with_one_warning() {
    let link = "tcp://192.0.2.7:80";
    let config = with_vars(&[
        ("PORT", "3000"),
        ("APP_PORT", link),
        ("APP_PORT_80_TCP", link),
        ("APP_PORT_80_TCP_ADDR", "192.0.2.7"),
        ("APP_SERVICE_HOST", "192.0.2.7"),
        ("APP_SERVICE_PORT_HTTP", "80"),
        ("APP_ADMIN_PORT", link),
    ]);
    assert_eq!((config.get::<u16>("port").unwrap(), config.get::<Option<u16>>("adminPort").unwrap()), (3000, None));
    let [warning] = config.warnings().try_into().unwrap();
    assert!(warning.to_string().starts_with("skipped APP_ADMIN_PORT, APP_PORT, "), "{warning}");
}

#[test]
fn a_file_that_is_too_large_too_deep_or_explosive_is_refused() {
    let nested = |levels: usize| format!("{}1{}", "{\"a\":".repeat(levels), "}".repeat(levels));
    Folder::with(&[("default.json", &nested(64))]).load();
    assert!(error_in(&nested(65)).contains("limit of 64 levels"));
    assert!(error_in(&nested(100_000)).contains("nesting depth"));
    assert!(
        Folder::with(&[("default.toml", &format!("a = {}", "[".repeat(100_000)))])
            .load_error()
            .contains("not valid TOML")
    );

    Folder::with(&[("default.json", &" ".repeat(8 << 20))]).load();
    assert!(error_in(&" ".repeat((8 << 20) + 1)).contains("limit of 8 MiB"));

    let doubling: String =
        (0..30).map(|level| format!(r#""k{level}": ["config:k{0}", "config:k{0}"],"#, level + 1)).collect();
    assert!(error_in(&format!(r#"{{{doubling} "k30": "{}"}}"#, "x".repeat(100_000))).contains("64 MiB"));
}

#[test]
fn no_message_shows_a_secret() {
    #[derive(Debug, Deserialize)]
    #[serde(try_from = "String")]
    struct Picky;
    impl TryFrom<String> for Picky {
        type Error = String;
        fn try_from(text: String) -> Result<Self, String> {
            Err(format!("cannot use {text} (or {})", text.to_uppercase()))
        }
    }
    #[derive(Debug, Deserialize)]
    enum Choice {}

    let json = r#"{"plain": "hunter2", "copy": "config:plain", "linked": "config:secret.db", "apiToken": "hunter2",
        "url": "postgres://me:hunter2@db/x", "list": ["redis://:hun/ter2@cache", "db?password=hunter2&x=1", "https://hunter2@git/x",
        "/v1?api_key=hunter2&a=1&token=hunter2", "Server=x;Pwd=hunter2", "AccountKey=hunter2==", "Bearer hunter2"],
        "dbPass": "hunter2", "db_pwd": "hunter2", "sentryDsn": "hunter2", "signingKeys": ["hunter2"], "jwt": "hunter2"}"#;
    let folder = Folder::with(&[("default.json", json), ("secret.d/db", "hunter2,hunter2")]);
    let config = folder.load();
    let mut shown =
        vec![format!("{config:?} {:?} {:?}", folder.sources(&[("APP_A", "hunter2")]), config.get::<Secret>("copy"))];
    shown.push(config.get::<Secret<u8>>("copy").unwrap_err().to_string());
    for key in ["secret.db", "linked", "apiToken", "url"] {
        let errors = [
            config.get::<u8>(key).unwrap_err(),
            config.get::<Vec<u8>>(key).unwrap_err(),
            config.get::<Picky>(key).unwrap_err(),
            config.get::<Choice>(key).unwrap_err(),
            config.explain(&SettingError::new(key, format!("{:?} is bad", config.get::<String>(key).unwrap()))),
        ];
        assert!(errors.iter().all(|error| error.key().unwrap().starts_with(key) && error.origin().is_some()));
        shown.push(format!("{errors:?}"));
    }
    shown.push(format!("{:?} {:?}", config.entries(), config.warnings()));
    shown.push(Folder::with(&[("default.toml", "password = hunter2")]).load_error());
    shown.push(error_in(r#"{"password": hunter2}"#));
    shown.iter().for_each(|text| assert!(!text.to_lowercase().contains("ter2"), "{text}"));
    assert!(config.entries().iter().any(|entry| entry.value == "postgres://me:***@db/x"));
}
