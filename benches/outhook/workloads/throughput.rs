//! Deliveries a second, from the first publish to the last arrival.

use std::time::Instant;

use anyhow::{Result, ensure};
use bytes::Bytes;
use serde_json::json;

use crate::client::signed_post;
use crate::load::{self, EVENT, EVENTS_PATH};
use crate::report::Sample;
use crate::rig::Rig;
use crate::server::Server;

pub const SINGLE_EVENTS: usize = 70_000;

pub async fn single(rig: &Rig) -> Result<Sample> {
    plain(rig, &Server::fresh(rig).await?, 1, SINGLE_EVENTS).await
}

pub async fn wide(rig: &Rig) -> Result<Sample> {
    plain(rig, &Server::fresh(rig).await?, 2_000, 80).await
}

pub async fn signed(rig: &Rig) -> Result<Sample> {
    let server = Server::fresh(rig).await?;
    let url = rig.receiver.url("ok", 0);
    server.register(json!({"url": url})).await?;
    let event = load::event(EVENT, None);
    let requests = (0..rig.scaled(SINGLE_EVENTS)).map(|_| signed_post(EVENTS_PATH, &event));
    measure(rig, &server, 1, requests.collect()).await
}

pub async fn fanout(rig: &Rig, profile: &str, events: usize) -> Result<Sample> {
    let server = Server::fresh(rig).await?;
    let fields = |n| json!({"url": rig.receiver.url("ok", n), "profile": profile});
    server.register_many(100, fields).await?;
    measure(rig, &server, 100, publishes(rig, events)).await
}

pub async fn https(rig: &Rig) -> Result<Sample> {
    let server = Server::fresh(rig).await?;
    let fields = |n| json!({"url": rig.receiver.https_url(n)});
    server.register_many(100, fields).await?;
    measure(rig, &server, 100, publishes(rig, 1_500)).await
}

/// Sends `events` events to each of `endpoints` new endpoints with default settings.
pub async fn plain(rig: &Rig, server: &Server, endpoints: usize, events: usize) -> Result<Sample> {
    let fields = |n| json!({"url": rig.receiver.url("ok", n)});
    server.register_many(endpoints, fields).await?;
    measure(rig, server, endpoints, publishes(rig, events)).await
}

fn publishes(rig: &Rig, events: usize) -> Vec<Bytes> {
    load::singly(&load::event(EVENT, None), rig.scaled(events))
}

/// Each request is one event for all of the first `endpoints` endpoints.
/// The first tenth warms the server up and is not timed.
pub async fn measure(
    rig: &Rig,
    server: &Server,
    endpoints: usize,
    mut requests: Vec<Bytes>,
) -> Result<Sample> {
    let warm_up = requests.split_off(requests.len() - requests.len() / 10);
    if !warm_up.is_empty() {
        let events = load::flat_out(server.address, warm_up).await?;
        rig.receiver.wait_for(&events, 0..endpoints).await?;
        server.all_recorded().await?;
    }
    rig.receiver.reset();

    let published = requests.len();
    let deliveries = published * endpoints;
    let (cpu_before, started) = (server.cpu_time()?, Instant::now());
    let events = load::flat_out(server.address, requests).await?;
    ensure!(events.len() == published, "an answer had no event id");
    let arrivals = rig.receiver.wait_for(&events, 0..endpoints).await?;
    server.all_recorded().await?;
    Ok(Sample {
        peak_megabytes: Some(server.peak_megabytes()?),
        cpu_per_delivery: Some((server.cpu_time()? - cpu_before) / deliveries as u32),
        ..Sample::rate(deliveries, started, &arrivals)
    })
}
