//! Public identifiers.

use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::{Serialize, Serializer};
use utoipa::{PartialSchema, ToSchema};
use uuid::Uuid;

use super::time::Micros;

/// Ids grow with time, so that their index is only ever appended to.
pub fn new_id(prefix: &str) -> String {
    format!("{prefix}_{}", Uuid::now_v7().simple())
}

/// 256 random bits as 43 URL-safe characters.
pub fn random_token() -> String {
    BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>())
}

/// A delivery's id spells out its row's key, so it needs no column and no index.
///
/// The creation time keeps ids distinct after a backup is restored. The key is
/// mixed with it, so that a receiver does not see a plain count of all deliveries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DeliveryId {
    pub seq: i64,
    pub created_at: Micros,
}

/// Each is the other's inverse, modulo 2^64. Changing them changes every id.
const MIX: u64 = 0x9e37_79b9_7f4a_7c15;
const UNMIX: u64 = 0xf1de_83e1_9937_733d;

impl DeliveryId {
    pub fn parse(text: &str) -> Option<DeliveryId> {
        let mut bytes = [0; 16];
        hex::decode_to_slice(text.strip_prefix("dlv_")?, &mut bytes).ok()?;
        let number = u128::from_be_bytes(bytes);
        let created_at = (number >> 64) as i64;
        let seq = ((number as u64).wrapping_mul(UNMIX) as i64).wrapping_sub(created_at);
        Some(DeliveryId { seq, created_at })
    }
}

impl fmt::Display for DeliveryId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mixed = (self.seq.wrapping_add(self.created_at) as u64).wrapping_mul(MIX);
        write!(f, "dlv_{:016x}{mixed:016x}", self.created_at)
    }
}

impl Serialize for DeliveryId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl PartialSchema for DeliveryId {
    fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
        String::schema()
    }
}

impl ToSchema for DeliveryId {}

pub const PARTITIONS: usize = 64;

/// The share of the endpoints, which moves between nodes as one, that holds this endpoint.
pub fn partition_of(endpoint_seq: i64) -> usize {
    ((endpoint_seq as u64).wrapping_mul(MIX) >> (64 - PARTITIONS.ilog2())) as usize
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::domain::seeded())]

        #[test]
        fn a_delivery_id_gives_its_row_back(seq in 1..i64::MAX, created_at in 0..i64::MAX) {
            let id = DeliveryId { seq, created_at };
            prop_assert_eq!(id.to_string().len(), 36);
            prop_assert_eq!(DeliveryId::parse(&id.to_string()), Some(id));
        }
    }
}
