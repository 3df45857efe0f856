//! Reading, searching, explaining and erasing events.

use std::collections::HashSet;

use serde::Serialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::db::{Conn, Sql, damaged};
use super::history::shown_status;
use super::listing::Span;
use super::row_set::RowSet;
use super::status::{DEAD, UNFINISHED};
use super::{STEP, Store, Tx};
use crate::domain::error::{Result, invalid};
use crate::domain::ids::DeliveryId;
use crate::domain::json::{Document, raw};
use crate::domain::paging::{Page, Paging};
use crate::domain::routing::{Routing, tenant_receives};
use crate::domain::time::{Iso, Micros, Period, SECOND};

/// One search call looks at no more than this, then hands back a cursor.
const SEARCH_ROWS: i64 = 10 * STEP;
const SEARCH_BYTES: i64 = 32 << 20;
/// The payload bytes that are read at once.
const READ_BYTES: i64 = 4 << 20;

pub struct EventQuery {
    pub event_type: Option<String>,
    pub tenant: Option<String>,
    pub period: Period,
    /// Dotted paths in `data`, and the text that each must read as.
    pub data: Vec<(String, String)>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Event)]
pub struct EventRecord {
    pub id: String,
    pub event: String,
    pub tenant: Option<String>,
    /// Unix seconds at acceptance.
    pub created: i64,
    pub created_at: Iso,
    pub test: bool,
    /// False once the payload is erased or has expired.
    pub payload_available: bool,
    #[serde(skip)]
    seq: i64,
    #[serde(skip)]
    version: i64,
    #[serde(skip)]
    size: i64,
}

#[derive(Serialize, ToSchema)]
pub struct EventDetail {
    #[serde(flatten)]
    pub record: EventRecord,
    #[schema(value_type = Value)]
    pub data: Option<Box<RawValue>>,
}

#[derive(Serialize, ToSchema)]
pub struct Explanation {
    pub endpoint_id: String,
    /// The latest delivery's status; or `created_later`, `other_tenant`, `not_subscribed`,
    /// `disabled`, `muted` or `filtered`.
    pub outcome: &'static str,
    pub delivery_id: Option<DeliveryId>,
}

const EVENT_COLUMNS: &str = "e.seq, e.id, e.event_type, e.tenant, e.version, e.size, e.test,
    e.created_at, (SELECT event_seq FROM payloads WHERE event_seq = e.seq) AS payload";

#[derive(sqlx::FromRow)]
struct EventRow {
    seq: i64,
    id: String,
    event_type: String,
    tenant: Option<String>,
    version: i64,
    size: i64,
    test: i64,
    created_at: Micros,
    payload: Option<i64>,
}

async fn read_events(conn: &mut Conn, query: Sql) -> Result<Vec<EventRecord>> {
    let record = |row: EventRow| EventRecord {
        id: row.id,
        event: row.event_type,
        tenant: row.tenant,
        created: row.created_at / SECOND,
        created_at: Iso(row.created_at),
        test: row.test != 0,
        payload_available: row.payload.is_some(),
        seq: row.seq,
        version: row.version,
        size: row.size,
    };
    Ok(conn.all(query).await?.into_iter().map(record).collect())
}

async fn list(
    conn: &mut Conn,
    wanted: &EventQuery,
    span: Span,
    paging: Paging,
) -> Result<Vec<EventRecord>> {
    let index = wanted
        .tenant
        .as_ref()
        .map(|_| conn.using("events_by_tenant"))
        .unwrap_or_default();
    let mut query = sql!("SELECT {EVENT_COLUMNS} FROM events e {index} WHERE true");
    query.and_equals("e.event_type", wanted.event_type.as_ref());
    query.and_equals("e.tenant", wanted.tenant.as_ref());
    span.page(&mut query, "e.seq", paging);
    read_events(conn, query).await
}

impl Conn {
    pub(super) async fn payload(&mut self, event_seq: i64) -> Result<Option<Vec<u8>>> {
        let query = sql!("SELECT data FROM payloads WHERE event_seq = $1", event_seq);
        Ok(self.first(query).await?.map(|(data,)| data))
    }

    /// Those of the events whose payload is there and passes.
    pub(super) async fn payloads_where(
        &mut self,
        events: impl Iterator<Item = i64>,
        passes: impl Fn(&Document) -> bool,
    ) -> Result<HashSet<i64>> {
        let rows = self.rows("seq bigint");
        let query = sql!(
            "SELECT p.event_seq, p.data FROM {rows} CROSS JOIN payloads p WHERE p.event_seq = r.seq",
            RowSet::from_iter(events.map(|seq| [seq])),
        );
        let payloads: Vec<(i64, Vec<u8>)> = self.all(query).await?;
        Ok(payloads
            .into_iter()
            .filter(|(_, data)| passes(&Document::new(data)))
            .map(|(seq, _)| seq)
            .collect())
    }
}

/// How many of these sizes make one read; at least one.
pub(super) fn one_read(sizes: impl Iterator<Item = i64>) -> usize {
    let before_each = sizes.scan(0, |total, size| {
        Some(std::mem::replace(total, *total + size))
    });
    before_each.take_while(|total| *total < READ_BYTES).count()
}

impl Store {
    pub async fn event(&self, id: &str) -> Result<Option<EventRecord>> {
        let query = sql!("SELECT {EVENT_COLUMNS} FROM events e WHERE e.id = $1", id);
        Ok(read_events(&mut self.read().await?, query).await?.pop())
    }

    pub async fn with_data(&self, record: EventRecord) -> Result<EventDetail> {
        let data = self.read().await?.payload(record.seq).await?;
        Ok(EventDetail {
            record,
            data: data.and_then(raw),
        })
    }

