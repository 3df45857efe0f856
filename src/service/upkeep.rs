//! Background work. In a cluster it falls to one node at a time.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::Service;
use crate::domain::error::Result;
use crate::domain::time::{micros, now};
use crate::store::Retention;

impl Service {
    /// Finishes what a commit began: long queues' dead letters, and alerts that had to wait.
    pub async fn finish_started_work(self: Arc<Self>) {
        let work = async || {
            self.store().finish_cutoffs().await?;
            self.store().raise_due_alerts().await
        };
        self.repeat(Duration::from_secs(1), work).await;
    }

    pub async fn enforce_retention(self: Arc<Self>) {
        let (payloads, history) = (self.config.payload_retention, self.config.history_retention);
        let interval =
            (payloads.min(history) / 4).clamp(Duration::from_millis(100), Duration::from_secs(60));
        let retention = Retention {
            payloads: micros(payloads),
            history: micros(history),
        };
        let work = async || {
            self.store().prune(retention).await?;
            self.store().sum_finished_hours(now()).await
        };
        self.repeat(interval, work).await;
    }

    async fn repeat(&self, interval: Duration, work: impl AsyncFn() -> Result<()>) {
        let mut was_failing = false;
        loop {
            let turn = async {
                if self.store().does_upkeep().await? {
                    work().await
                } else {
                    Ok(())
                }
            };
            let result = turn.await;
            if let (Err(error), false) = (&result, was_failing) {
                tracing::warn!(%error, "upkeep failed; it will be tried again");
            }
            was_failing = result.is_err();
            sleep(interval).await;
        }
    }
}
