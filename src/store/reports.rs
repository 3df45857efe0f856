//! Storing what attempts brought.

use std::collections::HashMap;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::alerts::DeadLetter;
use super::row_set::RowSet;
use super::status::{DEAD, PENDING, RETRYING, SUCCESS};
use super::{Job, Notice, Tx};
use crate::domain::decision::{Decision, Health, Next};
use crate::domain::delivery::{Attempt, Binding};
use crate::domain::error::Result;
use crate::domain::ids::partition_of;
use crate::domain::profile::PayloadKind;
use crate::domain::time::{self, HOUR, Micros};
use crate::metrics::Metrics;

/// What became of one try at a delivery.
pub struct Report {
    pub endpoint_seq: i64,
    /// Of the partition, when the sender took it. A later owner's work is never overwritten.
    pub epoch: i64,
    /// As it was before this try.
    pub job: Job,
    pub ended_at: Micros,
    pub decision: Decision,
    /// `None` if nothing was sent.
    pub attempt: Option<Attempt>,
    pub binding: Option<Binding>,
    pub error: Option<String>,
}

/// An entry of `deliveries.attempt_log`: start, duration, address, status, error, and 1 if thin.
#[derive(Serialize, Deserialize)]
pub struct LogEntry(
    pub Micros,
    pub Micros,
    pub Option<IpAddr>,
    pub Option<u16>,
    pub Option<String>,
    pub u8,
);

impl Report {
    pub(super) fn may_raise_event(&self) -> bool {
        self.decision.next == Next::DeadLetter
    }

    pub(super) fn count_in(&self, metrics: &Metrics) {
        if let Some(attempt) = &self.attempt {
            metrics.attempt_stored(time::duration(attempt.duration), self.succeeded());
        }
    }

    fn succeeded(&self) -> bool {
        self.decision.next == Next::Success
    }

    /// What to append to the attempt log and to the excerpts.
    fn log_texts(&self) -> (String, String) {
        let Some(attempt) = &self.attempt else {
            return Default::default();
        };
        let Attempt {
            started_at,
            duration,
            address,
            response_status,
            ref excerpt,
        } = *attempt;
        let entry = LogEntry(
            started_at,
            duration,
            address,
            response_status,
            self.error.clone(),
            (self.binding.as_ref()).map_or(0, |it| u8::from(it.payload == PayloadKind::Thin)),
        );
        let excerpt = match excerpt.is_empty() {
            true => Ok(String::new()),
            false => serde_json::to_string(&(self.decision.attempts, excerpt)),
        };
        serde_json::to_string(&entry)
            .and_then(|entry| Ok((entry, excerpt?)))
            .expect("text serializes")
    }
}

/// One endpoint's reports in one commit.
#[derive(Default)]
struct Tally {
    health: Health,
    last_success_at: Option<Micros>,
    successes: i64,
    failures: i64,
    total_latency: Micros,
    max_latency: Micros,
}

impl Tally {
    fn add(&mut self, report: &Report) {
        self.health = report.decision.health;
        let Some(attempt) = &report.attempt else {
            return;
        };
        if report.succeeded() {
            self.successes += 1;
            self.last_success_at = Some(report.ended_at);
        } else {
            self.failures += 1;
        }
        self.total_latency += attempt.duration;
        self.max_latency = self.max_latency.max(attempt.duration);
    }
}

impl Tx {
    pub(super) async fn store_reports(&mut self, all: &[Report]) -> Result<()> {
        if all.is_empty() {
            return Ok(());
        }
        let epochs = self.owned_epochs().await?;
        let is_current = |report: &&Report| {
            epochs
                .as_ref()
                .is_none_or(|epochs| epochs[partition_of(report.endpoint_seq)] == report.epoch)
        };
        let mut reports: Vec<&Report> = all.iter().filter(is_current).collect();
        self.store_tallies(&reports);
        reports.sort_by_key(|report| report.job.id.seq);
        self.store_successes(&reports);
        self.store_failures(&reports);
        self.follow_dead_letters(&reports).await?;

        let mut stored = HashMap::<i64, Vec<i64>>::new();
        for report in all {
            stored
                .entry(report.endpoint_seq)
                .or_default()
                .push(report.job.id.seq);
        }
        self.notices.extend(
            stored
                .into_iter()
                .map(|(endpoint, seqs)| Notice::Stored(endpoint, seqs)),
        );
        Ok(())
    }

    /// A success counts even if the delivery was dead-lettered while its request ran.
    /// Comparing attempts makes it harmless to store a report twice.
    fn store_successes(&mut self, reports: &[&Report]) {
        let mut successes = RowSet::default();
        for report in reports.iter().filter(|report| report.succeeded()) {
            let (log, excerpt) = report.log_texts();
            successes.push((
                report.job.id.seq,
                report.decision.attempts,
                report.ended_at,
                log,
                excerpt,
            ));
        }
        if successes.is_empty() {
            return;
        }
        let rows = self
            .conn
            .rows("seq bigint, attempts bigint, at bigint, log text, excerpt text");
        let update = sql!(
            "UPDATE deliveries AS d SET status = {SUCCESS}, attempts = r.attempts, updated_at = r.at,
                 next_attempt_at = NULL, error = NULL, binding = NULL,
                 attempt_log = d.attempt_log || r.log, excerpts = d.excerpts || r.excerpt
             FROM {rows} WHERE d.seq = r.seq AND d.attempts < r.attempts",
            successes,
        );
        self.conn.defer(update);
    }

