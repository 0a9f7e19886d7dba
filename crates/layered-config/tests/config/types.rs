use std::{collections::BTreeMap, time::Duration};

use layer_contract::support::seeded;
use layered_config::{Sources, units};
use proptest::prelude::*;
use serde::Deserialize;

use crate::folder::*;

#[test]
fn a_variable_finds_its_key_in_any_case_style() {
    #[derive(Debug, PartialEq, Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Db {
        max_conns: u8,
        #[serde(rename = "idleTime")]
        idle_time: u8,
        #[serde(rename = "read-only")]
        read_only: bool,
    }
    let vars = [
        ("APP_DB__MAX_CONNS", "1"),
        ("APP_DB__IDLE_TIME", "2"),
        ("APP_DB__READ_ONLY", "Yes"),
        ("APP_SHUTDOWN_DELAY", "3"),
    ];
    let folder = Folder::with(&[("default.json", r#"{"db": {"max_conns": 9, "idleTime": 9}}"#)]);
    for config in [with_vars(&vars), folder.sources(&vars).load().unwrap()] {
        assert_eq!(config.get::<Db>("db").unwrap(), Db { max_conns: 1, idle_time: 2, read_only: true });
        assert_eq!(config.get::<u8>("shutdownDelay").unwrap(), 3);
    }
    let config = Sources::new().vars(vars).assign("db.idleTime=4").load().unwrap();
    assert_eq!(config.get::<Db>("db").unwrap().idle_time, 4);
}

#[test]
fn text_is_converted_by_the_type_that_reads_it() {
    let folder = Folder::with(&[("default.json", r#"{"port": "8080", "size": 3.0, "byPort": {"80": "web"}}"#)]);
    let config = folder
        .sources(&[("APP_PIN", "004217"), ("APP_NAME", "true"), ("APP_NONE", ""), ("APP_MAP", r#"{"a": 1}"#)])
        .load()
        .unwrap();
    assert_eq!(config.get::<String>("pin").unwrap(), "004217");
    assert_eq!(config.get::<u32>("pin").unwrap(), 4217);
    assert_eq!(config.get::<serde_json::Value>("name").unwrap(), "true");
    assert_eq!(config.get::<u16>("port").unwrap(), 8080);
    assert_eq!(config.get::<u8>("size").unwrap(), 3);
    assert_eq!(config.get::<Option<u16>>("none").unwrap(), None);
    assert_eq!(config.get::<BTreeMap<String, f32>>("map").unwrap(), [("a".into(), 1.0)].into());
    assert_eq!(config.get::<BTreeMap<u16, String>>("byPort").unwrap(), [(80, "web".into())].into());
}

#[test]
fn text_is_a_list_only_for_a_list() {
    for (text, list) in [
        ("a, b", &["a", "b"][..]),
        ("a", &["a"]),
        ("", &[]),
        (r#" ["a,b", "c"]"#, &["a,b", "c"]),
        ("[::1],localhost", &["[::1]", "localhost"]),
    ] {
        let config = with_vars(&[("APP_ORIGINS", text)]);
        assert_eq!(config.get::<Vec<String>>("origins").unwrap(), list);
        assert_eq!(config.get::<String>("origins").unwrap(), text);
    }
    assert!(
        with_vars(&[("APP_A", r#"["a" "b"]"#)]).get::<Vec<String>>("a").unwrap_err().to_string().contains("valid JSON")
    );
    assert!(with_vars(&[("APP_A", "1,2,3")]).get::<(u8, u8)>("a").unwrap_err().to_string().contains("2 items"));
}

#[test]
fn enums_read_by_name_or_as_one_key() {
    #[derive(Debug, PartialEq, Deserialize)]
    #[serde(rename_all = "camelCase")]
    enum Store {
        InMemory,
        Disk { size: u8 },
    }
    assert_eq!(with_vars(&[("APP_STORE", "IN_MEMORY")]).get::<Store>("store").unwrap(), Store::InMemory);
    assert_eq!(with_vars(&[("APP_STORE__DISK__SIZE", "3")]).get::<Store>("store").unwrap(), Store::Disk { size: 3 });
    let error = with_vars(&[("APP_STORE", "tape")]).get::<Store>("store").unwrap_err();
    assert!(error.to_string().ends_with("expected one of inMemory, disk, found \"tape\""), "{error}");
}

#[test]
fn durations_need_a_unit_unless_the_key_takes_milliseconds() {
    #[derive(Debug, Deserialize)]
    struct Limits {
        window: Duration,
        #[serde(with = "units::millis")]
        delay: Duration,
        #[serde(with = "units::size")]
        size: u64,
    }
    let folder = Folder::with(&[("default.json", r#"{"a": {"window": "1.5s", "delay": 1500, "size": 1048576}}"#)]);
    for vars in [&[][..], &[("APP_A__DELAY", "1500"), ("APP_A__SIZE", "1MiB")], &[("APP_A__DELAY", "1.5s")]] {
        let limits: Limits = folder.sources(vars).load().unwrap().get("a").unwrap();
        assert_eq!((limits.window.as_millis(), limits.delay.as_millis(), limits.size), (1500, 1500, 1 << 20));
    }
    assert_eq!(
        folder.sources(&[]).set("a.window", 60).load().unwrap().get::<Limits>("a").unwrap_err().to_string(),
        "`a.window` from an override in code: expected a duration with its unit, such as \"500ms\" or \"20s\", found 60"
    );
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_key_is_set_by_its_variable_and_text_arrives_unchanged(
        path in prop::collection::vec(prop::collection::vec("[a-z][a-z0-9]{3,5}", 1..3), 1..4),
        joint in "[_-]?",
        text in "\\PC*",
    ) {
        let key = path.iter().map(|words| words.join(&joint)).collect::<Vec<_>>().join(".");
        let name = format!("APP_{}", path.iter().map(|words| words.join("_")).collect::<Vec<_>>().join("__").to_uppercase());
        prop_assert_eq!(&with_vars(&[(&name, &text)]).get::<String>(&key).unwrap(), &text);
        let assigned = Sources::new().vars([(name, "earlier")]).assign(format!("{key}={text}")).load().unwrap();
        prop_assert_eq!(assigned.get::<String>(&key).unwrap(), text);
    }

    #[test]
    fn odd_names_and_text_never_panic(name in "APP_[A_.:é]{0,6}", text in "[\\[\\]{}:@/,é\"a=]{0,8}") {
        if let Ok(config) = Sources::new().vars([(&name, &text)]).assign(format!("a{text}=1")).load() {
            let key = name["APP_".len()..].to_lowercase();
            let _ = (config.get::<Vec<u8>>(&key), config.get::<BTreeMap<String, bool>>(&key), config.warnings());
            prop_assert!(!config.entries().is_empty());
        }
    }
}
