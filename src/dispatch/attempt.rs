//! One try at one delivery: guard, sign, POST.

use std::cell::RefCell;
use std::sync::Arc;

use super::lines::Slot;
use super::sockets::Standing;
use super::{LARGE_PAYLOAD_BYTES, Shared};
use crate::domain::decision::{Outcome, parse_retry_after};
use crate::domain::delivery::{Attempt, Binding, PAYLOAD_EXPIRED};
use crate::domain::endpoint::Endpoint;
use crate::domain::event::Envelope;
use crate::domain::pace::{self, Pace};
use crate::domain::target::Target;
use crate::domain::time::{self, Micros, SECOND};
use crate::outbound::{Addresses, Exchange, LocalFault, Refusal};
use crate::signing::Message;
use crate::store::Job;

/// Smaller payloads are bounded by the number of sockets.
pub const LARGE_PAYLOAD: usize = 8 * 1024;

/// The actor's settings, which its attempts read again just before they send.
#[derive(Clone)]
pub struct Settings {
    pub endpoint: Arc<Endpoint>,
    /// `Err` if the URL does not parse, as a deleted endpoint's does not.
    pub target: Result<Arc<Target>, String>,
    /// The actor is about to end, and starts no more requests.
    pub is_draining: bool,
    /// From the latest `Retry-After`.
    pub hold_until: Micros,
    /// The actor starts attempts in step, but a slow lookup lets them go all at once.
    pub pace: Pace,
}

impl Settings {
    pub fn of(endpoint: Arc<Endpoint>) -> Settings {
        Settings {
            target: target_of(&endpoint),
            endpoint,
            is_draining: false,
            hold_until: 0,
            pace: Pace::default(),
        }
    }
}

pub fn target_of(endpoint: &Endpoint) -> Result<Arc<Target>, String> {
    let target = endpoint.target().map_err(|error| error.to_string());
    target.map(Arc::new)
}

pub struct Tried {
    pub outcome: Outcome,
    pub attempt: Option<Attempt>,
    pub binding: Option<Binding>,
    pub error: Option<String>,
    pub timed_out: bool,
    pub ended_at: Micros,
}

/// Nothing was sent and no attempt is spent.
pub enum Deferred {
    SettingsChanged,
    /// Our own machinery failed.
    Fault(String),
}

fn unsent(job: &Job, outcome: Outcome, error: String) -> Tried {
    let binding = binding_of(job).cloned();
    let ended_at = time::now();
    Tried {
        outcome,
        attempt: None,
        binding,
        error: Some(error),
        timed_out: false,
        ended_at,
    }
}

fn binding_of(job: &Job) -> Option<&Binding> {
    job.progress.as_ref()?.binding.as_ref()
}

async fn addresses_for(
    shared: &Shared,
    endpoint: &Endpoint,
    target: &Target,
    job: &Job,
) -> Result<Addresses, Refusal> {
    let pinned = binding_of(job).filter(|binding| {
        endpoint.profile.rules().pins_addresses && binding.url_version == endpoint.url_version
    });
    match pinned {
        Some(Binding { addresses, .. }) => shared
            .outbound
            .recheck(addresses, endpoint.owner())
            .map(|()| addresses.clone()),
        None => shared.approve(endpoint, target).await,
    }
}

