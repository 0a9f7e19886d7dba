//! The usual wrong uses, each of which must get a short compiler error that shows the way.

use crate::{Result, install::Outside};

const MAX_LINES: usize = 35;

/// A statement, and what its error must say.
const MISTAKES: [(&str, &str); 9] = [
    ("kit.serve(Router::<()>::new().into_make_service()).await;", "no `into_make_service`"),
    (
        "kit::lifecycle::Lifecycle::new(Default::default()).unwrap().serve(Router::<u8>::new()).await;",
        "needs its state",
    ),
    ("kit.serve(Router::<u8>::new()).await;", "needs `with_state` first"),
    ("kit.serve(|| async { \"hi\" }).await;", "is not an app that `kit` can serve"),
    ("kit.on_start(\"migrate\", || async { Ok(()) });", "is not a future"),
    ("kit.on_start(\"migrate\", async {});", "resolves to `Result<(), "),
    ("kit.check(\"db\", || async { Ok(()) });", "expected `Check`"),
    ("let _: Router = Router::new().layer(CorsLayer::new(CorsOptions::default()));", "CorsLayer, SettingError>"),
    ("let _ = CorsOptions { credentials: true, ..Default::default() };", "non-exhaustive"),
];

pub(crate) fn check(outside: &Outside<'_>, dependencies: &str) -> Result {
    for (statement, advice) in MISTAKES {
        let imports = "#![allow(unused)]\nuse axum::Router;\nuse kit::cors_glob::*;";
        let program = format!("{imports}\nasync fn run(kit: kit::Kit) {{\n    {statement}\n}}\nfn main() {{}}\n");
        outside.write_project(dependencies, &program)?;
        let errors = String::from_utf8(outside.command("cargo build --quiet").output()?.stderr)?;
        if !errors.contains(advice) || errors.matches("error[").count() != 1 || errors.lines().count() > MAX_LINES {
            return Err(format!(
                "`{statement}` should get one error, with {advice:?}, of {MAX_LINES} lines:\n{errors}"
            )
            .into());
        }
    }
    Ok(())
}
