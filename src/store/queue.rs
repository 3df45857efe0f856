//! Reading the queue: what an endpoint's actor needs in order to send.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;

use super::db::damaged;
use super::status::{ABANDONED, NOT_SUCCESS, PENDING, RETRYING};
use super::{STEP, Store};
use crate::domain::decision::Health;
use crate::domain::delivery::Progress;
use crate::domain::endpoint::Endpoint;
use crate::domain::error::Result;
use crate::domain::ids::DeliveryId;
use crate::domain::profile::Profile;
use crate::domain::time::Micros;

/// Larger payloads stay in the database until their attempt starts.
const MAX_CACHED_PAYLOAD: usize = 8 * 1024;
const CACHE_BYTES: usize = 32 << 20;
const EVENT_OVERHEAD: usize = 220;

/// Counts the bytes of all cached work in the process.
#[derive(Default)]
pub struct MemoryBudget(AtomicUsize);

impl MemoryBudget {
    pub fn charge(&self, bytes: usize) {
        self.0.fetch_add(bytes, Relaxed);
    }

    pub fn refund(&self, bytes: usize) {
        self.0.fetch_sub(bytes, Relaxed);
    }

    pub fn has_room(&self) -> bool {
        self.0.load(Relaxed) < CACHE_BYTES
    }
}

/// An event in memory, shared by its deliveries.
pub struct QueuedEvent {
    pub seq: i64,
    pub id: String,
    pub name: String,
    pub created_at: Micros,
    pub size: usize,
    /// `None` if it must be read from the store.
    pub data: Option<Bytes>,
    budget: Arc<MemoryBudget>,
}

impl QueuedEvent {
    pub(super) fn new(
        budget: &Arc<MemoryBudget>,
        seq: i64,
        id: String,
        name: String,
        created_at: Micros,
        size: usize,
        data: Option<Bytes>,
    ) -> Arc<QueuedEvent> {
        let data = data.filter(|_| size <= MAX_CACHED_PAYLOAD);
        let event = QueuedEvent {
            seq,
            id,
            name,
            created_at,
            size,
            data,
            budget: budget.clone(),
        };
        budget.charge(event.bytes());
        Arc::new(event)
    }

    fn bytes(&self) -> usize {
        EVENT_OVERHEAD + self.data.as_ref().map_or(0, Bytes::len)
    }
}

impl Drop for QueuedEvent {
    fn drop(&mut self) {
        self.budget.refund(self.bytes());
    }
}

/// A delivery that is ready for an attempt.
pub struct Job {
    pub id: DeliveryId,
    pub event: Arc<QueuedEvent>,
    /// `None` until it has been tried.
    pub progress: Option<Box<Progress>>,
}

impl Job {
    pub(super) fn new(id: DeliveryId, event: Arc<QueuedEvent>) -> Job {
        Job {
            id,
            event,
            progress: None,
        }
    }
}

/// A delivery's sequence number and time; then its event's number, id, name, time, size and data.
type JobRow = (
    i64,
    Micros,
    i64,
    String,
    String,
    Micros,
    i64,
    Option<Vec<u8>>,
);

#[derive(sqlx::FromRow)]
struct RetryRow {
    seq: i64,
    created_at: Micros,
    attempts: i64,
    failed_lookups: i64,
    next_attempt_at: Micros,
    binding: Option<String>,
    event_seq: i64,
    id: String,
    event_type: String,
    event_at: Micros,
    size: i64,
}

impl Store {
    /// Up to `limit()` pending deliveries after `cursor`, and whether more may follow.
    /// The limit is asked for when the read begins, as memory may have filled while it waited.
    pub async fn pending_jobs(
        &self,
        endpoint_seq: i64,
        cursor: i64,
        limit: impl FnOnce() -> usize,
    ) -> Result<(Vec<Job>, bool)> {
        let mut conn = self.queue_readers.acquire().await?;
        let (limit, queued) = (limit(), conn.using("deliveries_queued"));
        let page = sql!(
            "SELECT d.seq, d.created_at, e.seq, e.id, e.event_type, e.created_at, e.size,
                 (SELECT data FROM payloads WHERE event_seq = e.seq AND e.size <= {MAX_CACHED_PAYLOAD})
             FROM deliveries d {queued} JOIN events e ON e.seq = d.event_seq
             WHERE {NOT_SUCCESS} AND d.status = {PENDING} AND d.endpoint_seq = $1 AND d.seq > $2
             ORDER BY d.seq LIMIT $3",
            endpoint_seq,
            cursor,
            limit as i64,
        );
        let rows: Vec<JobRow> = conn.all(page).await?;
        let may_have_more = rows.len() == limit;
        let jobs =
            rows.into_iter()
                .map(|(seq, created_at, event_seq, id, name, at, size, data)| {
                    let (size, data) = (size as usize, data.map(Bytes::from));
                    let event = QueuedEvent::new(&self.budget, event_seq, id, name, at, size, data);
                    Job::new(DeliveryId { seq, created_at }, event)
                });
        Ok((jobs.collect(), may_have_more))
    }

