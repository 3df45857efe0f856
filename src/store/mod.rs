//! All SQL. Reads go to pools; every write goes through the one writer.

/// A statement: `format!` for its text, then the values of `$1`, `$2`…
macro_rules! sql {
    ($text:literal $(, $value:expr)* $(,)?) => {
        $crate::store::db::Sql::new(format!($text), vec![$($value.into()),*])
    };
}

mod accept;
mod alerts;
mod audit;
mod backup;
mod catalog;
mod catch_up;
mod cluster;
mod commit;
mod copy;
mod db;
mod endpoints;
mod events;
mod history;
mod inbox;
mod index;
mod keys;
mod listing;
mod logins;
mod nonces;
mod open;
mod overview;
mod queue;
mod receipts;
mod replay;
mod reports;
mod retention;
mod row_set;
mod scrub;
mod stats;
mod tx;
mod writer;

use std::sync::Arc;

pub use audit::AuditQuery;
pub use backup::backup;
pub use cluster::{Claim, LEASE, Node, NodeRecord};
pub use copy::copy_to_postgres;
pub use events::{EventDetail, EventQuery, EventRecord, Explanation};
pub use history::{DeliveryDetail, DeliveryQuery, DeliveryRecord};
pub use inbox::Publication;
pub use keys::{ApiKey, secret_hash};
pub use logins::{PanelToken, TokenKind};
pub use open::Location;
pub use overview::{Health, MOST_COUNTED, Totals};
pub use queue::{Job, MemoryBudget, QueuedEvent};
pub use replay::{ReplayCount, ReplayPlan};
pub use reports::Report;
pub use retention::Retention;
pub use stats::{Backlog, EndpointStats, HOURS_SHOWN, HourStats};
pub use tx::{Notice, Tx};

use crate::domain::error::Result;
use crate::metrics::Metrics;
use crate::signing::Vault;

/// `deliveries.status`. Partial indexes name these numbers, so they are written into statements.
mod status {
    pub const PENDING: i64 = 0;
    pub const RETRYING: i64 = 1;
    pub const SUCCESS: i64 = 2;
    pub const DEAD: i64 = 3;
    /// Was waiting for a retry at a restart that did not resume it.
    pub const ABANDONED: i64 = 4;

    /// Repeats the partial indexes' condition, without which SQLite does not use them.
    pub const NOT_SUCCESS: &str = "d.status <> 2";
    pub const UNFINISHED: &str = "d.status <> 2 AND d.status IN (0, 1)";
}

/// The rows that one step of bulk work handles, so that it never holds up publishing for long.
const STEP: i64 = 1_000;

pub struct Store {
    readers: db::Pool,
    /// Actors read from their own pool, so that slow searches do not delay deliveries.
    queue_readers: db::Pool,
    inbox: inbox::Inbox,
    vault: Vault,
    /// This process among the nodes; `None` on SQLite.
    node_id: Option<String>,
    known_types: catalog::KnownTypes,
    key_cache: keys::KeyCache,
    pub nonces: nonces::Nonces,
    pub budget: Arc<MemoryBudget>,
    pub metrics: Metrics,
    _folder_lock: Option<std::fs::File>,
}

impl Store {
    pub fn is_clustered(&self) -> bool {
        self.node_id.is_some()
    }

    async fn read(&self) -> Result<db::Conn> {
        self.readers.acquire().await
    }
}
