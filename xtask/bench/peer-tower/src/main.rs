//! Serves the tuned tower stack, or with the argument `bare`, the app alone.

#[tokio::main]
async fn main() -> std::io::Result<()> {
    if std::env::args().any(|argument| argument == "bare") {
        return peer_tower::serve(peer_tower::app()).await;
    }
    peer_tower::install_logs();
    peer_tower::serve(peer_tower::stack()).await
}
