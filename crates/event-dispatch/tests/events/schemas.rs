//! Schemas from code and from a folder.

use std::{fs, net::TcpListener};

use event_dispatch::{Error, Event, Schemas, Violation};
use serde_json::{Value, json};
use tempfile::TempDir;

fn folder(files: &[(&str, &[u8])]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, content) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    folder
}

/// Each violation's pointer and rule.
fn broken(schemas: &Schemas, event: Value) -> Vec<String> {
    match Event::from_json(event.to_string().as_bytes()).and_then(|event| schemas.validate(&event)) {
        Err(Error::Invalid(violations)) => violations.iter().map(|it| format!("{} {}", it.pointer, it.rule)).collect(),
        other => other.map(|()| Vec::new()).unwrap(),
    }
}

fn order(data: Value) -> Value {
    json!({ "name": "ORDER", "operation": "Create", "data": data })
}

#[test]
fn a_folder_gives_events_scope_metadata_and_shared_definitions_however_it_was_saved() {
    let create = r#"{"properties": {"items": {"items": {"$ref": "../my common.json#/$defs/count"}}, "a/b": {"$ref": "https://example.com/email"}}}"#;
    let wide: Vec<u8> = "\u{feff}{\"required\": [\"tenant\"]}\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let folder = folder(&[
        ("Order/create.JSON", create.replace("my common", "my%20common").as_bytes()),
        ("Order/notes.txt", b"not a schema"),
        (".git/broken.json", b"{"),
        ("my common.json", "\u{feff}{\"$defs\": {\"count\": {\"minimum\": 1}}}".as_bytes()),
        ("email.json", br#"{"$schema": "http://json-schema.org/draft-07/schema#", "$id": "https://example.com/email", "format": "email"}"#),
        ("scope.json", &wide),
        ("metadata.json", br#"{"type": "object"}"#),
    ]);
    let schemas = Schemas::from_dir(folder.path()).unwrap();
    assert_eq!(broken(&schemas, order(json!({ "items": [1], "a/b": "ann@example.com" }))), [""; 0]);
    let mut bad = order(json!({ "items": [1, 0], "a/b": "hunter2" }));
    (bad["scope"], bad["metadata"]) = (json!({}), json!(1));
    let mut found = broken(&schemas, bad.clone());
    found.sort();
    assert_eq!(found, ["/data/a~1b format", "/data/items/1 minimum", "/metadata type", "/scope required"]);
    assert!(
        !schemas
            .validate(&Event::from_json(bad.to_string().as_bytes()).unwrap())
            .unwrap_err()
            .to_string()
            .contains("hunter2")
    );
    assert_eq!(broken(&schemas, order(json!({ "items": vec![0; 500] }))).len(), 100);
}

#[test]
fn a_broken_schema_names_its_file_and_no_reference_is_fetched() {
    let (listener, outside) = (TcpListener::bind("127.0.0.1:0").unwrap(), folder(&[("any.json", b"true")]));
    listener.set_nonblocking(true).unwrap();
    let remote = json!({ "$ref": format!("http://{}/any.json", listener.local_addr().unwrap()) });
    let local = json!({ "$ref": format!("file://{}/any.json", outside.path().display()) });
    let meta = json!({ "$schema": format!("http://{}/meta.json", listener.local_addr().unwrap()) });
    for schema in
        [remote, local, meta, json!({ "type": "thing" }), json!({ "pattern": "(" }), json!({ "$ref": "#/nowhere" })]
    {
        let error =
            Schemas::from_dir(folder(&[("order/create.json", schema.to_string().as_bytes())]).path()).unwrap_err();
        assert!(error.problem().contains("order/create.json: "), "{error}");
        assert!(Schemas::default().event("order", "create", schema).unwrap_err().problem().contains("order/create"));
    }
    assert!(listener.accept().is_err());

    for (files, words) in [
        (&[("order/create.json", &b"{"[..])][..], "create.json: it is not JSON"),
        (&[("order/create.json", b"\xff")], "create.json: save it as UTF-8"),
        (&[("order/a b.json", b"true")], "no operation's name"),
        (
            &[("order/create.json", br#"{"$ref": "../common.json"}"#), ("common.json", br#"{"type": 1}"#)],
            "common.json: at /type",
        ),
        (&[("create.json", b"true")], "has no <name>/<operation>.json"),
    ] {
        let error = Schemas::from_dir(folder(files).path()).unwrap_err();
        assert!(error.problem().contains(words), "{error}");
    }
    assert!(Schemas::from_dir("nowhere").unwrap_err().problem().starts_with("cannot read nowhere"));
}

#[test]
fn an_events_own_shape_and_a_custom_check_count_too() {
    let schemas =
        Schemas::default().event("order", "create", json!(true)).unwrap().check_with(|event| match event.data.get() {
            "13" => Err(Violation::new("/data", "lucky", "not that one")),
            "0" => panic!("division by zero"),
            _ => Ok(()),
        });
    let deep = (0..200).fold(json!(1), |inner, _| json!([inner]));
    for (event, expected) in [
        (order(json!(null)), &[][..]),
        (order(json!(13)), &["/data lucky"]),
        (order(json!(0)), &[" check"]),
        (order(deep), &["/data json"]),
        (json!({ "name": "order", "operation": "create" }), &[" shape"]),
        (json!({ "name": "order", "operation": "create", "data": 1, "metdata": 1 }), &["/metdata shape"]),
        (
            json!({ "id": "", "name": "a b", "operation": "create", "data": 1, "from": "x" }),
            &["/id pattern", "/name pattern"],
        ),
    ] {
        assert_eq!(broken(&schemas, event), expected);
    }
}
