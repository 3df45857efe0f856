//! The headers that identify and sign one attempt.

use std::sync::Arc;

use anyhow::Context;
use awc::http::header::{HeaderName, HeaderValue, USER_AGENT};
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, Ed25519KeyPair};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use parking_lot::RwLock;
use sha2::{Digest, Sha256};

use super::hsm::{Hsm, HsmKey, HsmSettings};
use super::keys::{Algorithm, PrivateKey, ServerKey};
use super::mac::hmac_sha256;
use crate::domain::secrets::standard_key;

static WHOST_AGENT: HeaderValue = HeaderValue::from_static("WHost-Webhook/1.0");
static WHOST_EVENT: HeaderName = HeaderName::from_static("x-whost-webhook-event");
static WHOST_EVENT_ID: HeaderName = HeaderName::from_static("x-whost-webhook-event-id");
static WHOST_DELIVERY_ID: HeaderName = HeaderName::from_static("x-whost-webhook-delivery-id");
static WHOST_TIMESTAMP: HeaderName = HeaderName::from_static("x-whost-webhook-timestamp");
static WHOST_SIGNATURE: HeaderName = HeaderName::from_static("x-whost-webhook-signature");

static AGENT: HeaderValue =
    HeaderValue::from_static(concat!("Outhook/", env!("CARGO_PKG_VERSION")));
static ID: HeaderName = HeaderName::from_static("webhook-id");
static TIMESTAMP: HeaderName = HeaderName::from_static("webhook-timestamp");
static SIGNATURE: HeaderName = HeaderName::from_static("webhook-signature");
static KEY_ID: HeaderName = HeaderName::from_static("webhook-key-id");

type Header = (HeaderName, HeaderValue);

#[derive(Clone, Copy)]
pub enum Scheme<'a> {
    Whost { secret: &'a str },
    Standard { secrets: &'a [&'a str] },
    Ed25519,
    Es256,
}

pub struct Message<'a> {
    pub endpoint_id: &'a str,
    pub event_id: &'a str,
    pub event_type: &'a str,
    pub delivery_id: &'a str,
    /// Unix seconds.
    pub timestamp: i64,
    pub body: &'a [u8],
}

pub struct Signer {
    keys: RwLock<Arc<[LoadedKey]>>,
    hsm: Option<Hsm>,
}

struct LoadedKey {
    kid: String,
    algorithm: Algorithm,
    expires_at: Option<i64>,
    pair: Pair,
}

enum Pair {
    Ed25519(Ed25519KeyPair),
    Es256(EcdsaKeyPair),
    Hsm(Arc<HsmKey>),
}

impl Signer {
    /// The HSM is first opened when one of its keys is needed, so a server starts without it.
    pub fn new(hsm: Option<HsmSettings>) -> Signer {
        Signer {
            keys: RwLock::new(Arc::new([])),
            hsm: hsm.map(Hsm::start),
        }
    }

    /// Replaces the server's keys, given oldest first.
    pub fn install(&self, keys: &[ServerKey]) -> anyhow::Result<()> {
        let loaded = keys.iter().map(LoadedKey::new).collect::<Result<_, _>>()?;
        *self.keys.write() = loaded;
        Ok(())
    }

    /// Finds the P-256 key with this label in the HSM, and checks that it signs.
    pub async fn hsm_key(&self, label: &str, now: i64) -> Result<ServerKey, String> {
        let public = self.hsm()?.public_key(label).await?;
        let private = PrivateKey::Hsm {
            label: label.to_owned(),
        };
        Ok(ServerKey::new(Algorithm::Es256, public, private, now))
    }

    /// All of the protocol's headers. An error is our own, such as an HSM that is away.
    pub async fn sign(
        &self,
        scheme: Scheme<'_>,
        message: &Message<'_>,
    ) -> Result<Vec<Header>, String> {
        let algorithm = match scheme {
            Scheme::Whost { secret } => return whost_headers(secret, message),
            Scheme::Standard { secrets } => return v1_headers(secrets, message),
            Scheme::Ed25519 => Algorithm::Ed25519,
            Scheme::Es256 => Algorithm::Es256,
        };
        // Boxed, so that attempts signed with a secret do not carry this future's size.
        Box::pin(self.sign_with_keys(algorithm, message)).await
    }

