//! Signatures worked out apart from the product's own code.

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

pub fn hmac_sha256(key: &[u8], message: &[u8]) -> Vec<u8> {
    let mut mac = Hmac::<Sha256>::new_from_slice(key).unwrap();
    mac.update(message);
    mac.finalize().into_bytes().to_vec()
}

/// The value of `X-WHost-Webhook-Signature`.
pub fn whost_signature(secret: &str, timestamp: &str, body: &[u8]) -> String {
    let content = [timestamp.as_bytes(), b".", body].concat();
    let digest = hmac_sha256(secret.as_bytes(), &content);
    format!("sha256={}", hex::encode(digest))
}

/// The value of `X-WHost-Signature`.
pub fn request_signature(
    secret: &str,
    method: &str,
    path: &str,
    timestamp: i64,
    nonce: &str,
    body: &[u8],
) -> String {
    let head = format!("{method}\n{path}\n{timestamp}\n{nonce}\n");
    let content = [head.as_bytes(), body].concat();
    hex::encode(hmac_sha256(secret.as_bytes(), &content))
}

pub fn unix_now() -> i64 {
    jiff::Timestamp::now().as_second()
}
