//! `outhook serve` as an operator meets it.

mod https;
mod secrets;
mod settings;
mod start;
