//! HMAC-SHA256, as deliveries and signed API requests use it.

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

/// The HMAC-SHA256 of `parts`, one after the other.
pub fn hmac_sha256(key: &[u8], parts: &[&[u8]]) -> [u8; 32] {
    let mut mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    for part in parts {
        mac.update(part);
    }
    mac.finalize().into_bytes().into()
}

/// What a signed API request carries, in hex, as `X-WHost-Signature`.
pub fn request_signature(
    secret: &str,
    method: &str,
    path: &str,
    timestamp: &str,
    nonce: &str,
    body: &[u8],
) -> [u8; 32] {
    let [method, path, timestamp, nonce] = [method, path, timestamp, nonce].map(str::as_bytes);
    let parts = [
        method, b"\n", path, b"\n", timestamp, b"\n", nonce, b"\n", body,
    ];
    hmac_sha256(secret.as_bytes(), &parts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hmac_matches_rfc_4231() {
        let mac = hmac_sha256(b"Jefe", &[b"what do ya want ", b"for nothing?"]);
        assert_eq!(
            hex::encode(mac),
            "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843"
        );
    }

    #[test]
    fn a_request_signs_five_lines_with_no_line_end_after_the_last() {
        assert_eq!(
            request_signature("key", "POST", "/a?b=c", "17", "once", b"{}"),
            hmac_sha256(b"key", &[b"POST\n/a?b=c\n17\nonce\n{}"])
        );
    }
}
