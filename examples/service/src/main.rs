//! Every feature of the preset, on axum.

mod routes;
mod settings;
mod streams;

use std::path::PathBuf;

use kit::{Check, Exit, Kit, TaskResult, lifecycle::Handle};

use crate::{routes::AppState, settings::Demo};

#[tokio::main]
async fn main() -> Exit {
    run().await.into()
}

async fn run() -> Result<Exit, Exit> {
    let kit = Kit::builder(kit::package!())
        .config(settings::with_bundled_folder)
        .log_filter("onlyJedi", |line| line.contains_key("jedi"))
        .command_line()
        .build();
    let state = AppState {
        demo: kit.subscribe::<Demo>("demo")?,
        user_lookups: kit.metrics().counter_by("user_lookups", "Users that were looked up", ["result"])?,
        shutdown: kit.shutdown_token(),
    };

    let (demo, warmup, handle) = (state.demo.clone(), state.demo.get().warmup, kit.handle());
    let kit = kit
        .check("db", Check::new(move || check_db(demo.get().db_down_file.clone())))
        .per_request(|head, _id| routes::Language::of(head))
        .on_start("warm up", async move {
            tokio::time::sleep(warmup).await;
            Ok(())
        })
        .task("show the URLs", show_urls(handle))
        .on_stop("say goodbye", async {
            tracing::info!("goodbye");
            Ok(())
        });
    let (router, document) = routes::router(state).split_for_parts();
    Ok(kit.openapi(document).serve(router).await)
}

/// Stands in for a database's ping.
async fn check_db(down_file: Option<PathBuf>) -> TaskResult {
    match down_file {
        Some(file) if tokio::fs::try_exists(&file).await? => Err(format!("{} exists", file.display()).into()),
        _ => Ok(()),
    }
}

async fn show_urls(handle: Handle) -> TaskResult {
    if let Some(addr) = handle.addr().await {
        for path in ["/docs", "/hello", "/users/1", "/settings", "/fail", "/sse"] {
            tracing::info!("try http://localhost:{}{path}", addr.port());
        }
    }
    Ok(())
}
