//! Black-box tests of the built `outhook` binary, a module per topic.
//!
//! Servers use SQLite, or a fresh PostgreSQL database each when `OUTHOOK_TEST_POSTGRES` is set.
//! Tests that need more than Rust are ignored here; `scripts/test` runs them all.

mod answers;
mod cli;
mod cluster;
mod connections;
mod crash;
mod deploy;
mod fairness;
mod guard;
mod proxy;
mod queue;
mod receivers;
mod support;