    async fn sign_with_keys(
        &self,
        algorithm: Algorithm,
        message: &Message<'_>,
    ) -> Result<Vec<Header>, String> {
        let keys = self.keys.read().clone();
        let now = Timestamp::now().as_microsecond();
        let signs = |key: &LoadedKey| {
            key.algorithm == algorithm && key.expires_at.is_none_or(|end| now < end)
        };
        let oldest = keys
            .iter()
            .find(|key| signs(key))
            .ok_or_else(|| format!("the server has no {} key", algorithm.as_str()))?;

        let content = [message.content_prefix().as_bytes(), message.body].concat();
        let mut signatures = String::new();
        for key in keys.iter() {
            if !signs(key) {
                continue;
            }
            match &key.pair {
                Pair::Ed25519(pair) => {
                    let digest = Sha256::new()
                        .chain_update(message.endpoint_id)
                        .chain_update(".")
                        .chain_update(&content)
                        .finalize();
                    append(&mut signatures, "v2a", pair.sign(&digest).as_ref());
                }
                Pair::Es256(pair) => {
                    let signature = pair
                        .sign(&SystemRandom::new(), &content)
                        .map_err(|_| format!("the key {} failed to sign", key.kid))?;
                    append(&mut signatures, "es256", signature.as_ref());
                }
                Pair::Hsm(key) => {
                    let digest = Sha256::digest(&content).into();
                    let signature = self.hsm()?.sign(key, digest).await?;
                    append(&mut signatures, "es256", &signature);
                }
            }
        }

        let mut headers = standard_headers(message, &signatures)?;
        if algorithm == Algorithm::Es256 {
            // During an overlap, a receiver's cached key set knows only the oldest key.
            headers.push(header(&KEY_ID, &oldest.kid)?);
        }
        Ok(headers)
    }

    /// Lets go of the HSM. It must be called before the process exits.
    pub async fn close(&self) {
        if let Some(hsm) = &self.hsm {
            hsm.close().await;
        }
    }

    fn hsm(&self) -> Result<&Hsm, String> {
        self.hsm.as_ref().ok_or_else(|| {
            "no HSM is set up; set pkcs11_module, pkcs11_token and pkcs11_pin, and restart".into()
        })
    }
}

impl LoadedKey {
    fn new(key: &ServerKey) -> anyhow::Result<LoadedKey> {
        let pair = match (&key.private, key.algorithm) {
            (PrivateKey::Pkcs8(der), Algorithm::Ed25519) => {
                Ed25519KeyPair::from_pkcs8(der).map(Pair::Ed25519)
            }
            (PrivateKey::Pkcs8(der), Algorithm::Es256) => {
                EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, der).map(Pair::Es256)
            }
            (PrivateKey::Hsm { label }, _) => Ok(Pair::Hsm(Arc::new(HsmKey {
                label: label.clone(),
                public: key.public.clone(),
            }))),
        };
        Ok(LoadedKey {
            kid: key.kid.clone(),
            algorithm: key.algorithm,
            expires_at: key.expires_at,
            pair: pair.with_context(|| format!("the signing key {} cannot be read", key.kid))?,
        })
    }
}

impl Message<'_> {
    /// What Standard Webhooks signs ahead of the body.
    fn content_prefix(&self) -> String {
        format!("{}.{}.", self.event_id, self.timestamp)
    }
}

fn whost_headers(secret: &str, message: &Message<'_>) -> Result<Vec<Header>, String> {
    const LABEL: &[u8] = b"sha256=";
    let timestamp = HeaderValue::from(message.timestamp);
    let signed = [timestamp.as_bytes(), b".", message.body];
    let mut signature = [0; LABEL.len() + 64];
    let (label, digits) = signature.split_at_mut(LABEL.len());
    label.copy_from_slice(LABEL);
    hex::encode_to_slice(hmac_sha256(secret.as_bytes(), &signed), digits)
        .expect("32 bytes make 64 digits");
    Ok(vec![
        (USER_AGENT, WHOST_AGENT.clone()),
        header(&WHOST_EVENT, message.event_type)?,
        header(&WHOST_EVENT_ID, message.event_id)?,
        header(&WHOST_DELIVERY_ID, message.delivery_id)?,
        (WHOST_TIMESTAMP.clone(), timestamp),
        header(&WHOST_SIGNATURE, signature)?,
    ])
}

fn v1_headers(secrets: &[&str], message: &Message<'_>) -> Result<Vec<Header>, String> {
    let prefix = message.content_prefix();
    let mut signatures = String::with_capacity(48 * secrets.len());
    for secret in secrets {
        let mac = hmac_sha256(&standard_key(secret)?, &[prefix.as_bytes(), message.body]);
        append(&mut signatures, "v1", &mac);
    }
    standard_headers(message, &signatures)
}

