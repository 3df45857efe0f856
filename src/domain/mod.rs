//! Parsed types and pure decisions. Nothing here does I/O; time is an argument.

pub mod access;
pub mod address;
pub mod audit;
pub mod catalog;
pub mod decision;
pub mod delivery;
pub mod endpoint;
pub mod endpoint_input;
pub mod error;
pub mod event;
pub mod ids;
pub mod json;
pub mod pace;
pub mod paging;
pub mod profile;
pub mod receipt;
pub mod routing;
pub mod secrets;
pub mod target;
pub mod text;
pub mod time;

/// The same cases on every run, so that a failure can be repeated.
#[cfg(test)]
pub fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(8470),
        failure_persistence: None,
        ..Default::default()
    }
}
