//! Who gets an event.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::catalog::pattern_matches;
use super::json::Document;
use super::time::Micros;

/// The tenant of an endpoint that gets everyone's events.
pub const EVERY_TENANT: &str = "*";

pub fn tenant_receives(endpoint: Option<&str>, event: Option<&str>) -> bool {
    endpoint == event || endpoint == Some(EVERY_TENANT)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum DisabledReason {
    Operator,
    Gone,
    Failing,
}

impl DisabledReason {
    pub fn name(self) -> &'static str {
        match self {
            DisabledReason::Operator => "operator",
            DisabledReason::Gone => "gone",
            DisabledReason::Failing => "failing",
        }
    }
}

/// Dotted paths in `data`, each with the values that it may hold.
pub type Filter = BTreeMap<String, Vec<Value>>;

/// The settings that decide whether an endpoint gets an event. Past ones are kept.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Routing {
    pub events: Vec<String>,
    pub filter: Filter,
    pub disabled: Option<DisabledReason>,
    pub muted_until: Option<Micros>,
}

impl Routing {
    pub fn subscribes_to(&self, name: &str) -> bool {
        self.events
            .iter()
            .any(|pattern| pattern_matches(pattern, name))
    }

    pub fn muted_at(&self, time: Micros) -> Option<Micros> {
        self.muted_until.filter(|until| *until > time)
    }

    pub fn is_open_at(&self, time: Micros) -> bool {
        self.disabled.is_none() && self.muted_at(time).is_none()
    }

    pub fn filter_passes(&self, data: &Document) -> bool {
        self.filter.iter().all(|(path, allowed)| {
            let found = data.at(path).and_then(Document::scalar);
            found.is_some_and(|found| allowed.iter().any(|value| same_value(value, found)))
        })
    }

    /// Why an event of the right tenant got no delivery. The filter is what remains
    /// when all else fits, so the answer outlives the payload.
    pub fn reason_for_skipping(&self, name: &str, time: Micros) -> &'static str {
        if !self.subscribes_to(name) {
            "not_subscribed"
        } else if self.disabled.is_some() {
            "disabled"
        } else if self.muted_at(time).is_some() {
            "muted"
        } else {
            "filtered"
        }
    }
}

/// `1` and `1.0` are one number.
fn same_value(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => {
            a.as_f64() == b.as_f64()
        }
        _ => a == b,
    }
}