    /// Deliveries that wait for a retry, each with its time: those that are due and the next
    /// one or, for an ordered endpoint, the oldest. Their attempts read their payloads.
    pub async fn retry_jobs(
        &self,
        endpoint: &Endpoint,
        now: Micros,
        limit: usize,
    ) -> Result<Vec<(Micros, Job)>> {
        let mut conn = self.queue_readers.acquire().await?;
        let due = conn.using("deliveries_due");
        let (index, choice) = match endpoint.ordered {
            true => (conn.using("deliveries_queued"), "$4 > 0 ORDER BY d.seq".to_owned()),
            false => (
                due.clone(),
                format!(
                    "d.next_attempt_at <= coalesce((SELECT min(next_attempt_at) FROM deliveries {due}
                         WHERE status = {RETRYING} AND endpoint_seq = $1 AND seq + 0 > $2
                             AND next_attempt_at > $4), $4)
                     ORDER BY d.next_attempt_at"
                ),
            ),
        };
        let page = sql!(
            "SELECT d.seq, d.created_at, d.attempts, d.failed_lookups, d.next_attempt_at, d.binding,
                 d.event_seq, e.id, e.event_type, e.created_at AS event_at, e.size
             FROM deliveries d {index} JOIN events e ON e.seq = d.event_seq
             WHERE {NOT_SUCCESS} AND d.status = {RETRYING} AND d.endpoint_seq = $1 AND d.seq > $2
                 AND {choice} LIMIT $3",
            endpoint.seq,
            endpoint.cutoff,
            limit as i64,
            now,
        );
        let rows: Vec<RetryRow> = conn.all(page).await?;
        let job = |row: RetryRow| {
            let binding = row.binding.as_deref().map(serde_json::from_str).transpose();
            let progress = Progress {
                attempts: row.attempts,
                failed_lookups: row.failed_lookups,
                binding: binding.map_err(|cause| damaged("delivery", cause))?,
            };
            let RetryRow {
                event_seq,
                id,
                event_type,
                event_at,
                size,
                ..
            } = row;
            let event = QueuedEvent::new(
                &self.budget,
                event_seq,
                id,
                event_type,
                event_at,
                size as usize,
                None,
            );
            let id = DeliveryId {
                seq: row.seq,
                created_at: row.created_at,
            };
            Ok((
                row.next_attempt_at,
                Job {
                    id,
                    event,
                    progress: Some(Box::new(progress)),
                },
            ))
        };
        rows.into_iter().map(job).collect()
    }

    pub async fn payload(&self, event_seq: i64) -> Result<Option<Bytes>> {
        Ok(self
            .queue_readers
            .acquire()
            .await?
            .payload(event_seq)
            .await?
            .map(Bytes::from))
    }

    pub async fn health(&self, endpoint_seq: i64) -> Result<Health> {
        let query = sql!(
            "SELECT failing_since, hold_until FROM endpoint_health WHERE endpoint_seq = $1",
            endpoint_seq,
        );
        let row = self.queue_readers.acquire().await?.first(query).await?;
        let (failing_since, hold_until) = row.unwrap_or_default();
        Ok(Health {
            failing_since,
            hold_until,
        })
    }

    /// Leaves the `whost` deliveries that wait for a retry as failed, as WHost does at a restart.
    pub async fn abandon_whost_retries(&self) -> Result<()> {
        let retrying =
            sql!("SELECT DISTINCT endpoint_seq FROM deliveries WHERE status = {RETRYING}");
        let endpoints = self.read().await?.numbers(retrying).await?;
        for seq in endpoints {
            let step = async move |tx: &mut super::Tx| {
                if tx
                    .endpoint(seq)
                    .is_none_or(|endpoint| endpoint.profile != Profile::Whost)
                {
                    return Ok(0);
                }
                let abandon = sql!(
                    "UPDATE deliveries
                     SET status = {ABANDONED}, next_attempt_at = NULL, binding = NULL, updated_at = $2
                     WHERE seq IN (SELECT seq FROM deliveries
                         WHERE status = {RETRYING} AND endpoint_seq = $1
                         ORDER BY next_attempt_at LIMIT {STEP})",
                    seq,
                    tx.now(),
                );
                tx.conn.run(abandon).await
            };
            while self.maintain(step).await? == STEP {}
        }
        Ok(())
    }
}
