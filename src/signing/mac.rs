//! HMAC-SHA256, as deliveries and signed API requests use it.

use std::ops::RangeInclusive;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

const STANDARD_KEY_BYTES: RangeInclusive<usize> = 24..=64;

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

/// The HMAC key inside a Standard Webhooks secret. The error never quotes the secret.
pub fn standard_key(secret: &str) -> Result<Vec<u8>, String> {
    let refuse = |cause: &str| {
        format!("a standard secret is whsec_ and the base64 of 24 to 64 bytes, but {cause}")
    };
    let encoded = secret
        .strip_prefix("whsec_")
        .ok_or_else(|| refuse("this one does not start with whsec_"))?;
    // The official libraries take a secret with or without its padding.
    let key = STANDARD_NO_PAD
        .decode(encoded.trim_end_matches('='))
        .map_err(|_| refuse("what follows whsec_ is not base64"))?;
    if !STANDARD_KEY_BYTES.contains(&key.len()) {
        return Err(refuse(&format!("this one holds {} bytes", key.len())));
    }
    Ok(key)
}

#[cfg(test)]
mod tests {
    use base64::engine::general_purpose::STANDARD;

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

    #[test]
    fn a_standard_secret_holds_24_to_64_bytes() {
        let secret = |length| format!("whsec_{}", STANDARD.encode(vec![7; length]));
        assert_eq!(standard_key(&secret(24)), Ok(vec![7; 24]));
        assert_eq!(standard_key(&secret(64)), Ok(vec![7; 64]));
        assert_eq!(
            standard_key(secret(32).trim_end_matches('=')),
            Ok(vec![7; 32])
        );
        for (secret, cause) in [
            (secret(23).as_str(), "23 bytes"),
            (secret(65).as_str(), "65 bytes"),
            ("whsec_not base64", "not base64"),
            ("a-plain-secret-of-some-length", "does not start with"),
        ] {
            assert!(standard_key(secret).unwrap_err().contains(cause), "{cause}");
        }
    }
}
