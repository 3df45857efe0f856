//! A delivery's state, and the record of one attempt.

use std::net::IpAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::profile::PayloadKind;
use super::time::Micros;

pub const PAYLOAD_EXPIRED: &str = "expired: the delivery outlasted its payload (payload_retention)";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = DeliveryStatus)]
pub enum Status {
    Pending,
    Failed,
    Success,
    DeadLetter,
}

impl Status {
    pub const ALL: [Status; 4] = [
        Status::Pending,
        Status::Failed,
        Status::Success,
        Status::DeadLetter,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Status::Pending => "pending",
            Status::Failed => "failed",
            Status::Success => "success",
            Status::DeadLetter => "dead_letter",
        }
    }
}

/// How far a delivery has come.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    pub attempts: i64,
    /// Failed lookups since the last attempt. They follow the schedule but are not attempts.
    pub failed_lookups: i64,
    pub binding: Option<Binding>,
}

/// What a delivery takes on at its first attempt and keeps. Stored as JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Binding {
    pub secret_version: i64,
    /// Every attempt sends the same bytes, even if the endpoint's `payload` changes.
    pub payload: PayloadKind,
    pub url_version: i64,
    pub addresses: Arc<[IpAddr]>,
}

#[derive(Clone, Debug)]
pub struct Attempt {
    pub started_at: Micros,
    pub duration: Micros,
    pub address: Option<IpAddr>,
    pub response_status: Option<u16>,
    pub excerpt: String,
}
