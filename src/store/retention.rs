//! Removing what is old, a small step per commit. An interrupted pass simply starts over.

use super::alerts::DeadLetter;
use super::listing::Span;
use super::status::{DEAD, PENDING, RETRYING, UNFINISHED};
use super::{STEP, Store, Tx};
use crate::domain::delivery::{Binding, PAYLOAD_EXPIRED};
use crate::domain::endpoint::Endpoint;
use crate::domain::error::Result;
use crate::domain::ids::DeliveryId;
use crate::domain::time::{self, HOUR, MINUTE, Micros};

/// An attempt that is running, or whose result is not stored yet, may still need a replaced secret.
const SECRET_GRACE: Micros = 10 * MINUTE;
const STEP_BYTES: i64 = 8 << 20;

#[derive(Clone, Copy)]
pub struct Retention {
    pub payloads: Micros,
    pub history: Micros,
}

impl Store {
    pub async fn prune(&self, retention: Retention) -> Result<()> {
        let now = time::now();
        let history_cutoff = now.saturating_sub(retention.history);
        self.expire_payloads(now.saturating_sub(retention.payloads))
            .await?;
        self.prune_events(history_cutoff).await?;
        let old_audit_rows = self
            .read()
            .await?
            .first_seq_from("audit_rows", history_cutoff)
            .await?;
        let lapsed = [
            ("audit_rows", "seq", "seq", old_audit_rows),
            (
                "endpoint_hours",
                "hour, endpoint_seq",
                "hour",
                history_cutoff / HOUR,
            ),
            ("nonces", "seq", "expires_at", now),
            ("idempotency_records", "slot", "expires_at", now),
            ("tenant_writes", "tenant, expires_at", "expires_at", now),
            ("panel_tokens", "hash", "expires_at", now),
            ("signing_keys", "seq", "expires_at", now),
        ];
        for (table, key, column, limit) in lapsed {
            self.delete_below(table, key, column, limit).await?;
        }
        self.erase_old_secrets(now - SECRET_GRACE).await?;
        self.forget_deleted_endpoints(history_cutoff).await
    }

    async fn delete_below(
        &self,
        table: &'static str,
        key: &'static str,
        column: &'static str,
        limit: i64,
    ) -> Result<()> {
        let any = sql!(
            "SELECT {column} FROM {table} WHERE {column} < $1 LIMIT 1",
            limit
        );
        if self.read().await?.number(any).await?.is_none() {
            return Ok(());
        }
        let step = async move |tx: &mut Tx| {
            let delete = sql!(
                "DELETE FROM {table} WHERE {column} + 0 < $1 AND ({key}) IN
                     (SELECT {key} FROM {table} WHERE {column} < $1 LIMIT {STEP})",
                limit,
            );
            tx.conn.run(delete).await
        };
        while self.maintain(step).await? >= STEP {}
        Ok(())
    }

