//! Reading deliveries and their attempts.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::db::damaged;
use super::endpoints::endpoint_seq;
use super::reports::LogEntry;
use super::status::{ABANDONED, DEAD, NOT_SUCCESS, PENDING, RETRYING, SUCCESS};
use super::{Store, Tx};
use crate::domain::delivery::Status;
use crate::domain::endpoint::Endpoint;
use crate::domain::error::Result;
use crate::domain::event::Envelope;
use crate::domain::ids::DeliveryId;
use crate::domain::json::raw;
use crate::domain::paging::{Page, Paging};
use crate::domain::profile::PayloadKind;
use crate::domain::time::{Iso, Micros, Period};

pub struct DeliveryQuery {
    pub endpoint_id: Option<String>,
    pub status: Option<Status>,
    pub event_type: Option<String>,
    pub event_id: Option<String>,
    pub tenant: Option<String>,
    pub period: Period,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Delivery)]
pub struct DeliveryRecord {
    pub delivery_id: DeliveryId,
    pub endpoint_id: String,
    pub event_id: String,
    pub event_type: String,
    /// The endpoint's.
    pub tenant: Option<String>,
    pub status: Status,
    pub attempts: i64,
    pub next_attempt_at: Option<Iso>,
    pub response_status: Option<u16>,
    pub error: Option<String>,
    pub retry_of: Option<String>,
    pub created_at: Iso,
    pub updated_at: Iso,
    #[serde(skip)]
    pub endpoint_seq: i64,
    #[serde(skip)]
    event_seq: i64,
}

#[derive(Serialize, ToSchema)]
pub struct DeliveryDetail {
    #[serde(flatten)]
    pub record: DeliveryRecord,
    /// The envelope; null once the payload is erased or has expired.
    #[schema(value_type = Option<Object>)]
    pub payload: Option<Box<RawValue>>,
    pub response_excerpt: Option<String>,
    pub attempt_log: Vec<AttemptRecord>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Attempt)]
pub struct AttemptRecord {
    pub attempt: i64,
    pub at: Iso,
    pub address: Option<String>,
    pub response_status: Option<u16>,
    pub error: Option<String>,
    pub duration_ms: f64,
    pub response_excerpt: Option<String>,
}

pub(super) fn shown_status(stored: i64) -> Status {
    match stored {
        PENDING => Status::Pending,
        SUCCESS => Status::Success,
        DEAD => Status::DeadLetter,
        _ => Status::Failed,
    }
}

/// Subqueries, not joins, so that the planner has only `deliveries` to choose an index for.
const COLUMNS: &str = "d.seq, d.endpoint_seq, d.event_seq, d.event_type, d.tenant, d.status,
    d.attempts, d.created_at, d.updated_at, d.next_attempt_at, d.retry_of, d.error, d.attempt_log,
    (SELECT id FROM endpoints WHERE seq = d.endpoint_seq) AS endpoint_id,
    (SELECT id FROM events WHERE seq = d.event_seq) AS event_id";

#[derive(sqlx::FromRow)]
struct Row {
    seq: i64,
    endpoint_seq: i64,
    event_seq: i64,
    event_type: String,
    tenant: Option<String>,
    status: i64,
    attempts: i64,
    created_at: Micros,
    updated_at: Option<Micros>,
    next_attempt_at: Option<Micros>,
    retry_of: Option<String>,
    error: Option<String>,
    attempt_log: String,
    endpoint_id: String,
    event_id: String,
}

fn entries<T: DeserializeOwned>(log: &str) -> Result<Vec<T>> {
    let entries = serde_json::Deserializer::from_str(log).into_iter();
    entries
        .collect::<Result<_, _>>()
        .map_err(|cause| damaged("attempt", cause))
}

impl Row {
    fn into_record(self) -> Result<DeliveryRecord> {
        let last = entries::<LogEntry>(&self.attempt_log)?.pop();
        Ok(DeliveryRecord {
            delivery_id: DeliveryId {
                seq: self.seq,
                created_at: self.created_at,
            },
            endpoint_id: self.endpoint_id,
            event_id: self.event_id,
            event_type: self.event_type,
            tenant: self.tenant,
            status: shown_status(self.status),
            attempts: self.attempts,
            next_attempt_at: self.next_attempt_at.map(Iso),
            response_status: last.and_then(|LogEntry(_, _, _, status, ..)| status),
            error: self.error,
            retry_of: self.retry_of,
            created_at: Iso(self.created_at),
            updated_at: Iso(self.updated_at.unwrap_or(self.created_at)),
            endpoint_seq: self.endpoint_seq,
            event_seq: self.event_seq,
        })
    }
}

impl DeliveryQuery {
    /// The index that leaves the fewest rows to look through.
    fn index(&self) -> Option<&'static str> {
        let is_rare = self.status.is_some_and(|status| status != Status::Success);
        let choices = [
            (self.event_id.is_some(), "deliveries_by_event"),
            (is_rare && self.endpoint_id.is_some(), "deliveries_queued"),
            (self.endpoint_id.is_some(), "deliveries_by_endpoint"),
            (self.tenant.is_some(), "deliveries_by_tenant"),
            (is_rare, "deliveries_by_status"),
            (self.event_type.is_some(), "deliveries_by_type"),
        ];
        choices
            .into_iter()
            .find_map(|(applies, index)| applies.then_some(index))
    }
}

