//! Black-box tests of the built `outhook` binary, a module per topic.
//!
//! Servers use SQLite, or a fresh PostgreSQL database each when `OUTHOOK_TEST_POSTGRES` is set.
//! Tests that need more than Rust are ignored here; `scripts/test` runs them all.

mod alerts;
mod answers;
mod api;
mod backup;
mod cli;
mod cluster;
mod connections;
mod controls;
mod copy_to;
mod crash;
mod delivery;
mod deploy;
mod explain;
mod fairness;
mod guard;
mod hadi;
mod hsm;
mod idempotency;
mod monitoring;
mod panel;
mod profiles;
mod proxy;
mod queue;
mod receiver_signals;
mod receivers;
mod replay;
mod retention;
mod routes;
mod serve;
mod signing_keys;
mod support;
mod tenants;
