#![doc = include_str!("../README.md")]

mod gate;
mod layer;
mod waiting;

use std::time::Duration;

pub use gate::{Gate, GateState, Hold};
pub use layer::{GateLayer, GateService};
pub use layer_core::{
    SettingError,
    task::{Failure, TaskResult, TaskRun},
};
pub use waiting::Limit;

layer_core::options! {
    /// Settings of a [`Gate`].
    pub struct GateOptions {
        /// Lets every request through. Tasks still run.
        pub disable: bool = false,
        /// How many tasks run at once.
        pub concurrency: usize = 1,
        /// How long a task may run. A bare number is milliseconds.
        #[serde(with = "layer_core::units::millis")]
        pub task_timeout: Duration = Duration::from_secs(60),
        /// How long a request may wait. A bare number is milliseconds.
        #[serde(with = "layer_core::units::millis")]
        pub max_timeout: Duration = Duration::from_secs(180),
        /// How many requests may wait.
        pub max_request: usize = 100,
        /// Path prefixes that never wait, such as `/grpc.health.v1.Health/`.
        pub open_paths: Vec<String> = Vec::new(),
    }
}
