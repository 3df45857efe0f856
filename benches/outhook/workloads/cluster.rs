//! Nodes on PostgreSQL. Memory and CPU are the nodes' own, without the database's.

use std::time::Instant;

use anyhow::{Context, Result};
use serde_json::json;

use super::throughput;
use crate::load::{self, EVENT};
use crate::postgres::Postgres;
use crate::report::Sample;
use crate::rig::Rig;
use crate::server::{Server, until};

const PARTITIONS: u64 = 64;
const OPEN_FILES: u32 = 256;
const SLOW_ENDPOINTS: usize = 600;

pub async fn one_node(rig: &Rig, endpoints: usize, events: usize) -> Result<Sample> {
    let postgres = Postgres::start(rig).await?;
    let node = Server::node(rig, &postgres.url, None).await?;
    evenly_shared(&node, 1).await?;
    throughput::plain(rig, &node, endpoints, events).await
}

pub async fn short_of_sockets(rig: &Rig, count: usize) -> Result<Sample> {
    let postgres = Postgres::start(rig).await?;
    let mut nodes = Vec::new();
    for _ in 0..count {
        nodes.push(Server::node(rig, &postgres.url, Some(OPEN_FILES)).await?);
    }
    let api = &nodes[0];
    evenly_shared(api, count as u64).await?;
    let fields = |n| json!({"url": rig.receiver.url("slow", n)});
    api.register_many(SLOW_ENDPOINTS, fields).await?;

    let event = load::event(EVENT, None);
    // Endpoints that have not answered yet get fewer sockets, so each answers once first.
    let warm_up = load::in_batches(api.address, &event, 1).await?;
    rig.receiver.wait_for(&warm_up, 0..SLOW_ENDPOINTS).await?;
    rig.receiver.reset();

    let started = Instant::now();
    let events = load::in_batches(api.address, &event, rig.scaled(4 * count)).await?;
    let arrivals = rig.receiver.wait_for(&events, 0..SLOW_ENDPOINTS).await?;
    api.all_recorded().await?;
    let peaks: Result<Vec<_>> = nodes.iter().map(Server::peak_megabytes).collect();
    Ok(Sample {
        peak_megabytes: peaks?.into_iter().reduce(f64::max),
        ..Sample::rate(events.len() * SLOW_ENDPOINTS, started, &arrivals)
    })
}

async fn evenly_shared(api: &Server, nodes: u64) -> Result<()> {
    until("the nodes have their shares", async || {
        let listed = api.call("GET", "/api/v1/system/nodes", "").await?;
        let listed = listed.as_array().context("no list of nodes")?;
        let shares = || listed.iter().filter_map(|node| node["partitions"].as_u64());
        let even = shares().all(|share| share <= PARTITIONS.div_ceil(nodes));
        Ok(even && shares().sum::<u64>() == PARTITIONS)
    })
    .await
}
