//! The publishers: flat out, in batches, or at a steady pace.

use std::cell::{Cell, RefCell};
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bytes::Bytes;
use futures_util::future::try_join_all;
use serde_json::{Value, json};

use crate::client::{Connection, EventId, request};

pub const CONNECTIONS: usize = 64;
pub const EVENT: &str = "account.created";
pub const EVENTS_PATH: &str = "/api/v1/events";
const DATA_BYTES: usize = 500;
const BATCH_EVENTS: usize = 1_000;

pub fn data() -> Value {
    let with_description = |description: String| {
        json!({
            "actor": "admin",
            "username": "example",
            "ip_address": "203.0.113.7",
            "extra": {"plan": "pro", "domain": "example.com", "disk_mb": 10_240},
            "description": description,
        })
    };
    let room = DATA_BYTES - with_description(String::new()).to_string().len();
    with_description("x".repeat(room))
}

pub fn event(name: &str, tenant: Option<&str>) -> String {
    let mut event = json!({"event": name, "data": data()});
    if let Some(tenant) = tenant {
        event["tenant"] = tenant.into();
    }
    event.to_string()
}

/// `count` requests that each publish `event`.
pub fn singly(event: &str, count: usize) -> Vec<Bytes> {
    vec![request("POST", EVENTS_PATH, event); count]
}

/// Sends the requests as fast as they are answered, and gives the event ids in the answers.
pub async fn flat_out(server: SocketAddr, requests: Vec<Bytes>) -> Result<Vec<EventId>> {
    let connections = CONNECTIONS.min(requests.len());
    let requests = Rc::new(RefCell::new(requests.into_iter()));
    let publishers = (0..connections).map(|_| {
        let requests = requests.clone();
        let next = move || requests.borrow_mut().next();
        actix_rt::spawn(async move {
            let mut connection = Connection::open(server).await?;
            let mut accepted = Vec::new();
            while let Some(request) = next() {
                for id in EventId::all_in(connection.send(&request).await?) {
                    accepted.push(id?);
                }
            }
            anyhow::Ok(accepted)
        })
    });
    let accepted: Result<Vec<_>> = try_join_all(publishers).await?.into_iter().collect();
    Ok(accepted?.concat())
}

/// Publishes `count` copies of `event`, one batch after another.
pub async fn in_batches(server: SocketAddr, event: &str, count: usize) -> Result<Vec<EventId>> {
    let mut accepted = Vec::with_capacity(count);
    for done in (0..count).step_by(BATCH_EVENTS) {
        let events = vec![event; BATCH_EVENTS.min(count - done)].join(",");
        let body = format!(r#"{{"events":[{events}]}}"#);
        let batch = request("POST", "/api/v1/events/batch", &body);
        accepted.extend(flat_out(server, vec![batch]).await?);
    }
    Ok(accepted)
}

pub struct Published {
    pub id: EventId,
    pub sent: Instant,
    pub answered: Instant,
}

/// Publishes on the beat while `more(number sent)` holds. A late answer delays no later
/// request, which takes another connection, so a stall counts against every event in it.
pub async fn paced(
    server: SocketAddr,
    event: &str,
    per_second: u32,
    more: impl Fn(usize) -> bool,
) -> Result<Vec<Published>> {
    let request = request("POST", EVENTS_PATH, event);
    let idle = Rc::new(Cell::new(Some(Connection::open(server).await?)));
    let mut beat = tokio::time::interval(Duration::from_secs(1) / per_second);
    let mut publishes = Vec::new();
    while more(publishes.len()) {
        beat.tick().await;
        let (request, idle) = (request.clone(), idle.clone());
        publishes.push(actix_rt::spawn(async move {
            let sent = Instant::now();
            let mut connection = match idle.take() {
                Some(connection) => connection,
                None => Connection::open(server).await?,
            };
            let answer = connection.send(&request).await?;
            let id = EventId::all_in(answer).next().context("no event id")??;
            let answered = Instant::now();
            idle.set(Some(connection));
            Ok(Published { id, sent, answered })
        }));
    }
    try_join_all(publishes).await?.into_iter().collect()
}
