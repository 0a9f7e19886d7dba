/// The name and version of a service, for its logs, its metrics and `pkg` in its config.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Package {
    pub(crate) name: &'static str,
    pub(crate) version: &'static str,
}

impl Package {
    /// [`package!`](crate::package!) calls this with what Cargo.toml says.
    pub const fn new(name: &'static str, version: &'static str) -> Self {
        Self { name, version }
    }
}

/// The [`Package`] of the crate that calls it.
#[macro_export]
macro_rules! package {
    () => {
        $crate::Package::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"))
    };
}
