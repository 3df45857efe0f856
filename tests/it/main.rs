//! Black-box tests of the built `outhook` binary, a module per topic.
//!
//! Servers use SQLite, or a fresh PostgreSQL database each when `OUTHOOK_TEST_POSTGRES` is set.
//! Tests that need more than Rust are ignored here; `scripts/test` runs them all.

mod cluster;
mod crash;
mod fairness;
mod queue;
mod support;