    /// Runs `step` over the events older than `cutoff`, from the first that `start` finds.
    async fn step_through_events(
        &self,
        start: &str,
        cutoff: Micros,
        step: impl AsyncFnOnce(&mut Tx, Span) -> Result<()> + Copy + Send + 'static,
    ) -> Result<()> {
        let end = self.read().await?.first_seq_from("events", cutoff).await?;
        let mut first = 0;
        loop {
            let mut conn = self.read().await?;
            match conn.number(sql!("{start} >= $1", first)).await? {
                Some(found) if found < end => first = found,
                _ => return Ok(()),
            }
            // A step is short in events, in their deliveries and in their bytes.
            let by_deliveries = sql!(
                "SELECT event_seq FROM deliveries WHERE event_seq >= $1
                 ORDER BY event_seq LIMIT 1 OFFSET {STEP}",
                first,
            );
            let by_bytes = sql!(
                "SELECT min(seq) FROM (SELECT seq, sum(size) OVER (ORDER BY seq) AS total
                     FROM events WHERE seq >= $1 AND seq < $1 + {STEP}) AS sizes
                 WHERE total > {STEP_BYTES}",
                first,
            );
            let limits = [
                conn.number(by_deliveries).await?,
                conn.number(by_bytes).await?,
            ];
            drop(conn);
            let stop = limits
                .into_iter()
                .flatten()
                .fold(end.min(first + STEP), i64::min);
            let span = Span {
                first,
                end: stop.max(first + 1),
            };
            self.maintain(async move |tx| step(tx, span).await).await?;
            first = span.end;
        }
    }

    async fn expire_payloads(&self, cutoff: Micros) -> Result<()> {
        let start = "SELECT min(event_seq) FROM payloads WHERE event_seq";
        self.step_through_events(start, cutoff, async |tx, span| {
            tx.expire_payloads(span).await
        })
        .await
    }

    async fn prune_events(&self, cutoff: Micros) -> Result<()> {
        let step = async move |tx: &mut Tx, span| tx.prune_events(span, cutoff).await;
        self.step_through_events("SELECT min(seq) FROM events WHERE seq", cutoff, step)
            .await
    }

    async fn erase_old_secrets(&self, retired_before: Micros) -> Result<()> {
        let query = sql!(
            "SELECT seq FROM endpoints WHERE retires_at < $1",
            retired_before
        );
        let endpoints = self.read().await?.numbers(query).await?;
        for seq in endpoints {
            // No delivery takes up a version that is this old, so a read ahead of the writer holds.
            let query = sql!(
                "SELECT DISTINCT binding FROM deliveries
                 WHERE status = {RETRYING} AND endpoint_seq = $1 AND binding IS NOT NULL",
                seq,
            );
            let bindings: Vec<(String,)> = self.read().await?.all(query).await?;
            let bindings = bindings
                .iter()
                .flat_map(|(json,)| serde_json::from_str::<Binding>(json));
            let in_use: Vec<i64> = bindings.map(|binding| binding.secret_version).collect();
            self.maintain(async move |tx| {
                let Some(endpoint) = tx.endpoint(seq) else {
                    return Ok(());
                };
                let mut endpoint = Endpoint::clone(&endpoint);
                if endpoint
                    .private
                    .secrets
                    .erase_retired(retired_before, &in_use)
                {
                    tx.save_endpoint(endpoint).await?;
                }
                Ok(())
            })
            .await?;
        }
        Ok(())
    }

    async fn forget_deleted_endpoints(&self, cutoff: Micros) -> Result<()> {
        // The hour leaves every node time to learn of the deletion from this row.
        let query = sql!(
            "SELECT seq FROM endpoints n WHERE deleted_at < $1
                 AND NOT EXISTS (SELECT 1 FROM deliveries WHERE endpoint_seq = n.seq)",
            cutoff.min(time::now() - HOUR),
        );
        let endpoints = self.read().await?.numbers(query).await?;
        for seq in endpoints {
            self.maintain(async move |tx| {
                for table in ["past_routing", "endpoint_health", "dead_letter_alerts"] {
                    tx.conn
                        .run(sql!("DELETE FROM {table} WHERE endpoint_seq = $1", seq))
                        .await?;
                }
                tx.conn
                    .run(sql!("DELETE FROM endpoints WHERE seq = $1", seq))
                    .await
            })
            .await?;
        }
        Ok(())
    }
}

impl Tx {
    async fn expire_payloads(&mut self, Span { first, end }: Span) -> Result<()> {
        let by_event = self.conn.using("deliveries_by_event");
        let expire = sql!(
            "UPDATE deliveries AS d {by_event}
             SET status = {DEAD}, error = $3, updated_at = $4, next_attempt_at = NULL, binding = NULL
             WHERE event_seq >= $1 AND event_seq < $2 AND {UNFINISHED}
             RETURNING endpoint_seq, seq, created_at, event_type",
            first,
            end,
            PAYLOAD_EXPIRED,
            self.now(),
        );
        let expired: Vec<(i64, i64, Micros, String)> = self.conn.all(expire).await?;
        let delete = sql!(
            "DELETE FROM payloads WHERE event_seq >= $1 AND event_seq < $2",
            first,
            end
        );
        self.conn.run(delete).await?;
        if expired.is_empty() {
            return Ok(());
        }
        let endpoints = expired.iter().map(|(endpoint_seq, ..)| *endpoint_seq);
        self.announce_purge(endpoints.collect()).await?;
        let letters = expired
            .into_iter()
            .map(|(endpoint_seq, seq, created_at, event_type)| {
                let id = DeliveryId { seq, created_at };
                DeadLetter {
                    endpoint_seq,
                    id,
                    event_type,
                    error: PAYLOAD_EXPIRED.into(),
                }
            });
        self.note_dead_letters(letters.collect()).await
    }

    /// An event goes with all its deliveries or not at all. With some of them missing,
    /// `explain` would be wrong and a replay would send it again.
    async fn prune_events(&mut self, Span { first, end }: Span, cutoff: Micros) -> Result<()> {
        let by_event = self.conn.using("deliveries_by_event");
        for (table, event) in [
            ("deliveries", "event_seq"),
            ("payloads", "event_seq"),
            ("events", "seq"),
        ] {
            let delete = sql!(
                "DELETE FROM {table} WHERE {event} >= $1 AND {event} < $2 AND {event} NOT IN
                     (SELECT event_seq FROM deliveries {by_event}
                      WHERE event_seq >= $1 AND event_seq < $2
                          AND (status IN ({PENDING}, {RETRYING}) OR created_at >= $3))",
                first,
                end,
                cutoff,
            );
            self.conn.run(delete).await?;
        }
        Ok(())
    }
}
