//! Accepting events: matching them, and writing their rows in bulk.

use std::collections::HashMap;
use std::mem::take;
use std::sync::Arc;

use super::row_set::RowSet;
use super::{Job, Notice, Publication, QueuedEvent, Tx};
use crate::domain::audit::AuditRow;
use crate::domain::endpoint::Endpoint;
use crate::domain::error::{Code, Result};
use crate::domain::event::NewEvent;
use crate::domain::ids::DeliveryId;
use crate::domain::time::Iso;

const MAX_BATCH_DELIVERIES: usize = 100_000;

/// Rows that the next flush inserts.
#[derive(Default)]
pub struct Staged {
    events: RowSet,
    payloads: RowSet,
    /// All payloads end to end; `payloads` says where each one lies.
    data: Vec<u8>,
    deliveries: RowSet,
    audit_rows: RowSet,
    jobs: HashMap<i64, (Arc<Endpoint>, Vec<Job>)>,
}

impl Tx {
    /// Stages all of it or, if it is refused, nothing.
    pub(super) fn accept(&mut self, publication: Publication) -> Result<()> {
        let Publication {
            mut events,
            mut audit,
        } = publication;
        if let Some(row) = &mut audit {
            row.timestamp = Iso(self.now());
            events
                .iter_mut()
                .for_each(|event| event.data = row.event_data().into());
        }
        let mut matches = Vec::with_capacity(events.len());
        let mut deliveries = 0;
        for event in &events {
            let endpoints = self.memory.index.matching(event, self.now());
            deliveries += endpoints.len();
            if deliveries > MAX_BATCH_DELIVERIES && events.len() > 1 {
                return Err(Code::TOO_LARGE.because(format!(
                    "events: the batch makes more than {MAX_BATCH_DELIVERIES} deliveries; split it"
                )));
            }
            matches.push(endpoints);
        }
        let audit_seq = audit.map(|row| self.audit(&row));
        for (event, endpoints) in events.into_iter().zip(matches) {
            let event = self.stage_event(event, false, audit_seq);
            for endpoint in &endpoints {
                self.stage_job(endpoint, &event);
            }
        }
        Ok(())
    }

    /// Accepts an event about Outhook itself.
    pub(super) fn raise(&mut self, name: &str, data: serde_json::Value) -> Result<()> {
        let events = vec![NewEvent::new(name, None, data.to_string())];
        self.accept(Publication {
            events,
            audit: None,
        })
    }

    /// Accepts an event that only this endpoint gets.
    pub fn accept_test(&mut self, event: NewEvent, endpoint: &Arc<Endpoint>) -> DeliveryId {
        let event = self.stage_event(event, true, None);
        self.stage_job(endpoint, &event)
    }

    pub fn audit(&mut self, row: &AuditRow) -> i64 {
        self.memory.counters.last_audit += 1;
        let seq = self.memory.counters.last_audit;
        let details = serde_json::to_string(&row.details).expect("strings and JSON serialize");
        let AuditRow {
            id,
            action,
            actor,
            username,
            tenant,
            event_id,
            ..
        } = row;
        self.staged
            .audit_rows
            .push((seq, id, action, actor, username, tenant, event_id, details));
        seq
    }

    fn stage_event(&mut self, event: NewEvent, test: bool, audit: Option<i64>) -> Arc<QueuedEvent> {
        self.memory.counters.last_event += 1;
        self.aftermath.accepted += 1;
        let (seq, version, size) = (
            self.memory.counters.last_event,
            self.version(),
            event.data.len(),
        );
        let NewEvent {
            id,
            name,
            tenant,
            data,
        } = event;
        let staged = &mut self.staged;
        staged.events.push((
            seq,
            &id,
            &name,
            tenant,
            version,
            size,
            i64::from(test),
            audit,
        ));
        staged.payloads.push((seq, staged.data.len() + 1, size));
        staged.data.extend_from_slice(&data);
        QueuedEvent::new(
            &self.store.budget,
            seq,
            id,
            name,
            self.now(),
            size,
            Some(data),
        )
    }

    fn stage_job(&mut self, endpoint: &Arc<Endpoint>, event: &Arc<QueuedEvent>) -> DeliveryId {
        let id = self.stage_row(endpoint, event.seq, &event.name, None);
        let jobs = self.staged.jobs.entry(endpoint.seq);
        jobs.or_insert_with(|| (endpoint.clone(), Vec::new()))
            .1
            .push(Job::new(id, event.clone()));
        id
    }

    /// Stages a delivery that the actor will have to read: announce that it is waiting.
    pub(super) fn stage_row(
        &mut self,
        endpoint: &Endpoint,
        event_seq: i64,
        event_type: &str,
        retry_of: Option<DeliveryId>,
    ) -> DeliveryId {
        self.memory.counters.last_delivery += 1;
        let seq = self.memory.counters.last_delivery;
        let tenant = &endpoint.tenant;
        self.staged
            .deliveries
            .push((seq, endpoint.seq, event_seq, event_type, tenant, retry_of));
        DeliveryId {
            seq,
            created_at: self.now(),
        }
    }

    pub(super) fn flush(&mut self) {
        let Staged {
            events,
            payloads,
            data,
            deliveries,
            audit_rows,
            jobs,
        } = take(&mut self.staged);
        let (now, conn) = (self.now(), &mut self.conn);
        if !events.is_empty() {
            let rows = conn.rows(
                "seq bigint, id text, event_type text, tenant text, version bigint, size bigint,
                 test bigint, audit_seq bigint",
            );
            conn.defer(sql!(
                "INSERT INTO events
                     (seq, id, event_type, tenant, version, size, test, audit_seq, created_at)
                 SELECT r.*, $2 FROM {rows}",
                events,
                now,
            ));
            let rows = conn.rows("seq bigint, start integer, size integer");
            conn.defer(sql!(
                "INSERT INTO payloads SELECT r.seq, substr($2, r.start, r.size) FROM {rows}",
                payloads,
                data,
            ));
        }
        if !deliveries.is_empty() {
            let rows = conn.rows(
                "seq bigint, endpoint_seq bigint, event_seq bigint, event_type text, tenant text,
                 retry_of text",
            );
            conn.defer(sql!(
                "INSERT INTO deliveries
                     (seq, endpoint_seq, event_seq, event_type, tenant, retry_of, created_at)
                 SELECT r.*, $2 FROM {rows}",
                deliveries,
                now,
            ));
        }
        if !audit_rows.is_empty() {
            let rows = conn.rows(
                "seq bigint, id text, action text, actor text, username text, tenant text,
                 event_id text, details text",
            );
            conn.defer(sql!(
                "INSERT INTO audit_rows SELECT r.*, $2 FROM {rows}",
                audit_rows,
                now
            ));
        }
        let queued = jobs
            .into_values()
            .map(|(endpoint, jobs)| Notice::Queued(endpoint, jobs));
        self.notices.extend(queued);
    }
}
