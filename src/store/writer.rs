//! The one writer: takes whatever is waiting, commits once, then answers.

use std::mem::take;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use tokio::time::{sleep, timeout};

use super::commit::{Batch, Listener, transact};
use super::db::{Conn, Pool};
use super::inbox::{Output, Waiting, Work};
use super::open::BUSY_TIMEOUT;
use super::tx::Memory;
use super::{Notice, Store, Tx};
use crate::domain::error::{Error, Result};

/// A commit stops taking writes once it has this many rows or bytes.
const COMMIT_ROWS: usize = 4_000;
const COMMIT_BYTES: usize = 8 << 20;
const ROWS_PER_OPERATION: usize = 60;

const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);
/// A PostgreSQL server that vanished without closing the connection never answers.
const POSTGRES_DEADLINE: Duration = Duration::from_secs(30);
/// Readers that always overlap keep SQLite from reusing its log; past this size they are waited for.
const MAX_LOG_BYTES: u64 = 64 << 20;
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(1);

pub struct Writer {
    store: Arc<Store>,
    pool: Pool,
    conn: Option<Conn>,
    memory: Memory,
    /// After a failure it is not known whether the commit happened.
    is_unsure: bool,
    is_failing: bool,
    log_file: Option<PathBuf>,
    log_holds_erased: bool,
    last_checkpoint: Instant,
}

impl Writer {
    pub(super) fn new(store: Arc<Store>, pool: Pool, log_file: Option<PathBuf>) -> Writer {
        Writer {
            store,
            pool,
            conn: None,
            memory: Memory::default(),
            is_unsure: true,
            is_failing: false,
            // The last process may have died between an erasure and its checkpoint.
            log_holds_erased: log_file.is_some(),
            log_file,
            last_checkpoint: Instant::now(),
        }
    }

    /// Runs until the store is closed, telling `listener` what each commit means.
    pub async fn run(mut self, listener: impl Fn(Vec<Notice>)) {
        let store = self.store.clone();
        let closing = loop {
            let batch = self.take_batch(&mut store.inbox.waiting.lock());
            let is_idle = batch.writes_nothing() && batch.catch_ups.is_empty();
            if !is_idle {
                self.process(batch, &listener).await;
            }
            if is_idle || self.is_failing {
                let closing = store.inbox.waiting.lock().closing.take();
                match closing {
                    Some(closing) => break closing,
                    None if !is_idle => sleep(PAUSE_AFTER_FAILURE).await,
                    None if !self.log_holds_erased => store.inbox.arrived.notified().await,
                    None => {
                        drop(timeout(CHECKPOINT_INTERVAL, store.inbox.arrived.notified()).await)
                    }
                }
            }
            self.tend_log().await;
        };
        // What slipped in just before the close gets one last commit.
        let batch = self.take_batch(&mut store.inbox.waiting.lock());
        if !batch.writes_nothing() {
            self.process(batch, &listener).await;
        }
        store.inbox.waiting.lock().writes.clear();
        drop(self.conn);
        let pools = [&store.readers, &store.queue_readers, &self.pool];
        for pool in pools {
            drop(timeout(Duration::from_secs(2), pool.close()).await);
        }
        let _ = closing.send(());
    }

    /// Reports are never left behind, so an operation always follows the reports made before it.
    fn take_batch(&self, waiting: &mut Waiting) -> Batch {
        let (reports, catch_ups) = (take(&mut waiting.reports), take(&mut waiting.catch_ups));
        let mut batch = Batch {
            reports,
            catch_ups,
            ..Batch::default()
        };
        let (mut rows, mut bytes) = (0, 0);
        while rows < COMMIT_ROWS
            && bytes < COMMIT_BYTES
            && let Some(write) = waiting.writes.pop_front()
        {
            rows += match &write.work {
                Work::Publish(publication, _) => (publication.events.iter())
                    .fold(1, |rows, event| {
                        rows + 1 + self.memory.index.estimate(event)
                    }),
                Work::Operate(_) => ROWS_PER_OPERATION,
            };
            bytes += write.bytes;
            batch.receipts.push(write.receipt);
            batch.work.push(write.work);
            batch.callers.push(write.done);
        }
        waiting.bytes -= bytes;
        batch
    }

