//! Makes gRPC health say what `/ready` says.

use kit::{
    CancellationToken,
    probes::{LiveReadiness, Readiness},
};
use tonic_health::{ServingStatus, server::HealthReporter};

/// The whole server, and its one service.
const NAMES: [&str; 2] = ["", "demo.Greeter"];

/// Returns once the first status is set, and goes on in the background.
pub(crate) async fn follow(mut readiness: LiveReadiness, mut reporter: HealthReporter, shutdown: CancellationToken) {
    report(&reporter, readiness.changed().await).await;
    tokio::spawn(async move {
        while let Some(state) = shutdown.run_until_cancelled(readiness.changed()).await {
            report(&reporter, state).await;
        }
        // With no shutdown delay, the token can fire before the watcher is asked.
        report(&reporter, Readiness::Draining).await;
        // This ends the `Watch` streams, which would otherwise hold up the drain.
        for name in NAMES {
            reporter.clear_service_status(name).await;
        }
    });
}

async fn report(reporter: &HealthReporter, state: Readiness) {
    let status = if state == Readiness::Ready { ServingStatus::Serving } else { ServingStatus::NotServing };
    for name in NAMES {
        reporter.set_service_status(name, status).await;
    }
}