fn standard_headers(message: &Message<'_>, signatures: &str) -> Result<Vec<Header>, String> {
    Ok(vec![
        (USER_AGENT, AGENT.clone()),
        header(&ID, message.event_id)?,
        (TIMESTAMP.clone(), message.timestamp.into()),
        header(&SIGNATURE, signatures)?,
    ])
}

fn append(signatures: &mut String, label: &str, signature: &[u8]) {
    if !signatures.is_empty() {
        signatures.push(' ');
    }
    signatures.extend([label, ","]);
    STANDARD.encode_string(signature, signatures);
}

fn header(name: &HeaderName, value: impl AsRef<[u8]>) -> Result<Header, String> {
    let value = HeaderValue::from_bytes(value.as_ref())
        .map_err(|_| format!("the value of {name} holds a control character"))?;
    Ok((name.clone(), value))
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use futures_util::FutureExt;
    use serde_json::json;

    use super::*;
    use crate::signing::verify::{self, Error, Headers};

    const BODY: &[u8] = br#"{"type":"a.b","id":"evt_1","timestamp":"1970-01-01T00:01:00+00:00"}"#;

    fn sign(signer: &Signer, scheme: Scheme<'_>) -> Result<HashMap<String, String>, String> {
        let message = Message {
            endpoint_id: "whk_1",
            event_id: "evt_1",
            event_type: "a.b",
            delivery_id: "dlv_1",
            timestamp: Timestamp::now().as_second(),
            body: BODY,
        };
        let headers = signer.sign(scheme, &message).now_or_never().unwrap()?;
        let text = |(name, value): Header| (name.to_string(), value.to_str().unwrap().to_owned());
        Ok(headers.into_iter().map(text).collect())
    }

    fn received(sent: &HashMap<String, String>) -> Headers<'_> {
        Headers {
            id: &sent["webhook-id"],
            timestamp: &sent["webhook-timestamp"],
            signature: &sent["webhook-signature"],
        }
    }

    /// A signer with a key that has expired, one in its overlap, and the current one.
    fn rotated_twice(algorithm: Algorithm) -> (Signer, [ServerKey; 3]) {
        let keys = [Some(1), Some(i64::MAX), None].map(|expires_at| ServerKey {
            expires_at,
            ..ServerKey::generate(algorithm, 0)
        });
        let signer = Signer::new(None);
        signer.install(&keys).unwrap();
        (signer, keys)
    }

    #[test]
    fn every_standard_secret_signs() {
        let [old, new, other] = [1, 2, 3].map(|n| format!("whsec_{}", STANDARD.encode([n; 32])));
        let secrets = &[old.as_str(), new.as_str()];
        let sent = sign(&Signer::new(None), Scheme::Standard { secrets }).unwrap();
        let check = |body, secret| verify::standard(body, received(&sent), secret);
        assert_eq!(check(BODY, &old).unwrap().created, 60);
        assert_eq!(check(BODY, &new).unwrap().id, "evt_1");
        assert_eq!(check(BODY, &other).unwrap_err(), Error::BadSignature);
        assert_eq!(check(b"{}", &new).unwrap_err(), Error::BadSignature);
    }

    #[test]
    fn unexpired_es256_keys_sign_and_the_older_is_named() {
        let (signer, keys) = rotated_twice(Algorithm::Es256);
        let sent = sign(&signer, Scheme::Es256).unwrap();
        assert_eq!(sent["webhook-key-id"], keys[1].kid);
        let accepted = keys.map(|key| {
            let jwks = json!({"keys": [key.jwk()]}).to_string();
            verify::es256(BODY, received(&sent), &jwks).is_ok()
        });
        assert_eq!(accepted, [false, true, true]);
    }

    #[test]
    fn unexpired_ed25519_keys_sign_for_one_endpoint_only() {
        let (signer, keys) = rotated_twice(Algorithm::Ed25519);
        let sent = sign(&signer, Scheme::Ed25519).unwrap();
        let accepted = |endpoint| {
            keys.each_ref()
                .map(|key| verify::ed25519(BODY, received(&sent), endpoint, &key.whpk()).is_ok())
        };
        assert_eq!(accepted("whk_1"), [false, true, true]);
        assert_eq!(accepted("whk_2"), [false; 3]);
    }

    #[test]
    fn an_hsm_key_without_an_hsm_names_the_setting() {
        let mut key = ServerKey::generate(Algorithm::Es256, 0);
        key.private = PrivateKey::Hsm { label: "a".into() };
        let signer = Signer::new(None);
        signer.install(&[key]).unwrap();
        let error = sign(&signer, Scheme::Es256).unwrap_err();
        assert!(error.contains("pkcs11_module"), "{error}");
    }
}
