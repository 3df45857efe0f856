//! What makes a write happen only once: its nonce and its idempotency key.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde::Serialize;
use sha2::{Digest, Sha256};

use super::error::{Code, Error};
use super::time::{Micros, SECOND};

/// Committed together with the write's effect.
#[derive(Clone, Debug, Default)]
pub struct Receipt {
    pub nonce: Option<i64>,
    pub key: Option<IdempotencyKey>,
    pub quota: Option<Quota>,
    /// Shared by the copies, so that a request of several writes spends its nonce once.
    presented: Arc<AtomicBool>,
}

impl Receipt {
    /// The copy for the writer.
    pub fn present(&self) -> Receipt {
        let is_first = !self.presented.swap(true, Relaxed);
        Receipt {
            nonce: self.nonce.filter(|_| is_first),
            ..self.clone()
        }
    }

    /// Whether it has something that the writer has not checked yet.
    pub fn is_unchecked(&self) -> bool {
        (self.nonce.is_some() || self.key.is_some()) && !self.presented.load(Relaxed)
    }

    /// For the first write of a long operation, whose answer is not known yet.
    pub fn without_key(&self) -> Receipt {
        Receipt {
            key: None,
            ..self.clone()
        }
    }

    /// For a write that does not count against the tenant.
    pub fn without_quota(&self) -> Receipt {
        Receipt {
            quota: None,
            ..self.clone()
        }
    }
}

/// The tenant whose hourly allowance of writes this one counts against.
#[derive(Clone, Debug)]
pub struct Quota {
    pub tenant: String,
    pub per_hour: i64,
}

#[derive(Clone, Debug)]
pub struct IdempotencyKey {
    /// Of the API key and the header.
    pub hash: String,
    /// Half of `hash`, by which its record is found.
    pub slot: i64,
    /// Of method, path and body.
    pub fingerprint: String,
    /// How the route answers, so that the answer can be stored with the effect.
    pub success: Success,
}

/// 128 bits of SHA-256 over the parts.
pub fn digest(parts: &[&[u8]]) -> u128 {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_be_bytes());
        hasher.update(part);
    }
    let hash: [u8; 32] = hasher.finalize().into();
    u128::from_be_bytes(std::array::from_fn(|index| hash[index]))
}

#[derive(Clone, Copy, Debug)]
pub struct Success {
    pub status: u16,
    pub message: Option<&'static str>,
}

#[derive(Clone, Debug)]
pub struct Answer {
    pub status: u16,
    pub body: Vec<u8>,
}

impl Success {
    pub fn answer<T: Serialize>(self, data: &T) -> Answer {
        #[derive(Serialize)]
        struct Body<'a, T> {
            status: &'static str,
            data: &'a T,
            #[serde(skip_serializing_if = "Option::is_none")]
            message: Option<&'static str>,
        }
        let body = Body {
            status: "success",
            data,
            message: self.message,
        };
        Answer {
            status: self.status,
            body: serde_json::to_vec(&body).expect("views serialize"),
        }
    }
}

/// How far a signed request's timestamp may be off.
pub const CLOCK_TOLERANCE_SECONDS: i64 = 300;
/// A request signed at the edge of the tolerance stays valid until the other edge.
pub const NONCE_LIFE: Micros = (2 * CLOCK_TOLERANCE_SECONDS + 5) * SECOND;

pub fn nonce_reused() -> Error {
    Code::UNAUTHORIZED
        .because("X-WHost-Nonce: it was used before; sign each request with a new one")
}

pub fn in_progress() -> Error {
    Code::IDEMPOTENCY_IN_PROGRESS
        .because("Idempotency-Key: the first request with it is still running; try again shortly")
}
