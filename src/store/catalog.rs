//! The event catalog.

use std::collections::HashSet;

use parking_lot::RwLock;

use super::{Store, Tx};
use crate::domain::catalog::EventType;
use crate::domain::error::Result;

/// Names are only ever added, so one that was seen once is known for good.
#[derive(Default)]
pub struct KnownTypes(RwLock<HashSet<String>>);

impl Store {
    pub async fn event_types(&self) -> Result<Vec<EventType>> {
        let query = sql!("SELECT name, description FROM event_types ORDER BY seq");
        let rows: Vec<(String, Vec<u8>)> = self.read().await?.all(query).await?;
        let event_type = |(name, description): (String, Vec<u8>)| EventType {
            name,
            description: String::from_utf8_lossy(&description).into_owned(),
        };
        Ok(rows.into_iter().map(event_type).collect())
    }

    pub async fn knows_event_type(&self, name: &str) -> Result<bool> {
        if self.known_types.0.read().contains(name) {
            return Ok(true);
        }
        let query = sql!("SELECT seq FROM event_types WHERE name = $1", name);
        let is_known = Box::pin(async { self.read().await?.number(query).await })
            .await?
            .is_some();
        if is_known {
            self.known_types.0.write().insert(name.to_owned());
        }
        Ok(is_known)
    }
}

impl Tx {
    /// Adds a type unless it is there.
    pub async fn add_event_type(&mut self, name: &str, description: &str) -> Result<()> {
        let insert = sql!(
            "INSERT INTO event_types SELECT coalesce(max(seq), 0) + 1, $1, $2 FROM event_types
             WHERE true ON CONFLICT DO NOTHING",
            name,
            description.as_bytes().to_vec(),
        );
        self.conn.run(insert).await.map(drop)
    }

    /// Gives the description that it then has.
    pub async fn reword_event_type(
        &mut self,
        name: &str,
        wording: Option<String>,
    ) -> Result<String> {
        let update = sql!(
            "UPDATE event_types SET description = CASE WHEN $3 = 1 THEN $2 ELSE description END
             WHERE name = $1 RETURNING description",
            name,
            wording.clone().unwrap_or_default().into_bytes(),
            i64::from(wording.is_some()),
        );
        let (description,): (Vec<u8>,) = self.conn.one(update).await?;
        Ok(String::from_utf8_lossy(&description).into_owned())
    }
}
