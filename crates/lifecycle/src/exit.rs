use std::{
    fmt,
    io::{self, Write},
    process::{ExitCode, Termination},
};

use layer_core::{BoxError, SettingError, task::cause_chain};

/// How a service ended. Return it from `main`: it prints its message, if it has one, and sets the exit code.
///
/// | Code | Meaning |
/// |---|---|
/// | 0 | A clean stop |
/// | 1 | A failure at run time: a port in use, a failed hook or task, a stop timeout |
/// | 2 | Bad config or usage |
/// | 75 | A stop for a config change |
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use = "return it from `main`, or a failure goes unnoticed"]
pub struct Exit {
    code: u8,
    failures: Vec<String>,
}

impl Exit {
    /// A clean stop.
    pub const CLEAN: Self = Self { code: 0, failures: Vec::new() };

    /// A stop so that a supervisor restarts the service on its new config.
    pub const CONFIG_CHANGED: Self = Self { code: 75, failures: Vec::new() };

    /// A failure at run time.
    pub fn failure(message: impl fmt::Display) -> Self {
        Self { code: 1, failures: vec![message.to_string()] }
    }

    /// Bad config or usage.
    pub fn bad_config(message: impl fmt::Display) -> Self {
        Self { code: 2, failures: vec![message.to_string()] }
    }

    /// The exit code.
    pub fn code(&self) -> u8 {
        self.code
    }

    /// The first failure sets the code, and every failure keeps its message.
    pub(crate) fn merge(&mut self, later: Self) {
        if self.failures.is_empty() && later.code != 0 {
            self.code = later.code;
        }
        self.failures.extend(later.failures);
    }
}

impl fmt::Display for Exit {
    /// A line per failure.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.failures.join("\n"))
    }
}

impl std::error::Error for Exit {}

impl Termination for Exit {
    fn report(self) -> ExitCode {
        for failure in &self.failures {
            let _ = writeln!(io::stderr(), "error: {failure}");
        }
        self.code.into()
    }
}

impl From<SettingError> for Exit {
    fn from(error: SettingError) -> Self {
        Self::bad_config(error)
    }
}

/// An `Exit` keeps its code, a bad setting has 2, and any other error 1.
impl From<BoxError> for Exit {
    fn from(error: BoxError) -> Self {
        match error.downcast::<Self>() {
            Ok(exit) => *exit,
            Err(error) if error.is::<SettingError>() => Self::bad_config(error),
            Err(error) => Self::failure(cause_chain(&*error)),
        }
    }
}

/// For a set-up function that uses `?`: `async fn main() -> Exit { run().await.into() }`.
impl<E: Into<Exit>> From<Result<Exit, E>> for Exit {
    fn from(result: Result<Exit, E>) -> Self {
        result.unwrap_or_else(Into::into)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_error_of_a_set_up_function_gives_its_code() {
        let exit = |error: BoxError| Exit::from(Err::<Exit, _>(error));
        assert_eq!(exit(Exit::CONFIG_CHANGED.into()), Exit::CONFIG_CHANGED);
        assert_eq!(exit(SettingError::new("port", "no").into()), Exit::bad_config("`port`: no"));
        assert_eq!(exit(io::Error::other("no pool").into()), Exit::failure("no pool"));
    }
}
