//! The signatures of the profiles other than `whost`, judged apart from the product's own code.

use std::process::Command;

use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED, ED25519, UnparsedPublicKey};
use base64::prelude::*;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::{Api, Request, hmac_sha256, run, text};

pub const SIGNING_KEYS: &str = "/api/v1/system/signing-keys";
pub const ROTATE_SIGNING_KEY: &str = "/api/v1/system/signing-keys/rotate";

impl Api {
    /// The public keys, fetched as a receiver would.
    pub fn key_set(&self) -> Vec<Value> {
        let answer = self.call("GET", "/jwks.json").anonymous().send();
        assert_eq!(answer.status, 200, "{}", answer.text);
        answer.json["keys"].as_array().unwrap().clone()
    }

    pub fn ec_keys(&self) -> Vec<Value> {
        let keys = self.key_set().into_iter();
        keys.filter(|key| key["kty"] == "EC").collect()
    }
}

impl Request {
    /// Every signature, each of which must carry `label`.
    #[track_caller]
    pub fn signatures(&self, label: &str) -> Vec<Vec<u8>> {
        let decode = |entry: &str| {
            let (found, signature) = entry.split_once(',').unwrap();
            assert_eq!(found, label);
            BASE64_STANDARD.decode(signature).unwrap()
        };
        let entries = self.header("webhook-signature").split(' ');
        entries.map(decode).collect()
    }

    fn signed_content(&self) -> String {
        let timestamp = self.header("webhook-timestamp");
        format!("{}.{timestamp}.{}", self.header("webhook-id"), self.text())
    }

    pub fn has_v1_from(&self, secret: &str) -> bool {
        let key = BASE64_STANDARD.decode(secret.strip_prefix("whsec_").unwrap());
        let expected = hmac_sha256(&key.unwrap(), self.signed_content().as_bytes());
        self.signatures("v1").contains(&expected)
    }

    pub fn has_v2a_from(&self, endpoint_id: &str, public_key: &str) -> bool {
        let key = BASE64_STANDARD.decode(public_key.strip_prefix("whpk_").unwrap());
        let key = UnparsedPublicKey::new(&ED25519, key.unwrap());
        let digest = Sha256::digest(format!("{endpoint_id}.{}", self.signed_content()));
        let signatures = self.signatures("v2a");
        signatures.iter().any(|s| key.verify(&digest, s).is_ok())
    }

    pub fn has_es256_from(&self, jwk: &Value) -> bool {
        let coordinate = |name| BASE64_URL_SAFE_NO_PAD.decode(text(&jwk[name])).unwrap();
        let point = [vec![4], coordinate("x"), coordinate("y")].concat();
        let key = UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, point);
        let content = self.signed_content();
        let signatures = self.signatures("es256");
        (signatures.iter()).any(|s| key.verify(content.as_bytes(), s).is_ok())
    }

    /// The verdict of the official Python library, given a `whsec_` secret or a `whpk_` key.
    pub fn passes_official_library(&self, endpoint_id: &str, key: &str) -> bool {
        let case = json!({"endpoint_id": endpoint_id, "key": key});
        self.judged_by("python3", "standard_webhooks.py", case)
    }

    /// The verdict of Node's `crypto.verify`, with the key that `webhook-key-id` picks.
    pub fn passes_node(&self, key_set: &[Value]) -> bool {
        self.judged_by("node", "es256.mjs", json!({"keys": key_set}))
    }

    /// The same request with one more byte in its body.
    pub fn tampered(&self) -> Self {
        let mut request = self.clone();
        request.body.push(b' ');
        request
    }

    fn judged_by(&self, program: &str, script: &str, mut case: Value) -> bool {
        let headers = self.headers.iter();
        let headers = headers.map(|(name, value)| (name.to_lowercase(), json!(value)));
        case["headers"] = Map::from_iter(headers).into();
        case["body"] = self.text().into();
        let script = format!("{}/tests/verifiers/{script}", env!("CARGO_MANIFEST_DIR"));
        let verdict = run(Command::new(program).args([script, case.to_string()]));
        verdict.json().as_bool().unwrap()
    }
}
