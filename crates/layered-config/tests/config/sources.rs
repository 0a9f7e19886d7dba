use layered_config::{Config, Mode, Source, Sources};
use serde_json::{Value, json};

use crate::folder::*;

fn value(config: &Config, key: &str) -> Value {
    config.get(key).unwrap()
}

#[test]
fn each_source_beats_those_before_it() {
    let files =
        ["default.json", "staging.json", "env.d/B.json", "env.d/a.json", "env.json", "local.d/a.json", "local.json"];
    for last in 0..files.len() {
        let folder = Folder::with(&[("production.json", r#"{"port": "another mode"}"#)]);
        files[..=last].iter().for_each(|name| folder.write(name, json!({ "port": name }).to_string()));
        let config = folder.sources(&[("APP_ENV", "staging")]).defaults(json!({ "port": "code" })).load().unwrap();
        assert_eq!(value(&config, "port"), files[last]);
    }

    let folder = Folder::with(&[
        ("local.json", r#"{"port": 1, "secret": {"a": "file"}}"#),
        ("secret.d/a", "mounted"),
        ("x.toml", "port = 6"),
    ]);
    let port = |sources: Sources| sources.load().unwrap().get::<u16>("port").unwrap();
    let both = [("PORT", "2"), ("APP_PORT", "3")];
    assert_eq!(value(&folder.sources(&[("APP_SECRET", "a framework's")]).load().unwrap(), "secret.a"), "mounted");
    assert_eq!(port(folder.sources(&[("PORT", "")])), 1);
    assert_eq!(port(folder.sources(&both[..1])), 2);
    assert_eq!(port(folder.sources(&both)), 3);
    assert_eq!(port(folder.sources(&both).assign("port=4")), 4);
    assert_eq!(port(folder.sources(&both).set("port", 5)), 5);
    assert_eq!(port(folder.sources(&both).file(folder.path("x.toml"))), 6);
}

#[test]
fn objects_merge_and_everything_else_replaces() {
    let folder = Folder::with(&[
        ("default.json", r#"{"a": {"keep": 1, "list": [1, 2], "gone": {"x": 1}, "deep": {"x": 1}}}"#),
        ("local.toml", "a.list = [0x3]\na.deep.y = 1_000"),
        ("env.json", r#"{"a": {"gone": null}}"#),
    ]);
    let config = folder.load();
    assert_eq!(value(&config, "a"), json!({ "keep": 1, "list": [3], "gone": null, "deep": { "x": 1, "y": 1000 } }));
    assert_eq!(value(&config, "a:deep:y"), value(&config, "a.deep.y"));
    assert_eq!(folder.shorten(config.source("a.deep.y").unwrap()), "local.toml:2");
}

#[test]
fn the_mode_comes_from_app_env() {
    for (name, mode) in [
        ("DEV", Mode::Development),
        ("Prod", Mode::Production),
        ("test", Mode::Test),
        ("Canary", Mode::Other("canary".into())),
        ("", if cfg!(debug_assertions) { Mode::Development } else { Mode::Production }),
    ] {
        assert_eq!(*with_vars(&[("APP_ENV", name)]).mode(), mode);
    }
    let folder = Folder::with(&[("prod.json", r#"{"a": 1}"#)]);
    let sources =
        folder.sources(&[("APP_ENV", "production")]).mode(Mode::Test).defaults_in(Mode::Development, json!({ "b": 1 }));
    let config = sources.load().unwrap();
    assert_eq!((value(&config, "a"), value(&config, "b")), (json!(1), json!(null)));
    assert!(folder.sources(&[("APP_ENV", "../x")]).load().unwrap_err().to_string().contains("APP_ENV"));
}

#[test]
fn a_given_folder_must_exist_and_the_usual_one_need_not() {
    let folder = Folder::with(&[("default.json", r#"{"a": 1}"#)]);
    let from_variable = Sources::new()
        .dir("elsewhere")
        .vars([("APP_CONFIG_DIR", folder.path(""))])
        .package("shop", "1.2.3")
        .load()
        .unwrap();
    assert_eq!(value(&from_variable, "a"), 1);
    assert_eq!(folder.shorten(value(&from_variable, "config")), "\"\"");
    assert_eq!(value(&from_variable, "pkg"), json!({ "name": "shop", "version": "1.2.3" }));

    assert_eq!(value(&with_vars(&[]), "config"), "config");
    assert_eq!(
        Sources::new().vars([("APP_CONFIG_DIR", "nowhere")]).load().unwrap_err().to_string(),
        "the variable APP_CONFIG_DIR: there is no config folder nowhere; create it, or fix the path"
    );
}

#[test]
fn the_plain_variables_set_their_keys() {
    let names = [
        "STARTUP_DELAY",
        "SHUTDOWN_DELAY",
        "RUST_LOG",
        "LOG_LEVEL",
        "LOG_OUTPUT_MODE",
        "LOG_FILTER",
        "LOG_ENV",
        "LOG_SERVICE",
        "LOG_SYSTEM",
        "LOG_VERSION",
    ];
    let config = with_vars(&names.map(|name| (name, name)));
    assert_eq!(
        (value(&config, "startupDelay"), value(&config, "shutdownDelay")),
        (json!("STARTUP_DELAY"), json!("SHUTDOWN_DELAY"))
    );
    assert_eq!(
        value(&config, "log"),
        json!({
            "level": "LOG_LEVEL", "outputMode": "LOG_OUTPUT_MODE", "filter": "LOG_FILTER", "env": "LOG_ENV",
            "service": "LOG_SERVICE", "system": "LOG_SYSTEM", "version": "LOG_VERSION",
        })
    );
    assert_eq!(value(&with_vars(&[("RUST_LOG", "warn")]), "log.level"), "warn");
}

#[test]
fn the_prefix_is_a_setting_and_a_section_can_have_an_alias() {
    let config = Sources::new().prefix("SHOP").alias("old", "new").vars([
        ("SHOP_OLD__A", "1"),
        ("APP_NEW__B", "2"),
        ("SHOP_ENV", "test"),
    ]);
    let config = config.load().unwrap();
    assert_eq!((value(&config, "new"), config.mode()), (json!({ "a": "1" }), &Mode::Test));
    assert_eq!(config.source("new.a"), Some(&Source::Variable("SHOP_OLD__A".into())));
}

#[test]
fn json_and_toml_under_one_name_is_an_error() {
    for [json, toml] in [["local.json", "local.toml"], ["env.d/a.json", "env.d/a.toml"]] {
        let error = Folder::with(&[(json, ""), (toml, "")]).load_error();
        assert_eq!(error, format!("{json}: {toml} has the same place in the order; keep one of them"));
    }
}

#[cfg(unix)]
#[test]
fn folders_are_read_as_kubernetes_mounts_them() {
    let folder = Folder::with(&[("env.d/.hidden.json", "{"), ("env.d/sub.json/x.json", "{"), ("env.d/notes.txt", "{")]);
    folder.mount("env.d", "v1", "a.json", r#"{"key": "config:secret.tls.key"}"#);
    folder.mount("secret.d", "v1", "tls.key", " {\"not\": \"config:parsed\"}\r\n");
    folder.write("secret.d/store.p12", [0x30, 0x82, 0xff]);
    let config = folder.load();
    assert_eq!(value(&config, "key"), r#"{"not": "config:parsed"}"#);
    assert_eq!(value(&config, "secret:tls.key"), value(&config, "key"));
    assert_eq!(value(&config, "secret.tls"), json!(null));
    assert!(config.get::<String>("secret.store.p12").unwrap_err().to_string().contains("not text"));
}

#[test]
fn imports_and_references_are_resolved_in_files_only() {
    let folder = Folder::with(&[
        ("default.json", r#"{"base": "import:./parts/base.toml", "db": "config:base", "host": "config:db:host"}"#),
        ("parts/base.toml", "host = 'a'\nports = 'import:ports.json'"),
        ("parts/ports.json", "[1, 2]"),
    ]);
    let config = folder
        .sources(&[("APP_BASE__HOST", "b"), ("APP_DB__USER", "config:host")])
        .assign("x=import:y")
        .load()
        .unwrap();
    assert_eq!(value(&config, "db"), json!({ "host": "b", "ports": [1, 2], "user": "config:host" }));
    assert_eq!((value(&config, "host"), value(&config, "x")), (json!("b"), json!("import:y")));
}

#[test]
fn files_load_however_they_were_saved() {
    let clean = "{\n  \"greeting\": \"héllo 世界 // not a comment\",\n  \"tags\": [\"a\"]\n}\n";
    let utf16 =
        |to_bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{clean}").encode_utf16().flat_map(to_bytes).collect::<Vec<_>>();
    let expected: Value = serde_json::from_str(clean).unwrap();
    for (name, bytes) in [
        ("default.json", format!("\u{feff}{clean}").into_bytes()),
        ("default.json", utf16(u16::to_le_bytes)),
        ("default.json", utf16(u16::to_be_bytes)),
        ("default.json", clean.replace('\n', "\r\n").into()),
        ("default.json", format!("// é\r\n/* b */{}", clean.replace("\"a\"]", "\"a\",], // c")).into()),
        ("Default.JSON", clean.into()),
        ("default.toml", "\u{feff}# é\r\ngreeting = \"héllo 世界 // not a comment\"\r\ntags = [\"a\",]".into()),
    ] {
        let folder = Folder::with(&[("local.json", ""), ("env.json", " // nothing\n"), ("env.d/a.toml", "")]);
        folder.write(name, bytes);
        let config = folder.load();
        assert_eq!(
            (value(&config, "greeting"), value(&config, "tags")),
            (expected["greeting"].clone(), expected["tags"].clone())
        );
    }
    assert_eq!(value(&Folder::with(&[("default.toml", "a = '''x\r\ny'''")]).load(), "a"), "x\ny");
}
