//! Signatures, the keys behind them, and the encryption of stored secrets.

mod mac;
pub mod verify;

pub use mac::{hmac_sha256, request_signature, standard_key};
