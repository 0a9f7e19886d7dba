//! Real folders, read through the public API.

mod errors;
mod folder;
mod sources;
mod types;
mod watching;

layer_contract::suite!(layered_config::LiveConfig::new(folder::with_vars(&[])).layer());
