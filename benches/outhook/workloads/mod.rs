//! The list of workloads.

mod cluster;
mod history;
mod latency;
mod size;
mod throughput;

use anyhow::Result;
use futures_util::future::LocalBoxFuture;

use crate::bare;
use crate::report::Sample;
use crate::rig::Rig;

pub use history::History;
pub use size::Backlog;

pub struct Workload {
    pub name: &'static str,
    pub title: &'static str,
    pub compared_to: &'static [&'static str],
    pub run: fn(&Rig) -> LocalBoxFuture<'_, Result<Sample>>,
}

pub static WORKLOADS: &[Workload] = &[
    Workload {
        name: "bare",
        title: "signed awc POSTs, no storage",
        compared_to: &[],
        run: |rig| Box::pin(bare::run(rig)),
    },
    Workload {
        name: "single",
        title: "1 endpoint, one event a request",
        compared_to: &["bare"],
        run: |rig| Box::pin(throughput::single(rig)),
    },
    Workload {
        name: "signed",
        title: "1 endpoint; each request signed, with an idempotency key",
        compared_to: &["single"],
        run: |rig| Box::pin(throughput::signed(rig)),
    },
    Workload {
        name: "history",
        title: "1 endpoint, on 2 million deliveries of history",
        compared_to: &["single"],
        run: |rig| Box::pin(history::publish(rig)),
    },
    Workload {
        name: "fanout",
        title: "100 endpoints",
        compared_to: &["bare"],
        run: |rig| Box::pin(throughput::fanout(rig, "whost", 1_500)),
    },
    Workload {
        name: "https",
        title: "100 endpoints by host name over HTTPS",
        compared_to: &["fanout"],
        run: |rig| Box::pin(throughput::https(rig)),
    },
    Workload {
        name: "standard",
        title: "100 endpoints, `standard`",
        compared_to: &["fanout"],
        run: |rig| Box::pin(throughput::fanout(rig, "standard", 1_500)),
    },
    Workload {
        name: "ed25519",
        title: "100 endpoints, `standard-ed25519`",
        compared_to: &["fanout"],
        run: |rig| Box::pin(throughput::fanout(rig, "standard-ed25519", 1_000)),
    },
    Workload {
        name: "hadi",
        title: "100 endpoints, `hadi` (ES256, thin)",
        compared_to: &["fanout"],
        run: |rig| Box::pin(throughput::fanout(rig, "hadi", 1_000)),
    },
    Workload {
        name: "wide",
        title: "2,000 endpoints",
        compared_to: &["bare"],
        run: |rig| Box::pin(throughput::wide(rig)),
    },
    Workload {
        name: "latency",
        title: "100 events a second, publish to arrival",
        compared_to: &[],
        run: |rig| Box::pin(latency::quiet(rig)),
    },
    Workload {
        name: "hanging",
        title: "20 events a second to 1 healthy endpoint, beside 200 that hang",
        compared_to: &[],
        run: |rig| Box::pin(latency::beside_hanging(rig)),
    },
    Workload {
        name: "replay",
        title: "100 events a second during a replay of 100,000",
        compared_to: &[],
        run: |rig| Box::pin(latency::during_replay(rig)),
    },
    Workload {
        name: "pages",
        title: "first page of 2 million deliveries",
        compared_to: &[],
        run: |rig| Box::pin(history::pages(rig)),
    },
    Workload {
        name: "backlog",
        title: "1 million waiting for 100 endpoints, through a crash until drained",
        compared_to: &["bare"],
        run: |rig| Box::pin(size::backlog(rig)),
    },
    Workload {
        name: "tenant",
        title: "1 tenant with 10 endpoints",
        compared_to: &[],
        run: |rig| Box::pin(size::one_tenant(rig)),
    },
    Workload {
        name: "tenants",
        title: "that tenant among 10,000, with 100,000 endpoints",
        compared_to: &["tenant"],
        run: |rig| Box::pin(size::many_tenants(rig)),
    },
    Workload {
        name: "pg-single",
        title: "PostgreSQL, 1 endpoint, one event a request",
        compared_to: &["bare"],
        run: |rig| Box::pin(cluster::one_node(rig, 1, 25_000)),
    },
    Workload {
        name: "pg-fanout",
        title: "PostgreSQL, 100 endpoints",
        compared_to: &["bare"],
        run: |rig| Box::pin(cluster::one_node(rig, 100, 600)),
    },
    Workload {
        name: "one-node",
        title: "1 node with 256 open files, 600 receivers that take 250 ms",
        compared_to: &[],
        run: |rig| Box::pin(cluster::short_of_sockets(rig, 1)),
    },
    Workload {
        name: "three-nodes",
        title: "3 such nodes",
        compared_to: &["one-node"],
        run: |rig| Box::pin(cluster::short_of_sockets(rig, 3)),
    },
];
