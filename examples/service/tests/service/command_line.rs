use layer_contract::support::{Ended, Launch};

use crate::{FOREVER, service};

async fn run(launch: Launch, args: &[&str]) -> Ended {
    launch.args(args).spawn().ended().await
}

#[tokio::test]
async fn help_and_version_need_no_valid_config_and_bad_usage_exits_with_2() {
    let broken = || service().file("default.json", "{");
    let help = run(broken(), &["--help"]).await;
    assert!(
        help.code == Some(0)
            && ["--set", "--check-config", "--print-config", "--probe"].iter().all(|flag| help.stdout.contains(flag))
    );
    assert_eq!(run(broken(), &["--version"]).await.stdout, format!("service {}\n", env!("CARGO_PKG_VERSION")));
    for args in [&["--prot"][..], &["--probe", "soon"], &["--set", "port"], &["--check-config", "--print-config"]] {
        let ended = run(service(), args).await;
        assert!(ended.code == Some(2) && ended.stderr.matches("error:").count() == 1, "{ended:?}");
    }
}

#[tokio::test]
async fn set_beats_the_variables() {
    let service =
        service().env("APP_DEMO__TAGS", "a").args(&["--set", "demo.tags=b,c", "--set=demo:greeting=1=2"]).ready().await;
    assert_eq!(service.get("/settings").await.body(), r#"{"greeting":"1=2","tags":["b","c"],"maxItems":10}"#);
}

#[tokio::test]
async fn check_config_covers_the_apps_sections_and_starts_nothing() {
    let running = service().listening().await;
    let beside_it = service()
        .env("PORT", running.addr.port().to_string())
        .env("APP_DEMO__WARMUP", FOREVER)
        .env("APP_COLOUR", "red");
    let valid = run(beside_it, &["--check-config"]).await;
    assert_eq!((valid.code, valid.stdout.as_str()), (Some(0), "The config is valid in production mode.\n"));
    assert!(valid.stderr.starts_with("warning: `colour`"), "{valid:?}");

    let idle = run(service(), &["--check-config", "--set", "http.clientIpHeader=x-real-ip"]).await;
    assert!(idle.code == Some(0) && idle.stderr.starts_with("warning: `http.clientIpHeader`"), "{idle:?}");

    let invalid = run(service(), &["--check-config", "--set", "demo.maxItems=many"]).await;
    assert!(invalid.code == Some(2) && invalid.stderr.starts_with("error: `demo.maxItems` from --set"), "{invalid:?}");
}

#[tokio::test]
async fn print_config_gives_each_value_with_its_source_and_no_secret() {
    let json =
        r#"{"demo": {"greeting": "config:secret.motto"}, "db": {"password": "hunter2", "url": "pg://me:hunter2@db"}}"#;
    let ended = run(
        service().file("default.json", json).file("secret.d/motto", "hunter2"),
        &["--print-config", "--set", "demo.maxItems=3"],
    )
    .await;
    assert!(ended.code == Some(0) && !format!("{ended:?}").contains("hunter2"), "{ended:?}");
    let has = |start: &str, end: &str| ended.stdout.lines().any(|line| line.starts_with(start) && line.ends_with(end));
    assert!(
        has("port = \"0\" ", "# the variable PORT")
            && has("drainTimeout = \"20s\" ", "# the defaults")
            && has("demo.maxItems = ", "# --set")
    );
    assert!(has("demo.greeting = \"***\" ", "secret.d/motto") && has("db.url = \"pg://me:***@db\" ", "default.json:1"));
}

#[tokio::test]
async fn probe_exits_with_0_or_1() {
    let starting = service().env("APP_DEMO__WARMUP", FOREVER).env("APP_HTTP__PING__PATH", "/alive").listening().await;
    let port = starting.addr.port().to_string();
    let probe =
        async |name| run(service().env("PORT", &port).env("APP_HTTP__PING__PATH", "/alive"), &["--probe", name]).await;
    assert_eq!((probe("ping").await.code, probe("health").await.code), (Some(0), Some(0)));
    let unready = probe("ready").await;
    assert_eq!((unready.code, unready.stderr.as_str()), (Some(1), "error: /ready answered 503 starting\n"));
    starting.terminate().await;
    assert_eq!(probe("ping").await.code, Some(1));
}

#[tokio::test]
async fn probe_finds_the_admin_port_and_a_unix_socket() {
    let on_socket = service().env("APP_HOST", "unix:.socket").spawn();
    on_socket.prints("\"ready\"").await;
    let host = format!("unix:{}", on_socket.path(".socket").display());
    assert_eq!(run(service().env("APP_HOST", &host), &["--probe", "ready"]).await.code, Some(0));

    // The only URL that this one prints is the admin port's.
    let with_admin = service().env("APP_HOST", "unix:.socket").env("APP_ADMIN_PORT", "0").ready().await;
    let prober = service().env("APP_HOST", "unix:.socket").env("APP_ADMIN_PORT", with_admin.addr.port().to_string());
    assert_eq!(run(prober, &["--probe", "ready"]).await.code, Some(0));
}
