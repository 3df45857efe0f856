//! Prometheus metrics. None has a label per endpoint, so their number stays fixed.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

pub struct Metrics {
    accepted: Counter,
    attempts: Family<[(&'static str, &'static str); 1], Counter>,
    successes: Counter,
    failures: Counter,
    dead_letters: Counter,
    attempt_seconds: Histogram,
    commit_seconds: Histogram,
    writable: Gauge,
}

/// Read from the store at each scrape.
pub struct Readings {
    pub backlog: i64,
    pub oldest_due_age: Duration,
    pub nodes: i64,
    pub partitions: i64,
}

impl Default for Metrics {
    fn default() -> Metrics {
        let attempts = Family::<_, Counter>::default();
        let with_outcome = |outcome| attempts.get_or_create(&[("outcome", outcome)]).clone();
        let (successes, failures) = (with_outcome("success"), with_outcome("failure"));
        Metrics {
            accepted: Counter::default(),
            attempts,
            successes,
            failures,
            dead_letters: Counter::default(),
            attempt_seconds: Histogram::new(exponential_buckets(0.001, 2.0, 17)),
            commit_seconds: Histogram::new(exponential_buckets(0.00025, 2.0, 16)),
            writable: Gauge::default(),
        }
    }
}

impl Metrics {
    pub fn count_committed(&self, accepted: u64, dead_letters: u64) {
        self.accepted.inc_by(accepted);
        self.dead_letters.inc_by(dead_letters);
    }

    pub fn commit_ended(&self, duration: Duration, succeeded: bool) {
        self.commit_seconds.observe(duration.as_secs_f64());
        self.writable.set(succeeded.into());
    }

    pub fn attempt_stored(&self, duration: Duration, succeeded: bool) {
        self.attempt_seconds.observe(duration.as_secs_f64());
        if succeeded {
            &self.successes
        } else {
            &self.failures
        }
        .inc();
    }

    /// OpenMetrics text. Without `readings` the store is away, which is when the rest matters most.
    pub fn render(&self, readings: Option<Readings>) -> String {
        let mut all = Registry::with_prefix("outhook");
        all.register("events_accepted", "Events on disk", self.accepted.clone());
        all.register("attempts", "Requests to receivers", self.attempts.clone());
        all.register(
            "dead_letters",
            "Deliveries given up",
            self.dead_letters.clone(),
        );
        all.register(
            "attempt_duration_seconds",
            "Time of one attempt",
            self.attempt_seconds.clone(),
        );
        all.register(
            "commit_duration_seconds",
            "Time of one commit",
            self.commit_seconds.clone(),
        );
        all.register(
            "store_writable",
            "Whether the last commit succeeded",
            self.writable.clone(),
        );
        if let Some(Readings {
            backlog,
            oldest_due_age,
            nodes,
            partitions,
        }) = readings
        {
            let age = ConstGauge::new(oldest_due_age.as_secs_f64());
            all.register(
                "backlog",
                "Deliveries pending or waiting for a retry",
                ConstGauge::new(backlog),
            );
            all.register(
                "oldest_due_age_seconds",
                "How long a due delivery has waited",
                age,
            );
            all.register(
                "cluster_nodes",
                "Nodes with a lease",
                ConstGauge::new(nodes),
            );
            all.register(
                "node_partitions",
                "This node's share of 64",
                ConstGauge::new(partitions),
            );
        }
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &all)
            .expect("a string takes any text");
        text
    }
}
