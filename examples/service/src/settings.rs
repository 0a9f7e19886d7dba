use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use kit::Sources;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The `demo` section. `/settings` shows the first three fields.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Demo {
    greeting: String,
    tags: Vec<String>,
    max_items: u32,
    /// The length of a start hook.
    #[serde(skip_serializing)]
    #[schema(ignore, value_type = String)]
    pub(crate) warmup: Duration,
    /// The check `db` fails while this file exists.
    #[serde(skip_serializing)]
    #[schema(ignore, value_type = String)]
    pub(crate) db_down_file: Option<PathBuf>,
}

impl Default for Demo {
    fn default() -> Self {
        Self { greeting: "Hello".into(), tags: Vec::new(), max_items: 10, warmup: Duration::ZERO, db_down_file: None }
    }
}

/// `cargo run` may start in any folder of the workspace, so with no `./config`, this example's own is used.
pub(crate) fn with_bundled_folder(sources: Sources) -> Sources {
    let bundled = Path::new(env!("CARGO_MANIFEST_DIR")).join("config");
    if bundled.is_dir() && !Path::new("config").is_dir() { sources.dir(bundled) } else { sources }
}