    pub async fn events(&self, wanted: EventQuery, paging: Paging) -> Result<Page<EventRecord>> {
        let mut conn = self.read().await?;
        let span = conn.span("events", wanted.period).await?;
        if wanted.data.is_empty() {
            return Ok(paging.page(list(&mut conn, &wanted, span, paging).await?, |it| it.seq));
        }
        let matches = |data: &Document| {
            let mut conditions = wanted.data.iter();
            conditions.all(|(path, text)| data.at(path).is_some_and(|it| it.reads_as(text)))
        };
        let mut scan = Paging {
            limit: STEP - 1,
            offset: 0,
            before: paging.before,
        };
        let (mut found, mut rows, mut bytes) = (Vec::new(), 0, 0);
        let resume_at = loop {
            let mut events = list(&mut conn, &wanted, span, scan).await?;
            events.truncate(one_read(events.iter().map(|event| event.size)));
            let Some(last) = events.last() else {
                break None;
            };
            if rows >= SEARCH_ROWS || bytes >= SEARCH_BYTES {
                break Some(scan.before);
            }
            scan.before = last.seq;
            rows += events.len() as i64;
            bytes += events.iter().map(|event| event.size).sum::<i64>();
            let passing = conn
                .payloads_where(events.iter().map(|it| it.seq), matches)
                .await?;
            found.extend(
                events
                    .into_iter()
                    .filter(|event| passing.contains(&event.seq)),
            );
            if found.len() as i64 > paging.offset + paging.limit {
                break None;
            }
        };
        if resume_at.is_some() && (found.len() as i64) < paging.offset {
            let cause = "lies beyond what one search scans; page with cursor instead";
            return Err(invalid("offset", cause));
        }
        found.drain(..found.len().min(paging.offset as usize));
        let mut page = paging.page(found, |event| event.seq);
        page.next_cursor = page.next_cursor.or(resume_at.map(|seq| seq.to_string()));
        Ok(page)
    }

    /// An endpoint that was deleted is listed for the events that it lived to see.
    pub async fn explain(
        &self,
        event: &EventRecord,
        tenant: Option<&str>,
        endpoint_id: Option<&str>,
        paging: Paging,
    ) -> Result<Page<Explanation>> {
        type Row = (
            i64,
            String,
            Option<String>,
            Option<String>,
            Option<i64>,
            Option<Micros>,
            Option<i64>,
        );
        let mut conn = self.read().await?;
        let by_event = conn.using("deliveries_by_event");
        let mut query = sql!(
            "SELECT n.seq, n.id, n.tenant,
                 (SELECT routing FROM past_routing WHERE endpoint_seq = n.seq AND version <= $2
                  ORDER BY version DESC LIMIT 1),
                 d.seq, d.created_at, d.status
             FROM endpoints n LEFT JOIN deliveries d ON d.seq =
                 (SELECT max(seq + 0) FROM deliveries {by_event}
                  WHERE event_seq = $1 AND endpoint_seq = n.seq)
             WHERE (n.deleted_at IS NULL OR d.seq IS NOT NULL OR (n.seq <= $2 AND n.version > $2))",
            event.seq,
            event.version,
        );
        query.and_equals("n.tenant", tenant);
        query.and_equals("n.id", endpoint_id);
        query.page("n.seq", paging);
        let page = paging.page(conn.all(query).await?, |row: &Row| row.0);
        page.try_map(
            |(_, endpoint_id, tenant, routing, seq, created_at, status)| {
                let outcome = match (status, routing) {
                    (Some(status), _) => shown_status(status).name(),
                    (None, None) => "created_later",
                    _ if !tenant_receives(tenant.as_deref(), event.tenant.as_deref()) => {
                        "other_tenant"
                    }
                    _ if event.test => "not_subscribed",
                    (None, Some(routing)) => serde_json::from_str::<Routing>(&routing)
                        .map_err(|cause| damaged("endpoint", cause))?
                        .reason_for_skipping(&event.event, event.created_at.0),
                };
                let delivery_id = seq
                    .zip(created_at)
                    .map(|(seq, created_at)| DeliveryId { seq, created_at });
                Ok(Explanation {
                    endpoint_id,
                    outcome,
                    delivery_id,
                })
            },
        )
    }
}

impl Tx {
    /// Removes every copy of an event's data, and counts the deliveries that this ends.
    pub async fn erase_payload(&mut self, event: &EventRecord) -> Result<i64> {
        let (seq, now, conn) = (event.seq, self.now(), &mut self.conn);
        conn.run(sql!("DELETE FROM payloads WHERE event_seq = $1", seq))
            .await?;
        conn.run(sql!(
            "UPDATE audit_rows SET details = NULL, username = NULL
             WHERE seq = (SELECT audit_seq FROM events WHERE seq = $1)",
            seq,
        ))
        .await?;
        conn.run(sql!(
            "UPDATE deliveries SET excerpts = NULL WHERE event_seq = $1",
            seq
        ))
        .await?;
        let by_event = conn.using("deliveries_by_event");
        let end = sql!(
            "UPDATE deliveries AS d {by_event}
             SET status = {DEAD}, error = $2, updated_at = $3, next_attempt_at = NULL, binding = NULL
             WHERE event_seq = $1 AND {UNFINISHED} RETURNING endpoint_seq",
            seq,
            "payload_erased: the event's payload was erased on request",
            now,
        );
        let endpoints = conn.numbers(end).await?;
        let ended = endpoints.len();
        self.aftermath.dead_letters += ended as u64;
        self.aftermath.erased = true;
        self.announce_purge(endpoints.into_iter().collect()).await?;
        Ok(ended as i64)
    }
}