impl Store {
    pub async fn deliveries(
        &self,
        wanted: DeliveryQuery,
        paging: Paging,
    ) -> Result<Page<DeliveryRecord>> {
        let mut conn = self.read().await?;
        let index = wanted
            .index()
            .map(|index| conn.using(index))
            .unwrap_or_default();
        let status = match wanted.status {
            None => "true".into(),
            Some(Status::Success) => format!("d.status = {SUCCESS}"),
            Some(Status::Pending) => format!("{NOT_SUCCESS} AND d.status = {PENDING}"),
            Some(Status::DeadLetter) => format!("{NOT_SUCCESS} AND d.status = {DEAD}"),
            Some(Status::Failed) => {
                format!("{NOT_SUCCESS} AND d.status IN ({RETRYING}, {ABANDONED})")
            }
        };
        let mut query = sql!("SELECT {COLUMNS} FROM deliveries d {index} WHERE {status}");
        // No row has the number 0, so an unknown id gives an empty list.
        if let Some(id) = &wanted.endpoint_id {
            let seq = endpoint_seq(&mut conn, id).await?;
            query.and_equals("d.endpoint_seq", seq.or(Some(0)));
        }
        if let Some(id) = &wanted.event_id {
            let seq = conn
                .number(sql!("SELECT seq FROM events WHERE id = $1", id))
                .await?;
            query.and_equals("d.event_seq", seq.or(Some(0)));
        }
        query.and_equals("d.event_type", wanted.event_type);
        query.and_equals("d.tenant", wanted.tenant);
        conn.span("deliveries", wanted.period)
            .await?
            .page(&mut query, "d.seq", paging);
        paging
            .page(conn.all(query).await?, |row: &Row| row.seq)
            .try_map(Row::into_record)
    }

    pub async fn delivery(&self, id: DeliveryId) -> Result<Option<DeliveryDetail>> {
        #[derive(sqlx::FromRow)]
        struct Whole {
            #[sqlx(flatten)]
            row: Row,
            excerpts: Option<String>,
            settings: String,
            event_at: Micros,
        }
        let mut conn = self.read().await?;
        let query = sql!(
            "SELECT {COLUMNS}, d.excerpts,
                 (SELECT settings FROM endpoints WHERE seq = d.endpoint_seq) AS settings,
                 (SELECT created_at FROM events WHERE seq = d.event_seq) AS event_at
             FROM deliveries d WHERE d.seq = $1 AND d.created_at = $2",
            id.seq,
            id.created_at,
        );
        let Some(Whole {
            row,
            excerpts,
            settings,
            event_at,
        }) = conn.first(query).await?
        else {
            return Ok(None);
        };
        let endpoint: Endpoint =
            serde_json::from_str(&settings).map_err(|cause| damaged("endpoint", cause))?;
        let kind = match entries(&row.attempt_log)?.first() {
            Some(LogEntry(.., 0)) => PayloadKind::Full,
            Some(_) => PayloadKind::Thin,
            None => endpoint.payload,
        };
        let payload = conn.payload(row.event_seq).await?.and_then(|data| {
            let (id, name) = (&row.event_id, &row.event_type);
            let envelope = Envelope {
                id,
                name,
                created_at: event_at,
                data: &data,
            };
            raw(envelope.render(endpoint.profile, kind))
        });
        let attempt_log = attempt_log(&row.attempt_log, excerpts.as_deref())?;
        let last_answer = attempt_log
            .iter()
            .rfind(|attempt| attempt.response_status.is_some());
        let response_excerpt = last_answer.and_then(|attempt| attempt.response_excerpt.clone());
        Ok(Some(DeliveryDetail {
            record: row.into_record()?,
            payload,
            response_excerpt,
            attempt_log,
        }))
    }
}

/// Only excerpts with text are stored, each with its attempt's number.
fn attempt_log(log: &str, excerpts: Option<&str>) -> Result<Vec<AttemptRecord>> {
    let excerpts = excerpts.map(entries::<(i64, String)>).transpose()?;
    let record = |(attempt, LogEntry(at, duration, address, response_status, error, _))| {
        let response_excerpt = response_status.and(excerpts.as_ref()).map(|excerpts| {
            let own = excerpts.iter().find(|(number, _)| *number == attempt);
            own.map(|(_, text)| text.clone()).unwrap_or_default()
        });
        AttemptRecord {
            attempt,
            at: Iso(at),
            address: address.map(|address| address.to_string()),
            response_status,
            error,
            duration_ms: duration as f64 / 1000.0,
            response_excerpt,
        }
    };
    Ok((1..).zip(entries(log)?).map(record).collect())
}

impl Tx {
    /// Queues the same event as a new delivery, unless its payload is gone.
    pub async fn retry(
        &mut self,
        of: &DeliveryRecord,
        to: &Endpoint,
    ) -> Result<Option<DeliveryId>> {
        let payload = sql!(
            "SELECT event_seq FROM payloads WHERE event_seq = $1",
            of.event_seq
        );
        if self.conn.number(payload).await?.is_none() {
            return Ok(None);
        }
        self.announce_waiting(to.seq);
        Ok(Some(self.stage_row(
            to,
            of.event_seq,
            &of.event_type,
            Some(of.delivery_id),
        )))
    }
}
