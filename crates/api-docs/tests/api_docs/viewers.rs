//! Scalar, Redoc and Swagger UI.

use std::{fs, process::Command};

use api_docs::{DocsOptions, Viewer};
use axum::{Router, routing::get};
use layer_contract::support::Browser;

use crate::harness::{LIBRARY, fetch, serve, with_page};

const CDN: &str = "https://cdn.jsdelivr.net/npm/";
const HASH: &str = "sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU=";

/// The path at the CDN and the hash of each file that the viewer's page loads by default.
async fn pins(viewer: Viewer) -> Vec<(String, String)> {
    let page = fetch(&with_page(LIBRARY, DocsOptions::default().viewer(viewer)).build().unwrap(), "/docs").await;
    let policy = page.headers()["content-security-policy"].to_str().unwrap();
    let pin = |rest: &str| {
        let [file, " integrity=", hash, ..] = rest.split('"').collect::<Vec<_>>()[..] else {
            panic!("no hash in {rest}")
        };
        assert!(policy.contains(&format!("{CDN}{file};")), "{policy}");
        (file.into(), hash.into())
    };
    page.body().split(CDN).skip(1).map(pin).collect()
}

/// A file of an npm package, from its path at the CDN.
fn from_npm(path: &str) -> Vec<u8> {
    let version_at = path.rfind('@').unwrap();
    let (package, file) = path.split_at(version_at + path[version_at..].find('/').unwrap());
    let folder = tempfile::tempdir().unwrap();
    let run = |command: &mut Command| {
        let output = command.current_dir(&folder).output().unwrap();
        assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    let archive = run(Command::new("npm").args(["pack", "--prefer-offline", "--ignore-scripts", package]));
    run(Command::new("tar").args(["xzf", archive.trim(), &format!("package{file}")]));
    fs::read(folder.path().join(format!("package{file}"))).unwrap()
}

/// The package is served from a second origin under the pinned hash, so a wrong pin fails too.
async fn renders(viewer: Viewer) {
    let (pins, mut cdn) = (pins(viewer).await, Router::new());
    for (path, _) in &pins {
        let content_type = if path.ends_with(".css") { "text/css" } else { "text/javascript; charset=utf-8" };
        cdn = cdn.route(
            &format!("/{path}"),
            get(([("content-type", content_type), ("access-control-allow-origin", "*")], from_npm(path))),
        );
    }
    let cdn = serve(cdn).await;
    let options =
        pins.iter().fold(DocsOptions::default().viewer(viewer), |options, (path, hash)| match path.ends_with(".css") {
            true => options.style_url(format!("{cdn}/{path}")).style_integrity(hash),
            false => options.viewer_url(format!("{cdn}/{path}")).viewer_integrity(hash),
        });
    // The viewers give up on a reference that leads nowhere.
    let document = LIBRARY
        .replace("schemas/Room", "schemas/Item")
        .replace(r##""$ref": "#/components/responses/Gone""##, r#""description": "Taken""#);
    let site = async |options| serve(Router::new().layer(with_page(&document, options).build().unwrap())).await;

    let (origin, mut browser) = (site(options.clone()).await, Browser::start().await);
    browser.open(&format!("{origin}/docs?version=v2")).await;
    browser.until("document.body.textContent.includes('Search the catalogue')").await;
    assert_eq!(browser.eval("document.body.textContent.includes('Replace a cover')").await, false);
    for answered in browser.events("Network.responseReceived") {
        let url = answered["response"]["url"].as_str().unwrap();
        assert!([&origin, &cdn, "data:", "blob:"].iter().any(|start| url.starts_with(start)), "{url}");
    }

    browser.open(&format!("{}/docs", site(options.viewer_integrity(HASH)).await)).await;
    browser.until("document.body?.textContent.includes('The viewer did not load')").await;
}

#[tokio::test]
#[ignore = "needs Chromium and npm"]
async fn needs_chromium_needs_npm_each_viewer_renders_from_its_package() {
    for viewer in [Viewer::Scalar, Viewer::Redoc, Viewer::Swagger] {
        renders(viewer).await;
    }
}

#[test]
fn your_own_copy_needs_a_plain_url_and_a_hash() {
    let redoc = || DocsOptions::default().viewer(Viewer::Redoc);
    let own = |url: &str| redoc().viewer_url(url).viewer_integrity(HASH);
    assert!(with_page(LIBRARY, own("/static/redoc.js")).build().is_ok());
    for (options, setting) in [
        (redoc().viewer_url("/redoc.js"), "docs.viewerIntegrity"),
        (redoc().viewer_integrity(HASH), "docs.viewerIntegrity"),
        (own("/redoc.js").viewer_integrity("sha384-short"), "docs.viewerIntegrity"),
        (own("https://example.com/a;script-src"), "docs.viewerUrl"),
        (own("javascript:alert(1)"), "docs.viewerUrl"),
        (own("/redoc.js").viewer(None), "docs.viewerUrl"),
        (own("/swagger.js").viewer(Viewer::Swagger), "docs.styleUrl"),
        (redoc().style_url("/a.css"), "docs.styleUrl"),
    ] {
        assert_eq!(with_page(LIBRARY, options).build().unwrap_err().setting(), setting);
    }
}
