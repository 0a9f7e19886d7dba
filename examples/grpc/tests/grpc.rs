//! A real tonic client against the real process.
#![cfg(unix)]

use demo::{Person, greeter_client::GreeterClient};
use layer_contract::support::{Launch, Process, Signal, soon, until};
use serde_json::json;
use tonic::{Code, transport::Channel};
use tonic_health::pb::{HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient};

#[allow(unreachable_pub, reason = "generated code")]
mod demo {
    tonic::include_proto!("demo");
}

fn grpc() -> Launch {
    Launch::new(env!("CARGO_BIN_EXE_grpc")).env("APP_DRAIN_TIMEOUT", "1h")
}

async fn channel(server: &Process) -> Channel {
    Channel::from_shared(format!("http://{}", server.addr)).unwrap().connect().await.unwrap()
}

fn person(name: &str) -> Person {
    Person { name: name.into() }
}

#[tokio::test]
async fn the_client_the_log_and_the_metrics_agree_on_each_status() {
    let server = grpc().ready().await;
    let mut client = GreeterClient::new(channel(&server).await);
    let greeted = client.say_hello(person("you")).await.unwrap();
    let id = greeted.metadata().get("x-request-id").unwrap().to_str().unwrap().to_owned();
    assert_eq!(greeted.into_inner().text, "Hello, you");
    assert_eq!(client.say_hello(person("")).await.unwrap_err().code(), Code::InvalidArgument);
    let panicked = client.say_hello(person("panic")).await.unwrap_err();
    assert_eq!((panicked.code(), panicked.message()), (Code::Internal, "Internal Server Error"));

    let mut greetings = client.keep_greeting(person("you")).await.unwrap().into_inner();
    assert!(greetings.message().await.unwrap().is_some() && greetings.message().await.unwrap().is_some());
    assert_eq!(greetings.message().await.unwrap_err().code(), Code::DataLoss);

    let expected = [("SayHello", 200, 0), ("SayHello", 400, 3), ("SayHello", 500, 13), ("KeepGreeting", 500, 15)];
    let metrics = server.get("/metrics").await.into_body();
    let events = server.terminate().await.events();
    let mut closing = events.iter().filter(|event| !event["grpcStatus"].is_null());
    for (method, status, code) in expected {
        let path = format!("/demo.Greeter/{method}");
        assert!(
            metrics.contains(&format!(r#"route="{path}",status="{status}",grpc_status="{code}"}} 1"#)),
            "{metrics}"
        );
        let event = closing.next().unwrap();
        assert_eq!(json!([event["path"], event["status"], event["grpcStatus"]]), json!([path, status, code]));
    }
    assert_eq!(events.iter().find(|event| event["msg"] == "greeting someone").unwrap()["reqId"], id);
}

#[tokio::test]
async fn a_shut_gate_refuses_with_unavailable() {
    let server = grpc().env("APP_DEMO__WARMUP", "1h").env("APP_HTTP__GATE__MAX_REQUEST", "0").listening().await;
    assert_eq!(
        GreeterClient::new(channel(&server).await).say_hello(person("you")).await.unwrap_err().code(),
        Code::Unavailable
    );
    assert!(server.get("/metrics").await.body().contains(r#"status="503",grpc_status="14"} 1"#));
    server.prints(r#""status":503,"grpcStatus":14"#).await;
    let health = HealthClient::new(channel(&server).await).check(HealthCheckRequest::default()).await;
    assert_eq!(health.unwrap().into_inner().status(), ServingStatus::NotServing);
}

#[tokio::test]
async fn health_follows_the_drain_and_its_watchers_do_not_hold_it_up() {
    let ask = || HealthCheckRequest { service: "demo.Greeter".into() };
    for delay in ["0", "1h"] {
        let server = grpc().env("SHUTDOWN_DELAY", delay).ready().await;
        let mut client = HealthClient::new(channel(&server).await);
        until(async || client.check(ask()).await.unwrap().into_inner().status() == ServingStatus::Serving).await;
        let mut changes = client.watch(ask()).await.unwrap().into_inner();
        assert_eq!(changes.message().await.unwrap().unwrap().status(), ServingStatus::Serving);

        server.signal(Signal::TERM);
        assert_eq!(soon(changes.message()).await.unwrap().unwrap().status(), ServingStatus::NotServing);
        if delay == "0" {
            assert_eq!(server.ended().await.code, Some(0));
        } else {
            let newcomer = HealthClient::new(channel(&server).await).check(ask()).await;
            assert_eq!(newcomer.unwrap().into_inner().status(), ServingStatus::NotServing);
        }
    }
}
