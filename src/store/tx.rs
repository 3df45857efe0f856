//! The writer's open transaction, and the memory that changes with it.

use std::sync::Arc;

use super::accept::Staged;
use super::db::Conn;
use super::index::Index;
use super::{Claim, Job, Store};
use crate::domain::endpoint::Endpoint;
use crate::domain::time::Micros;
use crate::signing::ServerKey;

/// What the dispatcher must learn, in commit order.
pub enum Notice {
    /// New deliveries, which follow all that were announced before.
    Queued(Arc<Endpoint>, Vec<Job>),
    /// The endpoint has work that must be read from the store.
    Waiting(Arc<Endpoint>),
    Changed(Arc<Endpoint>),
    /// The reports on these deliveries of this endpoint are on disk.
    Stored(i64, Vec<i64>),
    SigningKeys(Vec<ServerKey>),
    /// This node now sends for these partitions, in which these endpoints have work.
    Gained(Vec<Claim>, Vec<Arc<Endpoint>>),
    Lost(Vec<Claim>),
}

#[derive(Clone, Copy, Default, PartialEq, sqlx::FromRow)]
pub struct Counters {
    pub version: i64,
    pub last_event: i64,
    pub last_delivery: i64,
    pub last_audit: i64,
    pub last_nonces: i64,
    pub keys_version: i64,
    pub clock: Micros,
}

/// The writer's picture of the database.
#[derive(Default)]
pub struct Memory {
    pub index: Index,
    pub counters: Counters,
    pub is_loaded: bool,
}

/// What takes effect outside the database once the transaction has committed.
#[derive(Clone, Copy, Default)]
pub struct Aftermath {
    pub accepted: u64,
    pub dead_letters: u64,
    pub revoked_key: bool,
    /// Bytes were erased, and copies of them may remain in SQLite's log.
    pub erased: bool,
}

pub struct Tx {
    pub(super) store: Arc<Store>,
    pub(super) conn: Conn,
    pub(super) memory: Memory,
    pub(super) staged: Staged,
    pub(super) notices: Vec<Notice>,
    pub(super) aftermath: Aftermath,
    /// The index entries that were replaced, to put back if the transaction fails.
    pub(super) replaced: Vec<(i64, Option<Arc<Endpoint>>)>,
}

/// A point that memory can be taken back to.
pub struct Mark {
    pub counters: Counters,
    aftermath: Aftermath,
    notices: usize,
    replaced: usize,
}

impl Tx {
    pub(super) fn new(store: Arc<Store>, conn: Conn, memory: Memory) -> Tx {
        let (staged, aftermath) = Default::default();
        Tx {
            store,
            conn,
            memory,
            staged,
            aftermath,
            notices: Vec::new(),
            replaced: Vec::new(),
        }
    }

    /// The time of everything in this transaction.
    pub fn now(&self) -> Micros {
        self.memory.counters.clock
    }

    /// The version of the latest change, this transaction's included.
    pub fn version(&self) -> i64 {
        self.memory.counters.version
    }

    pub(super) fn next_version(&mut self) -> i64 {
        self.memory.counters.version += 1;
        self.version()
    }

    pub(super) fn mark(&self) -> Mark {
        Mark {
            counters: self.memory.counters,
            aftermath: self.aftermath,
            notices: self.notices.len(),
            replaced: self.replaced.len(),
        }
    }

    pub(super) fn forget_since(&mut self, mark: &Mark) {
        self.memory.counters = mark.counters;
        self.aftermath = mark.aftermath;
        self.staged = Staged::default();
        self.notices.truncate(mark.notices);
        for (seq, earlier) in self.replaced.drain(mark.replaced..).rev() {
            self.memory.index.set(seq, earlier);
        }
    }

    pub(super) fn save_counters(&mut self) {
        let counters = self.memory.counters;
        let update = sql!(
            "UPDATE counters SET version = $1, last_event = $2, last_delivery = $3,
                 last_audit = $4, last_nonces = $5, keys_version = $6, clock = $7",
            counters.version,
            counters.last_event,
            counters.last_delivery,
            counters.last_audit,
            counters.last_nonces,
            counters.keys_version,
            counters.clock,
        );
        self.conn.defer(update);
    }
}
