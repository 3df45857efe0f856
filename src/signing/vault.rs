//! Encryption of stored secrets under the master key.
//!
//! A sealed value is a format byte, a salt, a nonce, and the AES-256-GCM ciphertext with its tag.
//! Random nonces under one key are safe for only about four billion messages, which a busy server
//! can reach, so each value has a key of its own, derived from the master key and the salt.

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use secrecy::{ExposeSecret, SecretBox};

use super::mac::hmac_sha256;

const FORMAT: u8 = 1;
const SALT_LEN: usize = 16;

pub struct Vault {
    master_key: SecretBox<[u8; 32]>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("a stored secret cannot be decrypted: the master key is wrong, or the value is damaged")]
pub struct WrongKey;

impl Vault {
    pub fn new(master_key: &[u8; 32]) -> Vault {
        Vault {
            master_key: SecretBox::new(Box::new(*master_key)),
        }
    }

    /// Encrypts `plain` so that it opens only for the same `purpose`.
    pub fn seal(&self, purpose: &str, plain: &[u8]) -> Vec<u8> {
        let (salt, nonce): ([u8; SALT_LEN], [u8; NONCE_LEN]) = rand::random();
        let mut text = plain.to_vec();
        let tag = self
            .key(&salt)
            .seal_in_place_separate_tag(Nonce::from(&nonce), Aad::from(purpose), &mut text)
            .expect("AES-GCM seals anything under 64 GiB");
        [&[FORMAT][..], &salt, &nonce, &text, tag.as_ref()].concat()
    }

    pub fn open(&self, purpose: &str, sealed: &[u8]) -> Result<Vec<u8>, WrongKey> {
        let rest = sealed.strip_prefix(&[FORMAT]).ok_or(WrongKey)?;
        let (salt, rest) = rest.split_first_chunk::<SALT_LEN>().ok_or(WrongKey)?;
        let (nonce, text) = rest.split_first_chunk::<NONCE_LEN>().ok_or(WrongKey)?;
        let mut text = text.to_vec();
        let length = self
            .key(salt)
            .open_in_place(Nonce::from(nonce), Aad::from(purpose), &mut text)
            .map_err(|_| WrongKey)?
            .len();
        text.truncate(length);
        Ok(text)
    }

    fn key(&self, salt: &[u8; SALT_LEN]) -> LessSafeKey {
        let key = hmac_sha256(self.master_key.expose_secret(), &[b"outhook vault", salt]);
        LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &key).expect("the key has 32 bytes"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_opens_only_with_its_key_and_purpose() {
        let vault = Vault::new(&[1; 32]);
        for plain in [&b""[..], b"hunter2"] {
            let sealed = vault.seal("secret", plain);
            assert_eq!(vault.open("secret", &sealed).unwrap(), plain);
            assert_eq!(vault.open("headers", &sealed), Err(WrongKey));
            assert_eq!(Vault::new(&[2; 32]).open("secret", &sealed), Err(WrongKey));
        }
    }

    #[test]
    fn sealing_hides_the_value_and_that_two_are_equal() {
        let vault = Vault::new(&[1; 32]);
        let sealed = vault.seal("secret", b"hunter2");
        assert!(!sealed.windows(7).any(|window| window == b"hunter2"));
        assert_ne!(sealed, vault.seal("secret", b"hunter2"));
    }

    #[test]
    fn any_damage_or_truncation_is_noticed() {
        let vault = Vault::new(&[1; 32]);
        let sealed = vault.seal("secret", b"hunter2");
        for position in 0..sealed.len() {
            let mut damaged = sealed.clone();
            damaged[position] ^= 1;
            assert_eq!(vault.open("secret", &damaged), Err(WrongKey));
            assert_eq!(vault.open("secret", &sealed[..position]), Err(WrongKey));
        }
    }
}
