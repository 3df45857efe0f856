//! Queueing the events that an endpoint lost or missed.

use serde::Serialize;
use utoipa::ToSchema;

use super::db::Conn;
use super::events::one_read;
use super::listing::Span;
use super::status::{ABANDONED, DEAD};
use super::{STEP, Store};
use crate::domain::endpoint::{Endpoint, not_found};
use crate::domain::error::Result;
use crate::domain::json::Document;
use crate::domain::routing::tenant_receives;
use crate::domain::time::Period;

#[derive(Clone, Copy)]
pub struct ReplayPlan {
    pub period: Period,
    pub dead_letters: bool,
    pub missed: bool,
    pub dry_run: bool,
}

#[derive(Clone, Copy, Default, Serialize, ToSchema)]
pub struct ReplayCount {
    pub queued: i64,
    pub payload_missing: i64,
}

#[derive(sqlx::FromRow)]
struct Candidate {
    seq: i64,
    event_type: String,
    tenant: Option<String>,
    test: i64,
    size: i64,
    payload: Option<i64>,
    /// Null with no delivery to the endpoint; else how many of them have not ended in failure.
    alive: Option<i64>,
}

struct Step {
    to_queue: Vec<Candidate>,
    payload_missing: i64,
    /// What is left of the span.
    rest: Option<Span>,
}

async fn next_step(
    conn: &mut Conn,
    endpoint: &Endpoint,
    plan: ReplayPlan,
    span: Span,
) -> Result<Step> {
    let by_event = conn.using("deliveries_by_event");
    let mut query = sql!(
        "SELECT e.seq, e.event_type, e.tenant, e.test, e.size,
             (SELECT event_seq FROM payloads WHERE event_seq = e.seq) AS payload,
             (SELECT sum(CASE WHEN status IN ({DEAD}, {ABANDONED}) THEN 0 ELSE 1 END)
              FROM deliveries {by_event} WHERE event_seq = e.seq AND endpoint_seq = $1) AS alive
         FROM events e WHERE e.seq >= $2 AND e.seq < $3",
        endpoint.seq,
        span.first,
        span.end,
    );
    query.and_equals("e.tenant", endpoint.customer());
    query.push(&format!("ORDER BY e.seq LIMIT {STEP}"));
    let mut events: Vec<Candidate> = conn.all(query).await?;
    let has_filter = !endpoint.routing.filter.is_empty();
    if has_filter {
        events.truncate(one_read(events.iter().map(|event| event.size)));
    }
    let rest = events.last().map(|last| Span {
        first: last.seq + 1,
        ..span
    });

    events.retain(|event| {
        let is_owed = event
            .alive
            .map_or(plan.missed, |alive| alive == 0 && plan.dead_letters);
        is_owed
            && event.test == 0
            && tenant_receives(endpoint.tenant.as_deref(), event.tenant.as_deref())
            && endpoint.routing.subscribes_to(&event.event_type)
    });
    let payload_missing = events
        .extract_if(.., |event| event.payload.is_none())
        .count() as i64;
    if has_filter {
        let passes = |data: &Document| endpoint.routing.filter_passes(data);
        let passing = conn
            .payloads_where(events.iter().map(|event| event.seq), passes)
            .await?;
        events.retain(|event| passing.contains(&event.seq));
    }
    Ok(Step {
        to_queue: events,
        payload_missing,
        rest,
    })
}

impl Store {
    /// Each step decides and queues in one transaction, so a repeat queues nothing twice.
    pub async fn replay(&self, endpoint: &Endpoint, plan: ReplayPlan) -> Result<ReplayCount> {
        // Until they are marked, the dead letters of a disable look like work in progress.
        self.finish_cutoff(endpoint.seq).await?;
        let mut conn = self.read().await?;
        let span = conn.span("events", plan.period).await?;
        let last = conn
            .number(sql!("SELECT max(seq) FROM events"))
            .await?
            .unwrap_or(0);
        drop(conn);

        let mut count = ReplayCount::default();
        let mut rest = Some(Span {
            end: span.end.min(last + 1),
            ..span
        });
        while let Some(span) = rest {
            let step = if plan.dry_run {
                next_step(&mut self.read().await?, endpoint, plan, span).await?
            } else {
                let (seq, id) = (endpoint.seq, endpoint.id.clone());
                self.maintain(async move |tx| {
                    let endpoint = tx.endpoint(seq).ok_or_else(|| not_found(&id))?;
                    endpoint.check_open(tx.now())?;
                    let step = next_step(&mut tx.conn, &endpoint, plan, span).await?;
                    for event in &step.to_queue {
                        tx.stage_row(&endpoint, event.seq, &event.event_type, None);
                    }
                    tx.announce_waiting(seq);
                    Ok(step)
                })
                .await?
            };
            count.queued += step.to_queue.len() as i64;
            count.payload_missing += step.payload_missing;
            rest = step.rest;
        }
        Ok(count)
    }
}
