//! An endpoint as it is shown.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};
use serde_json::Value;
use utoipa::ToSchema;

use crate::domain::endpoint::Endpoint;
use crate::domain::endpoint_input::MASKED_HEADER;
use crate::domain::profile::{PayloadKind, Profile};
use crate::domain::routing::DisabledReason;
use crate::domain::secrets::masked;
use crate::domain::time::{Iso, Micros};

#[derive(Serialize, ToSchema)]
#[schema(as = Endpoint)]
pub struct EndpointView {
    pub id: String,
    /// Credentials are masked.
    pub url: String,
    pub description: String,
    pub events: Vec<String>,
    /// Whole only when it is created. Null where the server's keys sign.
    pub secret: Option<String>,
    /// Only for `standard-ed25519`.
    pub public_key: Option<String>,
    pub profile: Profile,
    pub tenant: Option<String>,
    pub enabled: bool,
    pub disabled_reason: Option<DisabledReason>,
    pub muted_until: Option<Iso>,
    pub paused: bool,
    pub ordered: bool,
    #[schema(value_type = Vec<f64>)]
    pub retry_schedule: Vec<Number>,
    #[schema(value_type = f64)]
    pub timeout_seconds: Number,
    pub max_in_flight: usize,
    #[schema(value_type = Option<f64>)]
    pub rate_limit: Option<Number>,
    pub filter: Option<BTreeMap<String, Vec<Value>>>,
    /// Values are masked.
    pub headers: Option<BTreeMap<String, String>>,
    pub payload: PayloadKind,
    pub created_at: Iso,
    pub updated_at: Iso,
}

/// Written without a fraction if it has none, as it was given.
#[derive(Clone, Copy)]
pub struct Number(pub f64);

impl Serialize for Number {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.fract() == 0.0 {
            true => serializer.serialize_i64(self.0 as i64),
            false => serializer.serialize_f64(self.0),
        }
    }
}

impl EndpointView {
    /// `public_key` is the server's current Ed25519 key.
    pub fn of(endpoint: &Endpoint, public_key: Option<&str>, now: Micros) -> EndpointView {
        let (routing, private) = (&endpoint.routing, &endpoint.private);
        let headers = private
            .headers
            .keys()
            .map(|name| (name.clone(), MASKED_HEADER.to_owned()));
        let public_key = public_key.filter(|_| endpoint.profile == Profile::StandardEd25519);
        EndpointView {
            id: endpoint.id.clone(),
            url: endpoint
                .target()
                .map(|target| target.masked())
                .unwrap_or_default(),
            description: endpoint.description.clone(),
            events: routing.events.clone(),
            secret: private.secrets.current().map(masked),
            public_key: public_key.map(str::to_owned),
            profile: endpoint.profile,
            tenant: endpoint.tenant.clone(),
            enabled: routing.disabled.is_none(),
            disabled_reason: routing.disabled,
            muted_until: routing.muted_at(now).map(Iso),
            paused: endpoint.paused,
            ordered: endpoint.ordered,
            retry_schedule: endpoint.waits().iter().copied().map(Number).collect(),
            timeout_seconds: Number(endpoint.timeout().as_secs_f64()),
            max_in_flight: endpoint.max_in_flight,
            rate_limit: endpoint.rate_limit.map(Number),
            filter: (!routing.filter.is_empty()).then(|| routing.filter.clone()),
            headers: (!private.headers.is_empty()).then(|| headers.collect()),
            payload: endpoint.payload,
            created_at: Iso(endpoint.created_at),
            updated_at: Iso(endpoint.updated_at),
        }
    }
}