    /// A delivery that was dead-lettered meanwhile keeps that state and gains the attempt.
    fn store_failures(&mut self, reports: &[&Report]) {
        let mut failures = RowSet::default();
        for report in reports {
            let Decision {
                next,
                attempts,
                failed_lookups,
                disable,
                ..
            } = report.decision;
            let (status, next_at) = match next {
                Next::Success => continue,
                Next::RetryAt(time) => (RETRYING, Some(time)),
                Next::DeadLetter => (DEAD, None),
            };
            let error = match (disable, &report.error) {
                (Some(why), Some(error)) => {
                    Some(format!("endpoint_disabled: {error} ({})", why.name()))
                }
                (_, error) => error.clone(),
            };
            let binding = next_at
                .and(report.binding.as_ref())
                .map(serde_json::to_string);
            let binding = binding.transpose().expect("a binding serializes");
            let before = report
                .job
                .progress
                .as_ref()
                .map_or(0, |progress| progress.attempts);
            let (log, excerpt) = report.log_texts();
            let (seq, at) = (report.job.id.seq, report.ended_at);
            failures.push((
                seq,
                before,
                status,
                attempts,
                failed_lookups,
                at,
                next_at,
                error,
                binding,
                log,
                excerpt,
            ));
        }
        if failures.is_empty() {
            return;
        }
        let rows = self.conn.rows(
            "seq bigint, earlier bigint, status bigint, attempts bigint, failed_lookups bigint,
             at bigint, next_attempt_at bigint, error text, binding text, log text, excerpt text",
        );
        let unless_ended = ["status", "next_attempt_at", "error", "binding"].map(|column| {
            let is_open = format!("d.status IN ({PENDING}, {RETRYING})");
            format!("{column} = CASE WHEN {is_open} THEN r.{column} ELSE d.{column} END")
        });
        let unless_ended = unless_ended.join(", ");
        let update = sql!(
            "UPDATE deliveries AS d SET {unless_ended}, attempts = r.attempts,
                 failed_lookups = r.failed_lookups, updated_at = r.at,
                 attempt_log = d.attempt_log || r.log, excerpts = d.excerpts || r.excerpt
             FROM {rows} WHERE d.seq = r.seq AND d.attempts = r.earlier",
            failures,
        );
        self.conn.defer(update);
    }

    fn store_tallies(&mut self, reports: &[&Report]) {
        let mut tallies = HashMap::<i64, Tally>::new();
        for report in reports {
            tallies.entry(report.endpoint_seq).or_default().add(report);
        }
        let (mut health, mut hours) = (RowSet::default(), RowSet::default());
        for (seq, tally) in tallies {
            let Tally {
                last_success_at,
                successes,
                failures,
                total_latency,
                max_latency,
                ..
            } = tally;
            health.push((
                seq,
                last_success_at,
                tally.health.failing_since,
                tally.health.hold_until,
            ));
            if successes + failures > 0 {
                hours.push((seq, successes, failures, total_latency, max_latency));
            }
        }
        let rows = self
            .conn
            .rows("seq bigint, success bigint, failing bigint, hold bigint");
        let upsert = sql!(
            "INSERT INTO endpoint_health AS h SELECT r.* FROM {rows} WHERE true
             ON CONFLICT (endpoint_seq) DO UPDATE SET
                 last_success_at = coalesce(excluded.last_success_at, h.last_success_at),
                 failing_since = excluded.failing_since, hold_until = excluded.hold_until",
            health,
        );
        self.conn.defer(upsert);
        let rows = self
            .conn
            .rows("seq bigint, good bigint, bad bigint, total bigint, most bigint");
        let greatest = self.conn.greatest();
        let upsert = sql!(
            "INSERT INTO endpoint_hours AS h SELECT $2, r.* FROM {rows} WHERE true
             ON CONFLICT (hour, endpoint_seq) DO UPDATE SET
                 successes = h.successes + excluded.successes,
                 failures = h.failures + excluded.failures,
                 total_latency = h.total_latency + excluded.total_latency,
                 max_latency = {greatest}(h.max_latency, excluded.max_latency)",
            hours,
            self.now() / HOUR,
        );
        self.conn.defer(upsert);
    }

    async fn follow_dead_letters(&mut self, reports: &[&Report]) -> Result<()> {
        // Those that a disable or delete ended first were counted then.
        let is_news = |report: &&&Report| {
            let endpoint = self.memory.index.get(report.endpoint_seq);
            report.may_raise_event() && endpoint.is_some_and(|it| report.job.id.seq > it.cutoff)
        };
        let dead: Vec<&&Report> = reports.iter().filter(is_news).collect();
        let letters = dead.iter().map(|report| DeadLetter {
            endpoint_seq: report.endpoint_seq,
            id: report.job.id,
            event_type: report.job.event.name.clone(),
            error: report.error.clone().unwrap_or_default(),
        });
        let letters: Vec<DeadLetter> = letters.collect();
        for (report, letter) in dead.iter().zip(&letters) {
            if let Some(reason) = report.decision.disable {
                self.disable_after(letter, reason).await?;
            }
        }
        self.note_dead_letters(letters).await
    }
}
