#![doc = include_str!("../README.md")]

mod audit;
mod config;
mod de;
mod disk;
mod error;
mod folder;
mod keys;
mod layer;
mod live;
mod mode;
mod node;
mod parse;
mod redact;
mod references;
mod sources;
mod switch;
mod variables;
mod watch;

pub use config::{Config, Entry};
pub use error::ConfigError;
pub use layer::{ConfigLayer, ConfigService};
pub use layer_core::{Secret, SettingError, units};
pub use live::{Live, LiveConfig};
pub use mode::Mode;
pub use node::Source;
pub use sources::Sources;
pub use switch::Switch;
pub use watch::ChangeOptions;
