//! One suite for every broker, and what only Redis or HTTP can do.
#![cfg(unix)]

mod harness;
mod intake;
mod redis_faults;
mod schemas;
mod suite;
