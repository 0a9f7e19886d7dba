//! Takes the process's subscriber, so it is a test binary of its own.

use std::sync::mpsc::{Sender, channel};

use tracing_subscriber::{Layer, Registry, layer::Context};

struct Targets(Sender<&'static str>);

impl Layer<Registry> for Targets {
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, Registry>) {
        self.0.send(event.metadata().target()).unwrap();
    }
}

#[tokio::test]
async fn an_apps_own_tracing_layer_hears_what_the_level_lets_through() {
    let (sender, targets) = channel();
    let kit = kit::testing::builder()
        .config(|sources| sources.set("log.level", "req_log=info"))
        .tracing_layer(Targets(sender))
        .build();
    kit::testing::start_with(kit, axum::Router::new()).await.unwrap().get("/").await;
    assert_eq!(targets.try_iter().collect::<Vec<_>>(), ["req_log"]);
}
