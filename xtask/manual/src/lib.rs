//! Each Rust block of the README and of `docs/` is a doctest of this crate.

#[cfg(doctest)]
include!(concat!(env!("OUT_DIR"), "/pages.rs"));
