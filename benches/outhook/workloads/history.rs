//! A server with two million deliveries behind it.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde_json::json;
use tempfile::TempDir;

use super::throughput::{self, SINGLE_EVENTS};
use crate::client::EventId;
use crate::load::{self, EVENT};
use crate::report::{Figure, Sample};
use crate::rig::Rig;
use crate::server::{Server, WEBHOOKS};

const RARE_EVENT: &str = "plan.deleted";
const COMMON_ENDPOINTS: usize = 10;

/// A few rare rows under all the common ones, where a filter without an index finds them last.
pub struct History {
    data: TempDir,
    rare_endpoint: String,
    rare_event: EventId,
    common_endpoint: String,
    rare_until: Timestamp,
    built: Timestamp,
}

async fn build(rig: &Rig) -> Result<History> {
    let server = Server::fresh(rig).await?;
    let rare = json!({
        "url": rig.receiver.url("fail", COMMON_ENDPOINTS),
        "events": [RARE_EVENT],
        "tenant": "rare",
        "retry_schedule": [],
    });
    let rare_endpoint = server.register(rare).await?;
    let event = load::event(RARE_EVENT, Some("rare"));
    let rare_events = load::in_batches(server.address, &event, 20).await?;
    server.all_recorded().await?;
    let rare_until = Timestamp::now();

    let mut common_endpoint = String::new();
    for n in 0..COMMON_ENDPOINTS {
        let fields = json!({"url": rig.receiver.url("ok", n), "tenant": "common"});
        common_endpoint = server.register(fields).await?;
    }
    let event = load::event(EVENT, Some("common"));
    let count = rig.scaled(2_000_000 / COMMON_ENDPOINTS);
    let events = load::in_batches(server.address, &event, count).await?;
    rig.receiver.wait_for(&events, 0..COMMON_ENDPOINTS).await?;
    server.all_recorded().await?;
    rig.receiver.reset();
    Ok(History {
        data: server.stop()?,
        rare_endpoint,
        rare_event: rare_events[0],
        common_endpoint,
        rare_until,
        built: Timestamp::now(),
    })
}

async fn start(rig: &Rig) -> Result<(&History, Server)> {
    let history = rig.history.get_or_try_init(|| build(rig)).await?;
    Ok((history, Server::on(rig, rig.copy_of(&history.data)?).await?))
}

pub async fn publish(rig: &Rig) -> Result<Sample> {
    let (_, server) = start(rig).await?;
    throughput::plain(rig, &server, 1, SINGLE_EVENTS).await
}

/// Each filter is asked for a common value, a rare one or one that no row has; the slowest counts.
pub async fn pages(rig: &Rig) -> Result<Sample> {
    let (history, server) = start(rig).await?;
    let (common, rare) = (&history.common_endpoint, &history.rare_endpoint);
    let (early, late) = (history.rare_until.to_string(), history.built.to_string());
    let rare_event = history.rare_event.to_string();
    let filters: [(&str, &[(&str, usize)]); 8] = [
        ("limit", &[("50", 50)]),
        ("endpoint_id", &[(common, 50), (rare, 20)]),
        (
            "status",
            &[
                ("success", 50),
                ("dead_letter", 20),
                ("failed", 0),
                ("pending", 0),
            ],
        ),
        (
            "event_type",
            &[(EVENT, 50), (RARE_EVENT, 20), ("plan.created", 0)],
        ),
        ("event_id", &[(&rare_event, 1)]),
        ("tenant", &[("common", 50), ("rare", 20), ("absent", 0)]),
        ("since", &[(&early, 50), (&late, 0)]),
        ("until", &[(&late, 50), (&early, 20)]),
    ];
    let mut figures = Vec::new();
    for (filter, cases) in filters {
        let mut times = Vec::new();
        for (value, expected) in cases {
            let path = format!("{WEBHOOKS}/deliveries?{filter}={value}");
            let started = Instant::now();
            let page = server.call("GET", &path, "").await?;
            times.push(started.elapsed());
            let rows = page["items"].as_array().context("no items")?.len();
            ensure!(rows == *expected, "{path} gave {rows} rows, not {expected}");
        }
        let label = if filter == "limit" {
            "no filter"
        } else {
            filter
        };
        figures.push(Figure::percentile(label, 100, &mut times));
    }
    Ok(Sample {
        figures,
        peak_megabytes: Some(server.peak_megabytes()?),
        cpu_per_delivery: None,
    })
}
