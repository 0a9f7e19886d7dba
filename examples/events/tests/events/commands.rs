//! Each command, as an operator uses it.

use crate::*;

async fn row(redis: &RedisServer, name: &str) -> Option<Vec<String>> {
    let table = output(redis, "status").await;
    table
        .lines()
        .find(|line| line.starts_with(name))
        .map(|line| line.split_whitespace().skip(1).map(Into::into).collect())
}

#[tokio::test]
async fn with_no_arguments_it_demonstrates_in_memory() {
    let ended = Launch::new(PROGRAM).spawn().ended().await;
    let told = [
        "billing succeeds at attempt 2",
        "every service has handled it",
        "known already",
        "/data/quantity breaks `minimum`",
    ];
    assert!(ended.code == Some(0) && told.iter().all(|words| ended.stdout.contains(words)), "{ended:?}");
}

#[tokio::test]
async fn a_broken_schema_is_a_start_up_error_that_names_its_file() {
    let launch = Launch::new(PROGRAM).file("schemas/order/create.json", r#"{"type": "thing"}"#).args(&[
        "dispatcher",
        "--schemas",
        "schemas",
    ]);
    let ended = launch.spawn().ended().await;
    assert!(ended.code == Some(2) && ended.stderr.contains("schemas/order/create.json: at /type"), "{ended:?}");
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn needs_redis_server_events_wait_flow_and_show_in_the_status() {
    let redis = RedisServer::start().await;
    let exact = r#"{"id":"big","name":"Order","operation":"CREATE","data":{"item":"é\u00e9", "quantity":123456789012345678901,"none":[]},"requestId":"r-1"}"#;
    assert_eq!(publish(&redis, format!("{exact}\n{}", order(1, 1))).await.code, Some(0));
    assert_eq!(row(&redis, "(dispatcher)").await.unwrap()[..2], ["0", "2"]);
    let dispatcher = taking_events(events(&redis, "dispatcher")).await;
    until(async || row(&redis, "(parked)").await.is_some_and(|row| row[1] == "2" && row[3] == "order")).await;

    let mail = taking_events(events(&redis, "consume --service mail --events order,user")).await;
    until(async || ids(&mail.stdout()).count() == 2).await;
    assert!(mail.stdout().contains(&exact.replace("\"r-1\"", "\"r-1\",\"from\":\"till\"")), "{}", mail.stdout());
    until(async || row(&redis, "mail").await.unwrap() == ["1", "0", "-", "order,user", "-"]).await;
    let ended = mail.terminate().await;
    let lines: Vec<Value> = ended.stderr.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let line = lines.iter().find(|line| line["eventId"] == "big").unwrap();
    let fields = ["msg", "transaction", "name", "operation", "from", "to", "reqId"].map(|field| &line[field]);
    assert_eq!(
        (ended.code, fields.map(|field| field.as_str().unwrap())),
        (Some(0), ["event handled", "till/big", "Order", "CREATE", "till", "mail", "r-1"])
    );

    publish(&redis, order(2, 1)).await;
    until(async || row(&redis, "mail").await.unwrap()[..2] == ["0", "1"]).await;
    assert_eq!(output(&redis, "forget --service mail --events user").await, "0 waiting events discarded\n");
    assert_eq!(row(&redis, "mail").await.unwrap()[3], "order");
    assert_eq!(output(&redis, "forget --service mail").await, "1 waiting events discarded\n");
    assert_eq!(
        (row(&redis, "mail").await, events(&redis, "forget --service mail").spawn().ended().await.code),
        (None, Some(1))
    );
    assert_eq!(dispatcher.terminate().await.code, Some(0));
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn needs_redis_server_publish_names_each_bad_line_and_reads_files_as_people_save_them() {
    let redis = RedisServer::start().await;
    let huge = format!("{{\"name\":\"order\",\"operation\":\"create\",\"data\":\"{}\"}}\n", "x".repeat(2 << 20));
    let input = [&order(1, 1), "{oops\n", "\n", &huge, "{\"name\":\"order\",\"data\":1}\n", &order(2, 0), &order(3, 1)]
        .concat();
    let ended =
        with_input(events(&redis, &format!("publish --service till --schemas {SCHEMAS}")), input).spawn().ended().await;
    let told = [
        "line 2: ",
        "line 4: the event's payload is over 1 MiB",
        "missing field `operation`",
        "line 6: invalid event: /data/quantity",
        "2 stored",
    ];
    assert!(ended.code == Some(1) && told.iter().all(|words| ended.stderr.contains(words)), "{ended:?}");

    let windows = format!("\u{feff}{}", [order(1, 1), order(3, 1)].concat().trim_end().replace('\n', "\r\n"));
    for bytes in [windows.clone().into_bytes(), windows.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        assert_eq!(publish(&redis, bytes).await.stderr, "2 stored, 2 of them known already\n");
    }
    let uncast = with_input(events(&redis, "publish --service till --casts user"), order(4, 1)).spawn().ended().await;
    assert!(uncast.code == Some(1) && uncast.stderr.contains("does not cast \"order\""));
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn needs_redis_server_dead_letters_are_listed_replayed_and_purged() {
    let redis = RedisServer::start().await;
    let (strict, mail) = (
        taking_events(events(&redis, "dispatcher")).await,
        taking_events(events(&redis, "consume --service mail --events order")).await,
    );
    publish(&redis, [order("a", 0), order("b", -1)].concat()).await;
    until(async || output(&redis, "dead list").await.lines().count() == 2).await;
    let letter: Value = serde_json::from_str(&output(&redis, "dead list --transaction till/a").await).unwrap();
    assert!(
        letter["event"]["data"]["quantity"] == 0
            && letter["reason"].as_str().unwrap().contains("/data/quantity breaks `minimum`"),
        "{letter}"
    );
    assert_eq!((output(&redis, "dead purge --service mail").await.trim(), mail.stdout().trim()), ("0 purged", ""));
    assert_eq!(output(&redis, "dead purge --transaction till/b").await, "1 purged\n");

    strict.terminate().await;
    let _lenient = taking_events(events(&redis, "dispatcher --schemas .").file("order/create.json", "true")).await;
    assert_eq!(output(&redis, "dead replay").await, "1 replayed\n");
    until(async || ids(&mail.stdout()).eq(["a"])).await;
    assert_eq!(output(&redis, "dead list").await, "");
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn needs_redis_server_a_consumer_whose_output_is_closed_stops_and_acknowledges_nothing() {
    let (redis, (reader, writer)) = (RedisServer::start().await, std::io::pipe().unwrap());
    let (_dispatcher, mut closed) =
        (events(&redis, "dispatcher").spawn(), events(&redis, "consume --service mail --events order"));
    closed.command.stdout(writer).env("APP_EVENTS__MAX_ATTEMPTS", "1");
    drop(reader);
    publish(&redis, order(1, 1)).await;
    let ended = closed.spawn().ended().await;
    assert!(ended.code == Some(1) && ended.stderr.contains("cannot write to standard output"), "{ended:?}");
    events(&redis, "consume --service mail --events order").spawn().prints("\"id\":\"1\"").await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn needs_redis_server_a_consumer_whose_output_is_full_still_stops() {
    let (redis, (_reader, writer)) = (RedisServer::start().await, std::io::pipe().unwrap());
    let (_dispatcher, mut unread) =
        (events(&redis, "dispatcher").spawn(), events(&redis, "consume --service mail --events order"));
    unread.command.stdout(writer);
    let unread = taking_events(unread).await;
    publish(&redis, order(1, 1).replace("tea", &"a".repeat(500_000))).await;
    let pending = ["XPENDING", "{shop}:events:v1:inbox:mail", "main", "-", "+", "1"];
    until(async || !redis.ask::<Vec<(String, String, u64, u64)>>(&pending).await.is_empty()).await;
    let ended = unread.terminate().await;
    assert!(ended.code == Some(0) && ended.stderr.contains("events unfinished"), "{ended:?}");
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn needs_redis_server_a_dispatcher_has_probes_and_metrics_on_an_admin_port() {
    let (redis, port) = (RedisServer::start().await, spare_port());
    let mut dispatcher =
        taking_events(events(&redis, "dispatcher").args(&["--set", &format!("adminPort={port}")])).await;
    dispatcher.addr.set_port(port);
    until(async || dispatcher.get("/metrics").await.body().contains("events_backlog{queue=\"intake\"} 0")).await;
    assert_eq!(dispatcher.get("/ready").await.status(), 200);
    assert_eq!(dispatcher.terminate().await.code, Some(0));
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn needs_redis_server_one_that_may_evict_events_is_refused_by_every_command() {
    let redis = RedisServer::with("--maxmemory-policy allkeys-lru").await;
    for command in ["dispatcher", "consume --service mail --events order", "publish --service till", "status"] {
        let ended = with_input(events(&redis, command), order(1, 1)).spawn().ended().await;
        assert!(ended.code == Some(1) && ended.stderr.contains("allkeys-lru"), "{ended:?}");
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn needs_redis_server_overrides_count_on_both_sides_of_the_command() {
    let redis = RedisServer::start().await;
    let url = format!("redis.url={}", redis.url());
    let before = ["--set", "events.prefix=first", "--set", &url];
    let launch = Launch::new(PROGRAM).args(&before).args(&["publish", "--service", "till"]);
    let ended = with_input(launch.args(&["--set", "events.prefix=last"]), order(1, 1)).spawn().ended().await;
    assert_eq!(ended.code, Some(0), "{ended:?}");
    assert_eq!(redis.ask::<u32>(&["XLEN", "{last}:events:v1:intake"]).await, 1);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn needs_redis_server_on_tls_is_used_only_with_a_trusted_certificate() {
    let (certificate, stranger, port) = (Certificate::generate(), Certificate::generate(), spare_port());
    let (cert, key) = (certificate.cert.display(), certificate.key.display());
    let tls = format!("--tls-port {port} --tls-cert-file {cert} --tls-key-file {key} --tls-auth-clients no");
    let redis = RedisServer::with(&tls).await;
    let run = async |trusted: &Certificate, args: &[&str]| {
        let launch = Launch::new(PROGRAM).args(args).args(&["--redis", &format!("rediss://localhost:{port}")]);
        with_input(launch.env("SSL_CERT_FILE", &trusted.cert), order(1, 1)).spawn().ended().await
    };
    let refused = run(&stranger, &["status"]).await;
    assert!(refused.code == Some(1) && refused.stderr.contains("invalid peer certificate"), "{refused:?}");
    let published = run(&certificate, &["publish", "--service", "till"]).await;
    assert_eq!(published.code, Some(0), "{published:?}");
    assert_eq!(redis.ask::<u32>(&["XLEN", "{kit}:events:v1:intake"]).await, 1);
}
