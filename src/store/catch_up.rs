//! Bringing the writer's memory up to what is committed: at start, after a failure,
//! and whenever another node has written.

use std::sync::Arc;

use super::endpoints::{ENDPOINT_COLUMNS, EndpointRow};
use super::keys::read_signing_keys;
use super::tx::Counters;
use super::{Notice, STEP, Tx};
use crate::domain::error::Result;

impl Tx {
    pub(super) async fn catch_up(&mut self) -> Result<()> {
        let stored = self.read_counters().await?;
        let (known, is_loaded) = (self.memory.counters, self.memory.is_loaded);
        if stored.version > known.version {
            self.load_endpoints_since(known.version).await?;
        }
        if stored.keys_version > known.keys_version {
            let keys = read_signing_keys(&mut self.conn, &self.store.vault).await?;
            self.notices.push(Notice::SigningKeys(keys));
        }
        if stored.last_nonces > known.last_nonces {
            self.load_nonces_since(known.last_nonces).await?;
        }
        if is_loaded && stored.last_delivery > known.last_delivery {
            let served = sql!(
                "SELECT DISTINCT endpoint_seq + 0 FROM deliveries WHERE seq > $1 AND seq <= $2",
                known.last_delivery,
                stored.last_delivery,
            );
            for seq in self.conn.numbers(served).await? {
                self.announce_waiting(seq);
            }
        }
        self.memory.counters = Counters {
            clock: stored.clock.max(known.clock),
            ..stored
        };
        self.memory.is_loaded = true;
        Ok(())
    }

    /// Has the endpoint's actor, started if need be, look for its work in the store.
    pub fn announce_waiting(&mut self, endpoint_seq: i64) {
        self.notices.extend(
            self.memory
                .index
                .get(endpoint_seq)
                .cloned()
                .map(Notice::Waiting),
        );
    }

    async fn read_counters(&mut self) -> Result<Counters> {
        let greatest = self.conn.greatest();
        let last = |counter: &str, table: &str| {
            format!(
                "{greatest}({counter}, coalesce((SELECT max(seq) FROM {table}), 0)) AS {counter}"
            )
        };
        let event = last("last_event", "events");
        let delivery = last("last_delivery", "deliveries");
        let audit = last("last_audit", "audit_rows");
        let nonces = last("last_nonces", "nonces");
        let counters = sql!(
            "SELECT version, {event}, {delivery}, {audit}, {nonces}, keys_version, clock
             FROM counters"
        );
        self.conn.one(counters).await
    }

    async fn load_endpoints_since(&mut self, mut version: i64) -> Result<()> {
        loop {
            let changed = sql!(
                "SELECT {ENDPOINT_COLUMNS} FROM endpoints WHERE version > $1
                 ORDER BY version LIMIT {STEP}",
                version,
            );
            let rows: Vec<EndpointRow> = self.conn.all(changed).await?;
            let is_last_page = rows.len() < STEP as usize;
            for row in rows {
                let endpoint = Arc::new(row.open(&self.store.vault)?);
                version = endpoint.version;
                self.memory.index.set(endpoint.seq, Some(endpoint.clone()));
                if self.memory.is_loaded {
                    self.notices.push(Notice::Changed(endpoint));
                }
            }
            if is_last_page {
                return Ok(());
            }
        }
    }
}
