//! What is served, and which settings are refused.

use layer_contract::{
    App,
    support::{GrpcCode, call, get},
};
use robots::{RobotsLayer, RobotsOptions};
use tower::Layer;

layer_contract::suite!(RobotsLayer::default());

async fn served(options: RobotsOptions, path: &str) -> String {
    call(RobotsLayer::new(options).unwrap().layer(App::default()), get(path)).await.into_body()
}

#[tokio::test]
async fn crawlers_are_turned_away_by_default() {
    let response = call(RobotsLayer::default().layer(App::default()), get("/robots.txt")).await;
    assert_eq!(response.headers()["content-type"], "text/plain; charset=utf-8");
    assert_eq!(response.body(), "User-agent: *\nDisallow: /\n");
}

#[tokio::test]
async fn built_in_rules_stay_beside_custom_ones() {
    let options = RobotsOptions::default().add_rule("mine", ["# café", "Sitemap: /s.xml"]);
    assert_eq!(served(options.clone().rule("mine"), "/robots.txt").await, "# café\nSitemap: /s.xml\n");
    assert_eq!(served(options.clone().rule("allow"), "/robots.txt").await, "User-agent: *\nDisallow:\n");
    assert_eq!(served(options.add_rule("disallow", ["replaced"]), "/robots.txt").await, "replaced\n");
}

#[tokio::test]
async fn the_route_moves_turns_off_and_mounts() {
    let moved = RobotsOptions::default().path("/bots");
    assert!(served(moved.clone(), "/bots").await.starts_with("User-agent"));
    assert_eq!(served(moved, "/robots.txt").await, "hello");
    assert_eq!(served(RobotsOptions::default().disable(true), "/robots.txt").await, "hello");

    let router = axum::Router::new().route_service("/mounted", RobotsLayer::default().route());
    assert!(call(router, get("/mounted")).await.body().starts_with("User-agent"));
}

#[tokio::test]
async fn early_replies_keep_the_contract() {
    layer_contract::early_reply_frees_the_permit(RobotsLayer::default(), get("/robots.txt")).await;
    layer_contract::refuses_grpc_with(RobotsLayer::default(), get("/robots.txt"), GrpcCode::Unimplemented).await;
}

#[test]
fn bad_settings_are_named() {
    let error = |options| RobotsLayer::new(options).unwrap_err().to_string();
    assert_eq!(
        error(RobotsOptions::default().rule("deny")),
        "`rule`: there is no rule \"deny\"; use one of allow, disallow, or add it to `rules`"
    );
    assert!(error(RobotsOptions::default().add_rule("mine", ["a\nb"])).starts_with("`rules.mine`"));
    assert!(error(RobotsOptions::default().add_rule("mine", ["a\rb"])).starts_with("`rules.mine`"));
    assert!(error(RobotsOptions::default().path("robots.txt")).starts_with("`path`"));
}

#[cfg(feature = "serde")]
#[test]
fn options_are_one_serde_struct() {
    layer_contract::options_are_one_serde_struct::<RobotsOptions>(&["disable", "path", "rule", "rules"]);
}