    async fn process(&mut self, mut batch: Batch, listener: Listener<'_>) {
        let started = Instant::now();
        let result = self.commit(&mut batch, listener).await;
        let inbox = &self.store.inbox;
        if !batch.writes_nothing() {
            self.store
                .metrics
                .commit_ended(started.elapsed(), result.is_ok());
        }
        match (&result, self.is_failing) {
            (Err(error), false) => tracing::error!(%error, "the store takes no writes"),
            (Ok(_), true) => tracing::info!("the store takes writes again"),
            _ => {}
        }
        (self.is_failing, self.is_unsure) = (result.is_err(), result.is_err());
        inbox
            .reports_stuck
            .store(result.is_err() && !batch.reports.is_empty(), Relaxed);
        let version = result
            .as_ref()
            .map(|_| self.memory.counters.version)
            .map_err(Error::clone);
        match result {
            Ok(outputs) => {
                inbox
                    .unstored_reports
                    .fetch_sub(batch.reports.len(), Relaxed);
                for (caller, output) in batch.callers.into_iter().zip(outputs) {
                    drop(caller.send(output));
                }
            }
            Err(error) => {
                inbox.waiting.lock().reports.splice(0..0, batch.reports);
                for caller in batch.callers {
                    drop(caller.send(Err(error.clone())));
                }
            }
        }
        for caller in batch.catch_ups {
            drop(caller.send(version.clone()));
        }
    }

    async fn commit(
        &mut self,
        batch: &mut Batch,
        listener: Listener<'_>,
    ) -> Result<Vec<Result<Output>>> {
        let conn = match self.conn.take() {
            Some(conn) => conn,
            None => self.pool.acquire().await?,
        };
        let is_postgres = conn.is_postgres();
        let mut tx = Tx::new(self.store.clone(), conn, take(&mut self.memory));
        let mut start = None;
        let work = transact(&mut tx, batch, self.is_unsure, &mut start, listener);
        let result = if is_postgres {
            let silent = |_| Err(Error::Unavailable("the database does not answer".into()));
            timeout(POSTGRES_DEADLINE, work)
                .await
                .unwrap_or_else(silent)
        } else {
            work.await
        };
        if let (Err(_), Some(start)) = (&result, &start) {
            tx.forget_since(start);
        }
        self.memory = tx.memory;
        if !tx.notices.is_empty() {
            listener(tx.notices);
        }
        if result.is_err() {
            self.conn = tx.conn.abort().await;
            self.store.key_cache.clear();
            return result;
        }
        self.conn = Some(tx.conn);
        self.store
            .metrics
            .count_committed(tx.aftermath.accepted, tx.aftermath.dead_letters);
        if tx.aftermath.revoked_key {
            self.store.key_cache.clear();
        }
        if tx.aftermath.erased && self.log_file.is_some() {
            self.log_holds_erased = true;
            self.empty_log().await;
        }
        result
    }

    async fn tend_log(&mut self) {
        if let Some(file) = &self.log_file
            && self.last_checkpoint.elapsed() >= CHECKPOINT_INTERVAL
        {
            self.last_checkpoint = Instant::now();
            let is_long = file.metadata().is_ok_and(|file| file.len() > MAX_LOG_BYTES);
            if self.log_holds_erased || is_long {
                self.empty_log().await;
            }
        }
    }

    /// Waits only briefly for readers: a backup can read for minutes, and it is tried again.
    async fn empty_log(&mut self) {
        let Some(conn) = &mut self.conn else { return };
        drop(conn.script("PRAGMA busy_timeout = 100").await);
        let blocked = conn.number(sql!("PRAGMA wal_checkpoint(TRUNCATE)")).await;
        drop(
            conn.script(format!(
                "PRAGMA busy_timeout = {}",
                BUSY_TIMEOUT.as_millis()
            ))
            .await,
        );
        if self.log_holds_erased && matches!(blocked, Ok(Some(0))) {
            // Cached pages have not been scrubbed, and would take stale rows back into the log.
            self.log_holds_erased = conn.script("PRAGMA shrink_memory").await.is_err();
        }
        self.last_checkpoint = Instant::now();
    }
}