/// `before` is what the settings were when the actor handed out the job.
pub async fn run(
    shared: &Shared,
    before: Settings,
    current: &RefCell<Settings>,
    job: &Job,
    slot: &mut Slot,
    standing: Standing,
) -> Result<Tried, Deferred> {
    let approved = match &before.target {
        Ok(target) => addresses_for(shared, &before.endpoint, target, job)
            .await
            .map(|it| (target, it)),
        Err(cause) => Err(Refusal::Blocked(cause.clone())),
    };
    let event = &job.event;
    let room = &shared.payload_room[standing as usize];
    let _room = match event.size {
        size if size <= LARGE_PAYLOAD || approved.is_err() => None,
        size => room
            .acquire_many(size.min(LARGE_PAYLOAD_BYTES) as u32)
            .await
            .ok(),
    };
    let data = match &event.data {
        Some(data) => Some(data.clone()),
        None => Box::pin(shared.store.payload(event.seq))
            .await
            .map_err(|error| Deferred::Fault(error.to_string()))?,
    };

    if let Some(rate) = before.endpoint.rate_limit.filter(|_| approved.is_ok()) {
        let now = time::now();
        let wait = current.borrow_mut().pace.take_turn(rate, now) - now;
        if wait > pace::SLACK {
            Box::pin(tokio::time::sleep(time::duration(wait))).await;
        }
    }

    // Those steps can take seconds, and a change that has been answered must bind this request.
    let Settings {
        endpoint,
        is_draining,
        hold_until,
        ..
    } = current.borrow().clone();
    let started_at = time::now();
    let is_stale = is_draining
        || endpoint.purges != before.endpoint.purges
        || endpoint.url_version != before.endpoint.url_version
        || job.id.seq <= endpoint.cutoff;
    if is_stale || endpoint.silent_until().max(hold_until) > started_at || !shared.may_send() {
        return Err(Deferred::SettingsChanged);
    }
    let (target, addresses) = match approved {
        Ok(approved) => approved,
        Err(refusal) => return refused(job, refusal),
    };
    let Some(data) = data else {
        return Ok(unsent(job, Outcome::PayloadGone, PAYLOAD_EXPIRED.into()));
    };
    let earlier = binding_of(job);
    let binding = Binding {
        secret_version: earlier.map_or(endpoint.private.secrets.current_version(), |it| {
            it.secret_version
        }),
        payload: earlier.map_or(endpoint.payload, |it| it.payload),
        url_version: endpoint.url_version,
        addresses,
    };

    let envelope = Envelope {
        id: &event.id,
        name: &event.name,
        created_at: event.created_at,
        data: &data,
    };
    let body = envelope.render(endpoint.profile, binding.payload);
    drop(data);
    let message = Message {
        endpoint_id: &endpoint.id,
        event_id: &event.id,
        event_type: &event.name,
        delivery_id: &job.id.to_string(),
        timestamp: started_at / SECOND,
        body: &body,
    };
    let headers = shared
        .headers(&endpoint, binding.secret_version, &message)
        .await;
    let headers = headers.map_err(Deferred::Fault)?;
    slot.line
        .take_if(|line| !line.serves(target, &binding.addresses));
    let line = slot
        .line
        .get_or_insert_with(|| shared.outbound.line(target, &binding.addresses));
    match line.post(&headers, body.into(), endpoint.timeout()).await {
        Ok(exchange) => Ok(sent(exchange, started_at, binding)),
        Err(LocalFault(cause)) => Err(Deferred::Fault(cause)),
    }
}

fn refused(job: &Job, refusal: Refusal) -> Result<Tried, Deferred> {
    let (outcome, cause) = match refusal {
        Refusal::Blocked(cause) => (Outcome::Blocked, cause),
        Refusal::Gone(cause) => (Outcome::NameGone, cause),
        Refusal::Unanswered(cause) => (Outcome::LookupFailed, cause),
        Refusal::Local(cause) => return Err(Deferred::Fault(cause)),
    };
    Ok(unsent(job, outcome, cause))
}

fn sent(exchange: Exchange, started_at: Micros, binding: Binding) -> Tried {
    let ended_at = time::now();
    let mut attempt = Attempt {
        started_at,
        duration: (ended_at - started_at).max(0),
        address: exchange.address,
        response_status: None,
        excerpt: String::new(),
    };
    let (outcome, error, timed_out) = match exchange.outcome {
        Ok(response) => {
            let status = response.status;
            (attempt.response_status, attempt.excerpt) = (Some(status), response.excerpt);
            let retry_after = response
                .retry_after
                .and_then(|text| parse_retry_after(&text, ended_at));
            let error = match status {
                200..300 => None,
                300..400 => Some(format!("HTTP {status}; redirects are not followed")),
                _ => Some(format!("HTTP {status}")),
            };
            (
                Outcome::Answered {
                    status,
                    retry_after,
                },
                error,
                false,
            )
        }
        Err(failure) => (Outcome::NoAnswer, Some(failure.message), failure.timed_out),
    };
    Tried {
        outcome,
        attempt: Some(attempt),
        binding: Some(binding),
        error,
        timed_out,
        ended_at,
    }
}
