//! Audit rows, and the event data that is made from one.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;
use uuid::Uuid;

use super::time::Iso;

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct AuditRow {
    pub id: String,
    pub action: String,
    pub actor: String,
    pub username: Option<String>,
    #[serde(flatten)]
    #[schema(inline)]
    pub details: Details,
    pub tenant: Option<String>,
    /// Set by the store when the row is accepted.
    pub timestamp: Iso,
    pub event_id: Option<String>,
}

/// What is stored as bytes, and erased with the event's payload.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Details {
    pub description: Option<String>,
    pub ip_address: Option<String>,
    #[schema(value_type = Object)]
    pub extra: Box<RawValue>,
}

impl Default for Details {
    fn default() -> Self {
        let extra = RawValue::from_string("{}".into()).expect("an empty object is JSON");
        Details {
            description: None,
            ip_address: None,
            extra,
        }
    }
}

impl AuditRow {
    pub fn new(action: impl Into<String>, actor: impl Into<String>) -> AuditRow {
        AuditRow {
            id: Uuid::now_v7().to_string(),
            action: action.into(),
            actor: actor.into(),
            username: None,
            details: Details::default(),
            tenant: None,
            timestamp: Iso(0),
            event_id: None,
        }
    }

    /// WHost's receivers expect these fields in this order.
    pub fn event_data(&self) -> Vec<u8> {
        #[derive(Serialize)]
        struct Data<'a> {
            audit_id: &'a str,
            actor: &'a str,
            username: &'a Option<String>,
            #[serde(flatten)]
            details: &'a Details,
            timestamp: Iso,
        }
        let AuditRow {
            id,
            actor,
            username,
            details,
            timestamp,
            ..
        } = self;
        let data = Data {
            audit_id: id,
            actor,
            username,
            details,
            timestamp: *timestamp,
        };
        serde_json::to_vec(&data).expect("strings and JSON serialize")
    }
}
