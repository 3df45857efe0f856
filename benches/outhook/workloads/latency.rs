//! How long one event takes at a steady pace.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::json;

use crate::load::{self, EVENT, Published};
use crate::report::{Figure, Sample};
use crate::rig::Rig;
use crate::server::{Server, WEBHOOKS};

const REPLAY_LIMIT: Duration = Duration::from_secs(120);

pub async fn quiet(rig: &Rig) -> Result<Sample> {
    publish_to_arrival(rig, &Server::fresh(rig).await?, 100, 500).await
}

pub async fn beside_hanging(rig: &Rig) -> Result<Sample> {
    let server = Server::fresh(rig).await?;
    let fields = |n| json!({"url": rig.receiver.url("hang", n)});
    server.register_many(200, fields).await?;
    // Twelve seconds, so that the first time-outs and retries fall inside the run.
    publish_to_arrival(rig, &server, 20, 240).await
}

async fn publish_to_arrival(
    rig: &Rig,
    server: &Server,
    per_second: u32,
    events: usize,
) -> Result<Sample> {
    let url = rig.receiver.url("ok", 0);
    server.register(json!({"url": url})).await?;
    let (event, events) = (load::event(EVENT, None), rig.scaled(events));
    let published = load::paced(server.address, &event, per_second, |n| n < events).await?;
    let arrivals = arrivals(rig, &published).await?;
    let pairs = published.iter().zip(arrivals);
    let mut times: Vec<_> = pairs.map(|(event, at)| at - event.sent).collect();
    Ok(Sample {
        figures: vec![
            Figure::percentile("p99", 99, &mut times),
            Figure::percentile("p50", 50, &mut times),
        ],
        peak_megabytes: Some(server.peak_megabytes()?),
        cpu_per_delivery: None,
    })
}

pub async fn during_replay(rig: &Rig) -> Result<Sample> {
    const MISSED: &str = "account.suspended";
    let server = Server::fresh(rig).await?;
    let [live, muted] = [0, 1].map(|n| rig.receiver.url("ok", n));
    server.register(json!({"url": live})).await?;
    let muted = json!({"url": muted, "events": [MISSED]});
    let muted = server.register(muted).await?;
    let mute = |until| server.update(&muted, json!({"muted_until": until}));
    mute("2999-01-01").await?;
    let event = load::event(MISSED, None);
    let missed = load::in_batches(server.address, &event, rig.scaled(100_000)).await?;
    mute("").await?;

    let (path, event) = (
        format!("{WEBHOOKS}/{muted}/replay"),
        load::event(EVENT, None),
    );
    let started = Instant::now();
    let replaying = |_| rig.receiver.count(1..2) < missed.len() && started.elapsed() < REPLAY_LIMIT;
    let (replay, published) = tokio::try_join!(
        server.call("POST", &path, r#"{"since":"2000-01-01"}"#),
        load::paced(server.address, &event, 100, replaying),
    )?;
    ensure!(replay["queued"] == missed.len(), "replay answered {replay}");
    let replayed = rig.receiver.wait_for(&missed, 1..2).await?;
    arrivals(rig, &published).await?;

    let mut times: Vec<_> = published.iter().map(|p| p.answered - p.sent).collect();
    let mut sample = Sample::rate(missed.len(), started, &replayed);
    let p99 = Figure::percentile("publish p99", 99, &mut times);
    sample.figures.insert(0, p99);
    sample.peak_megabytes = Some(server.peak_megabytes()?);
    Ok(sample)
}

async fn arrivals(rig: &Rig, published: &[Published]) -> Result<Vec<Instant>> {
    let ids: Vec<_> = published.iter().map(|event| event.id).collect();
    rig.receiver.wait_for(&ids, 0..1).await
}
