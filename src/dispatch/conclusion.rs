//! From a finished try to its report and its log record.

use super::attempt::Tried;
use crate::domain::decision::{Health, Next, Outcome, Situation, decide};
use crate::domain::delivery::Progress;
use crate::domain::endpoint::Endpoint;
use crate::domain::time::{Iso, Micros};
use crate::store::{Job, Report};

pub fn conclude(
    endpoint: &Endpoint,
    health: Health,
    disable_after: Micros,
    epoch: i64,
    job: Job,
    tried: Tried,
) -> Report {
    let Tried {
        outcome,
        attempt,
        binding,
        error,
        ended_at,
        ..
    } = tried;
    let untried = Progress::default();
    let progress = job.progress.as_deref().unwrap_or(&untried);
    let chance = rand::random();
    let situation = Situation {
        endpoint,
        health,
        progress,
        disable_after,
        now: ended_at,
        chance,
    };
    // What a replaced URL answered says nothing about the endpoint as it is now.
    let is_outdated = binding
        .as_ref()
        .is_some_and(|it| it.url_version != endpoint.url_version);
    let decision = match outcome {
        Outcome::Answered { status: 300.., .. } if is_outdated => {
            decide(&situation, Outcome::NoAnswer)
        }
        outcome => decide(&situation, outcome),
    };
    let error = error.map(|cause| match (outcome, decision.next) {
        (Outcome::NameGone | Outcome::LookupFailed, Next::RetryAt(_)) => {
            format!("dns_failure: {cause}")
        }
        (Outcome::NameGone | Outcome::LookupFailed | Outcome::Blocked, _) => {
            format!("ssrf_block: {cause}")
        }
        _ => cause,
    });
    let endpoint_seq = endpoint.seq;
    let report = Report {
        endpoint_seq,
        epoch,
        job,
        ended_at,
        decision,
        attempt,
        binding,
        error,
    };
    log(endpoint, health, &report);
    report
}

fn log(endpoint: &Endpoint, health_before: Health, report: &Report) {
    let Report {
        job,
        decision,
        attempt,
        error,
        ..
    } = report;
    let (endpoint_id, attempt) = (&endpoint.id, attempt.as_ref());
    let next_attempt_at = match decision.next {
        Next::RetryAt(time) => Some(tracing::field::display(Iso(time))),
        _ => None,
    };
    macro_rules! record {
        ($level:ident, $message:literal) => {
            tracing::$level!(
                endpoint_id,
                tenant = endpoint.tenant,
                delivery_id = %job.id,
                event_id = job.event.id,
                event_type = job.event.name,
                attempt = decision.attempts,
                address = attempt.and_then(|it| it.address).map(tracing::field::display),
                response_status = attempt.and_then(|it| it.response_status),
                duration_ms = attempt.map(|it| it.duration / 1000),
                error,
                next_attempt_at,
                dead_letter = decision.next == Next::DeadLetter,
                $message
            )
        };
    }
    match decision.next {
        Next::Success => record!(debug, "delivered"),
        _ => record!(warn, "attempt failed"),
    }
    if health_before.failing_since.is_some() && decision.health.failing_since.is_none() {
        tracing::info!(endpoint_id, "endpoint answers again");
    }
}
