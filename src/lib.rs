//! Outhook is a webhook dispatcher in one binary and one file.
//!
//! The library's public part is the receiver's side: [`verify`] checks that a request came
//! from Outhook and gives back its envelope.

mod api;
mod cli;
mod config;
mod dispatch;
mod domain;
mod metrics;
mod outbound;
mod panel;
#[cfg(test)]
mod panic_test;
mod server;
mod service;
mod signing;
mod store;

pub use signing::verify;

/// The binary's entry point, and no part of the library's interface.
#[doc(hidden)]
pub use cli::run as run_cli;
