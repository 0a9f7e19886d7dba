//! A whole production service.

use axum::{Router, routing::get};
use kit::Kit;

#[tokio::main]
async fn main() -> kit::Exit {
    let app = Router::new().route("/hello", get(|| async { "hi" }));
    Kit::new(kit::package!()).serve(app).await
}
