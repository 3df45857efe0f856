//! Events, and the envelopes that they travel in.

use bytes::Bytes;

use super::ids::new_id;
use super::profile::{PayloadKind, Profile};
use super::time::{Iso, Micros, SECOND};

/// An event on its way into the store, which gives it its time.
#[derive(Clone, Debug)]
pub struct NewEvent {
    pub id: String,
    pub name: String,
    pub tenant: Option<String>,
    /// Compact JSON.
    pub data: Bytes,
}

impl NewEvent {
    pub fn new(name: impl Into<String>, tenant: Option<String>, data: impl Into<Bytes>) -> Self {
        NewEvent {
            id: new_id("evt"),
            name: name.into(),
            tenant,
            data: data.into(),
        }
    }

    pub fn test(name: impl Into<String>, tenant: Option<String>, endpoint_id: &str) -> Self {
        let data = serde_json::json!({
            "test": true,
            "endpoint_id": endpoint_id,
            "note": "Synthetic webhook fired from admin panel",
        });
        NewEvent::new(name, tenant, data.to_string())
    }
}

pub struct Envelope<'a> {
    pub id: &'a str,
    pub name: &'a str,
    pub created_at: Micros,
    pub data: &'a [u8],
}

impl Envelope<'_> {
    /// Ids and event names hold nothing that JSON escapes.
    pub fn render(&self, profile: Profile, payload: PayloadKind) -> Vec<u8> {
        let Envelope {
            id,
            name,
            created_at,
            data,
        } = *self;
        let head = match profile {
            Profile::Whost => {
                format!(
                    r#"{{"id":"{id}","event":"{name}","created":{}"#,
                    created_at / SECOND
                )
            }
            _ => format!(
                r#"{{"type":"{name}","id":"{id}","timestamp":"{}""#,
                Iso(created_at)
            ),
        };
        match payload {
            PayloadKind::Full => [head.as_bytes(), br#","data":"#, data, b"}"].concat(),
            PayloadKind::Thin => [head.as_bytes(), b"}"].concat(),
        }
    }
}
