//! The events that Outhook raises about itself.

use std::collections::HashMap;

use serde_json::json;

use super::db::Sql;
use super::row_set::RowSet;
use super::{STEP, Store, Tx};
use crate::domain::catalog::{DEAD_LETTERED, ENDPOINT_DISABLED, is_operational};
use crate::domain::endpoint::Endpoint;
use crate::domain::error::Result;
use crate::domain::ids::DeliveryId;
use crate::domain::routing::DisabledReason;
use crate::domain::time::{self, MINUTE, Micros};

pub struct DeadLetter {
    pub endpoint_seq: i64,
    pub id: DeliveryId,
    pub event_type: String,
    pub error: String,
}

type Alert = (i64, i64, String, String, String);

fn due_alerts(now: Micros) -> Sql {
    sql!(
        "SELECT endpoint_seq, unreported, delivery_id, event_type, error FROM dead_letter_alerts
         WHERE unreported > 0 AND reported_at <= $1 LIMIT {STEP}",
        now - MINUTE,
    )
}

impl Store {
    /// Reports the dead letters that came within a minute of their endpoint's last alert.
    pub async fn raise_due_alerts(&self) -> Result<()> {
        let due: Vec<Alert> = self.read().await?.all(due_alerts(time::now())).await?;
        if due.is_empty() {
            return Ok(());
        }
        self.maintain(async |tx| tx.raise_due_alerts().await).await
    }
}

impl Tx {
    pub(super) async fn disable_after(
        &mut self,
        last: &DeadLetter,
        why: DisabledReason,
    ) -> Result<()> {
        let enabled = self
            .endpoint(last.endpoint_seq)
            .filter(|it| it.routing.disabled.is_none());
        let Some(endpoint) = enabled else {
            return Ok(());
        };
        let mut endpoint = Endpoint::clone(&endpoint);
        endpoint.routing.disabled = Some(why);
        endpoint.updated_at = self.now();
        let endpoint = self.save_endpoint(endpoint).await?;
        tracing::warn!(
            endpoint_id = endpoint.id,
            tenant = endpoint.tenant,
            reason = why.name(),
            error = last.error,
            "endpoint disabled"
        );
        if is_operational(&last.event_type) {
            return Ok(());
        }
        let data = json!({
            "endpoint_id": endpoint.id,
            "tenant": endpoint.tenant,
            "error": last.error,
            "reason": why,
        });
        self.raise(ENDPOINT_DISABLED, data)
    }

    pub(super) async fn note_dead_letters(&mut self, letters: Vec<DeadLetter>) -> Result<()> {
        self.aftermath.dead_letters += letters.len() as u64;
        let mut latest = HashMap::<i64, (i64, &DeadLetter)>::new();
        // An alert about a lost alert would never end.
        for letter in letters
            .iter()
            .filter(|letter| !is_operational(&letter.event_type))
        {
            let entry = latest.entry(letter.endpoint_seq).or_insert((0, letter));
            *entry = (entry.0 + 1, letter);
        }
        if latest.is_empty() {
            return Ok(());
        }
        let counts = latest.iter().map(|(seq, (count, letter))| {
            (seq, count, letter.id, &letter.event_type, &letter.error)
        });
        let rows = self
            .conn
            .rows("seq bigint, count bigint, id text, event_type text, error text");
        let upsert = sql!(
            "INSERT INTO dead_letter_alerts AS a
             SELECT r.seq, r.count, 0, r.id, r.event_type, r.error FROM {rows} WHERE true
             ON CONFLICT (endpoint_seq) DO UPDATE SET unreported = a.unreported + excluded.unreported,
                 delivery_id = excluded.delivery_id, event_type = excluded.event_type,
                 error = excluded.error",
            RowSet::from_iter(counts),
        );
        self.conn.run(upsert).await?;
        self.raise_due_alerts().await
    }

    async fn raise_due_alerts(&mut self) -> Result<()> {
        let due: Vec<Alert> = self.conn.all(due_alerts(self.now())).await?;
        let mut reported = RowSet::default();
        for (seq, count, delivery_id, event_type, error) in due {
            reported.push([seq]);
            let Some(endpoint) = self.endpoint(seq) else {
                continue;
            };
            let data = json!({
                "endpoint_id": endpoint.id,
                "tenant": endpoint.tenant,
                "error": error,
                "count": count,
                "delivery_id": delivery_id,
                "event_type": event_type,
            });
            self.raise(DEAD_LETTERED, data)?;
        }
        if reported.is_empty() {
            return Ok(());
        }
        let rows = self.conn.rows("seq bigint");
        let update = sql!(
            "UPDATE dead_letter_alerts SET unreported = 0, reported_at = $2
             FROM {rows} WHERE endpoint_seq = r.seq",
            reported,
            self.now(),
        );
        self.conn.run(update).await.map(drop)
    }
}
