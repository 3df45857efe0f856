//! An endpoint's settings at one version.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::address::Owner;
use super::error::{Code, Error, Result, invalid};
use super::ids::new_id;
use super::profile::{PayloadKind, Profile};
use super::routing::{EVERY_TENANT, Routing};
use super::secrets::Secrets;
use super::target::Target;
use super::text::quoted;
use super::time::{Iso, Micros};

pub const DEFAULT_MAX_IN_FLIGHT: usize = 16;

/// Stored as JSON: a field that is added needs `#[serde(default)]`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Endpoint {
    /// The version at which it was created, which is also its key between tables.
    pub seq: i64,
    pub version: i64,
    pub id: String,
    pub tenant: Option<String>,
    pub profile: Profile,
    pub description: String,
    pub routing: Routing,
    pub paused: bool,
    pub ordered: bool,
    pub retry_schedule: Option<Vec<f64>>,
    pub timeout_seconds: Option<f64>,
    pub max_in_flight: usize,
    pub rate_limit: Option<f64>,
    pub payload: PayloadKind,
    pub created_at: Micros,
    pub updated_at: Micros,
    /// When it was last enabled, resumed or unmuted.
    pub enabled_at: Micros,
    /// Addresses pinned under another number belong to an earlier URL.
    pub url_version: i64,
    /// Deliveries up to this one were ended by a disable or delete, and are never sent.
    pub cutoff: i64,
    /// Rises when queued deliveries lose their payload, so that cached ones are read again.
    pub purges: i64,
    pub deleted: bool,
    #[serde(skip)]
    pub private: Private,
}

/// The part that is stored encrypted. A URL can hold credentials or a token.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Private {
    pub url: String,
    pub headers: BTreeMap<String, String>,
    pub secrets: Secrets,
}

impl Endpoint {
    pub fn blank(profile: Profile, tenant: Option<String>, now: Micros) -> Endpoint {
        Endpoint {
            seq: 0,
            version: 0,
            id: new_id("whk"),
            tenant,
            profile,
            description: String::new(),
            routing: Routing::default(),
            paused: false,
            ordered: false,
            retry_schedule: None,
            timeout_seconds: None,
            max_in_flight: DEFAULT_MAX_IN_FLIGHT,
            rate_limit: None,
            payload: profile.rules().payload,
            created_at: now,
            updated_at: now,
            enabled_at: now,
            url_version: 0,
            cutoff: 0,
            purges: 0,
            deleted: false,
            private: Private::default(),
        }
    }

    pub fn target(&self) -> Result<Target> {
        Target::parse(&self.private.url).map_err(|cause| invalid("url", cause))
    }

    /// The tenant that it belongs to; the operator's own endpoints have none.
    pub fn customer(&self) -> Option<&str> {
        self.tenant
            .as_deref()
            .filter(|tenant| *tenant != EVERY_TENANT)
    }

    pub fn owner(&self) -> Owner {
        if self.customer().is_some() {
            Owner::Tenant
        } else {
            Owner::Operator
        }
    }

    pub fn waits(&self) -> &[f64] {
        self.retry_schedule
            .as_deref()
            .unwrap_or(self.profile.rules().waits)
    }

    pub fn timeout(&self) -> Duration {
        self.timeout_seconds
            .map_or(self.profile.rules().timeout, Duration::from_secs_f64)
    }

    pub fn concurrency(&self) -> usize {
        if self.ordered { 1 } else { self.max_in_flight }
    }

    /// The time before which its settings let nothing be sent.
    pub fn silent_until(&self) -> Micros {
        if self.paused || self.deleted || self.routing.disabled.is_some() {
            Micros::MAX
        } else {
            self.routing.muted_until.unwrap_or(0)
        }
    }

    /// Failures before this do not count toward disabling it: a pause is not three days of trying.
    pub fn sending_since(&self, now: Micros) -> Micros {
        let mute_ended = self.routing.muted_until.filter(|until| *until <= now);
        self.enabled_at.max(mute_ended.unwrap_or(0))
    }

    /// Tests, manual retries and replays need an endpoint that takes events.
    pub fn check_open(&self, now: Micros) -> Result<()> {
        let cause = match (self.routing.disabled, self.routing.muted_at(now)) {
            (Some(reason), _) => format!("is disabled ({}); set enabled to true", reason.name()),
            (None, Some(until)) => format!("is muted until {}; clear muted_until", Iso(until)),
            (None, None) => return Ok(()),
        };
        Err(Code::WEBHOOK_DISABLED.because(format!("endpoint {} {cause} first", self.id)))
    }
}

pub fn not_found(id: &str) -> Error {
    let hint = "GET /api/v1/system/webhooks lists them";
    Code::WEBHOOK_NOT_FOUND.because(format!("no endpoint has the id {}; {hint}", quoted(id)))
}
