//! A profile is a table of delivery rules; there is one pipeline for all of them.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Profile {
    Whost,
    Standard,
    StandardEd25519,
    Hadi,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum PayloadKind {
    Full,
    Thin,
}

impl PayloadKind {
    pub const ALL: [PayloadKind; 2] = [PayloadKind::Full, PayloadKind::Thin];

    pub fn name(self) -> &'static str {
        match self {
            PayloadKind::Full => "full",
            PayloadKind::Thin => "thin",
        }
    }
}

pub struct Rules {
    /// Seconds before each retry.
    pub waits: &'static [f64],
    /// The largest share by which one of those waits is shortened.
    pub jitter: f64,
    pub timeout: Duration,
    pub payload: PayloadKind,
    /// 410, `Retry-After` and days of failure act on the endpoint.
    pub heeds_receiver: bool,
    /// Retries go to the first attempt's addresses, and a name that is gone is final.
    pub pins_addresses: bool,
    /// The URL is https on port 443 with a domain name, and must answer a test first.
    pub vets_url: bool,
}

const WHOST: Rules = Rules {
    waits: &[1.0, 10.0, 60.0, 300.0],
    jitter: 0.0,
    timeout: Duration::from_secs(10),
    payload: PayloadKind::Full,
    heeds_receiver: false,
    pins_addresses: true,
    vets_url: false,
};

const STANDARD: Rules = Rules {
    waits: &[
        5.0, 300.0, 1800.0, 7200.0, 18_000.0, 36_000.0, 50_400.0, 72_000.0, 86_400.0,
    ],
    jitter: 0.1,
    timeout: Duration::from_secs(15),
    heeds_receiver: true,
    pins_addresses: false,
    ..WHOST
};

const HADI: Rules = Rules {
    waits: &[5.0, 20.0, 80.0, 320.0, 1280.0, 5120.0, 20_480.0, 59_095.0],
    payload: PayloadKind::Thin,
    vets_url: true,
    ..STANDARD
};

impl Profile {
    pub const ALL: [Profile; 4] = [
        Profile::Whost,
        Profile::Standard,
        Profile::StandardEd25519,
        Profile::Hadi,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Profile::Whost => "whost",
            Profile::Standard => "standard",
            Profile::StandardEd25519 => "standard-ed25519",
            Profile::Hadi => "hadi",
        }
    }

    pub fn rules(self) -> &'static Rules {
        match self {
            Profile::Whost => &WHOST,
            Profile::Standard | Profile::StandardEd25519 => &STANDARD,
            Profile::Hadi => &HADI,
        }
    }
}
