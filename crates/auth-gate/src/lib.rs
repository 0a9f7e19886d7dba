#![doc = include_str!("../README.md")]

mod api_keys;
#[cfg_attr(not(feature = "jwt"), path = "no_jwt.rs")]
mod jwt;
mod layer;
mod options;
mod rules;

pub use layer::{AuthLayer, AuthService};
pub use layer_core::{BoxError, Identity, Secret, SettingError};
pub use options::{ApiKeys, AuthOptions, JwtOptions};
