//! Figures about endpoints and the queue.

use serde::Serialize;
use utoipa::ToSchema;

use super::Store;
use super::db::Conn;
use super::status::{NOT_SUCCESS, PENDING, RETRYING, UNFINISHED};
use crate::domain::endpoint::Endpoint;
use crate::domain::error::Result;
use crate::domain::time::{HOUR, Iso, Micros};

pub const HOURS_SHOWN: i64 = 24;

#[derive(Serialize, ToSchema)]
pub struct EndpointStats {
    /// Deliveries that are pending or wait for a retry.
    pub backlog: i64,
    pub oldest_waiting_at: Option<Iso>,
    /// `paused`, `muted`, `retry_after`, `rate_limit` or `order`.
    pub waiting_on: Option<&'static str>,
    pub last_success_at: Option<Iso>,
    pub failing_since: Option<Iso>,
    /// Those of the last 24 that had attempts, oldest first.
    pub hours: Vec<HourStats>,
}

#[derive(Serialize, ToSchema)]
pub struct HourStats {
    pub hour: Iso,
    pub successes: i64,
    pub failures: i64,
    pub average_latency_ms: f64,
    pub max_latency_ms: f64,
}

pub struct Backlog {
    pub deliveries: i64,
    /// When the delivery that has been due for longest became due.
    /// Paused and muted endpoints are meant to wait, and do not count.
    pub oldest_due_at: Option<Micros>,
}

/// The last `count` hours. `endpoints` is a condition on `endpoint_seq` that may use `$1`.
pub(super) async fn hours(
    conn: &mut Conn,
    endpoints: &str,
    value: super::db::Value,
    now: Micros,
    count: i64,
) -> Result<Vec<HourStats>> {
    let list = (0..count)
        .map(|back| format!("$2 - {back}"))
        .collect::<Vec<_>>()
        .join(", ");
    let query = sql!(
        "SELECT hour, CAST(sum(successes) AS BIGINT), CAST(sum(failures) AS BIGINT),
             CAST(sum(total_latency) AS BIGINT), max(max_latency)
         FROM endpoint_hours WHERE hour IN ({list}) AND {endpoints} GROUP BY hour ORDER BY hour",
        value,
        now / HOUR,
    );
    let rows: Vec<(i64, i64, i64, Micros, Micros)> = conn.all(query).await?;
    let stats = rows
        .into_iter()
        .map(|(hour, successes, failures, total, most)| HourStats {
            hour: Iso(hour * HOUR),
            successes,
            failures,
            average_latency_ms: (total / (successes + failures).max(1)) as f64 / 1000.0,
            max_latency_ms: most as f64 / 1000.0,
        });
    Ok(stats.collect())
}

impl Store {
    pub async fn endpoint_stats(&self, endpoint: &Endpoint, now: Micros) -> Result<EndpointStats> {
        let mut conn = self.read().await?;
        let queued = conn.using("deliveries_queued");
        let waiting = sql!(
            "SELECT w.count, (SELECT created_at FROM deliveries WHERE seq = w.first)
             FROM (SELECT count(*) AS count, min(seq) AS first FROM deliveries d {queued}
                   WHERE {UNFINISHED} AND endpoint_seq = $1 AND seq > $2) AS w",
            endpoint.seq,
            endpoint.cutoff,
        );
        let (backlog, oldest): (i64, Option<Micros>) = conn.one(waiting).await?;
        let health = sql!(
            "SELECT last_success_at, failing_since, hold_until FROM endpoint_health
             WHERE endpoint_seq = $1",
            endpoint.seq,
        );
        let (last_success_at, failing_since, hold_until): (Option<_>, Option<_>, Option<Micros>) =
            conn.first(health).await?.unwrap_or_default();
        let reasons = [
            (endpoint.paused, "paused"),
            (endpoint.routing.muted_at(now).is_some(), "muted"),
            (hold_until.is_some_and(|until| until > now), "retry_after"),
            (
                endpoint.ordered && backlog > 1 && failing_since.is_some(),
                "order",
            ),
            (endpoint.rate_limit.is_some() && backlog > 0, "rate_limit"),
            (endpoint.ordered && backlog > 1, "order"),
        ];
        Ok(EndpointStats {
            backlog,
            oldest_waiting_at: oldest.map(Iso),
            waiting_on: reasons
                .into_iter()
                .find_map(|(holds, reason)| holds.then_some(reason)),
            last_success_at: last_success_at.map(Iso),
            failing_since: failing_since
                .filter(|since| *since >= endpoint.enabled_at)
                .map(Iso),
            hours: hours(
                &mut conn,
                "endpoint_seq = $1",
                endpoint.seq.into(),
                now,
                HOURS_SHOWN,
            )
            .await?,
        })
    }

    pub async fn backlog(&self, now: Micros) -> Result<Backlog> {
        let mut conn = self.read().await?;
        let (queued, due) = (
            conn.using("deliveries_queued"),
            conn.using("deliveries_due"),
        );
        let count = sql!("SELECT count(*) FROM deliveries d {queued} WHERE {UNFINISHED}");
        let deliveries = conn.number(count).await?.unwrap_or(0);
        let sending = "JOIN endpoints n ON n.seq = w.endpoint_seq WHERE n.silent_until <= $1";
        let pending = sql!(
            "SELECT created_at FROM deliveries WHERE seq = (SELECT min(w.first) FROM
                 (SELECT endpoint_seq, min(seq) AS first FROM deliveries d {queued}
                  WHERE {NOT_SUCCESS} AND status = {PENDING} GROUP BY endpoint_seq) AS w {sending})",
            now,
        );
        let retrying = sql!(
            "SELECT min(w.first) FROM
                 (SELECT endpoint_seq, min(next_attempt_at) AS first FROM deliveries {due}
                  WHERE status = {RETRYING} GROUP BY endpoint_seq) AS w {sending} AND w.first <= $1",
            now,
        );
        let times = [conn.number(pending).await?, conn.number(retrying).await?];
        Ok(Backlog {
            deliveries,
            oldest_due_at: times.into_iter().flatten().min(),
        })
    }
}
