use layer_contract::support::{Launch, Process, soon, until};

use crate::{FOREVER, PROGRAM, send};

/// No timeout comes to the rescue.
fn cramped() -> Launch {
    let launch = Launch::with_descriptors(PROGRAM, 256);
    ["HEADER", "IDLE", "BODY"]
        .iter()
        .fold(launch, |launch, name| launch.env(&format!("APP_SERVER__{name}_TIMEOUT"), FOREVER))
}

async fn ping_under_300_clients_that_sent(service: &Process, bytes: &str) {
    let mut clients = Vec::new();
    for _ in 0..300 {
        clients.push(send(service, bytes).await);
    }
    for _ in 0..3 {
        assert_eq!(soon(service.get("/ping")).await.status(), 200, "{bytes:?}");
    }
    drop(clients);
    until(async || service.get("/hello").await.status() == 200).await;
}

#[tokio::test]
async fn ping_answers_while_300_stalled_clients_press_on_256_descriptors() {
    let service = cramped().ready().await;
    let half_a_body = "POST /echo HTTP/1.1\r\ncontent-type: application/json\r\ncontent-length: 9\r\n\r\n[";
    for bytes in ["", "GET /hello HTTP/1.1\r\nho", "GET /hello HTTP/1.1\r\n\r\n", half_a_body] {
        ping_under_300_clients_that_sent(&service, bytes).await;
    }
    assert!(!service.terminate().await.stdout.contains("cannot accept"));
}

#[tokio::test]
async fn ping_answers_while_the_app_is_saturated() {
    let slow = "GET /slow?ms=3600000 HTTP/1.1\r\n\r\n";
    ping_under_300_clients_that_sent(&cramped().ready().await, slow).await;
    ping_under_300_clients_that_sent(&crate::service().env("APP_SERVER__MAX_IN_FLIGHT", "8").ready().await, slow).await;
}

#[tokio::test]
async fn out_of_descriptors_it_backs_off_says_so_once_and_recovers() {
    let service = cramped().env("APP_SERVER__MAX_CONNECTIONS", "1000").ready().await;
    ping_under_300_clients_that_sent(&service, "").await;
    assert_eq!(service.terminate().await.stdout.matches("cannot accept").count(), 1);
}
