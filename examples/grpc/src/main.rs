//! tonic under the whole preset. gRPC, the probes and the metrics share one port.

mod greeter;
mod health;

use std::time::Duration;

use kit::{Exit, Kit};
use tonic::service::Routes;

#[tokio::main]
async fn main() -> Exit {
    run().await.into()
}

async fn run() -> Result<Exit, Exit> {
    let kit = Kit::builder(kit::package!())
        // Like any probe, health must answer while the gate is shut.
        .config(|sources| sources.set("http.gate.openPaths", ["/grpc.health.v1.Health/"]))
        .command_line()
        .build();
    let warmup: Option<Duration> = kit.section("demo.warmup")?;
    let (reporter, health) = tonic_health::server::health_reporter();
    health::follow(kit.probes().subscribe(), reporter, kit.shutdown_token()).await;

    let kit = kit.on_start("warm up", async move {
        tokio::time::sleep(warmup.unwrap_or_default()).await;
        Ok(())
    });
    Ok(kit.serve(Routes::new(health).add_service(greeter::service())).await)
}
