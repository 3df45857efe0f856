//! One transaction of the writer, from its locks to its commit.

use std::mem::take;

use tokio::sync::oneshot;

use super::cluster::CHANNEL;
use super::inbox::{Output, Work};
use super::receipts::Remembered;
use super::tx::Mark;
use super::{Notice, Report, Tx};
use crate::domain::error::{Error, Result};
use crate::domain::receipt::Receipt;
use crate::domain::time::{self, MINUTE};

/// PostgreSQL advisory locks. Holding the first makes sequence numbers follow commit order.
/// The second is shared while storing reports and exclusive for operations, which may
/// change the same deliveries in another order or move a partition.
const ORDER_LOCK: i64 = 0x6f75_7468_6f6f_6b01;
const DELIVERIES_LOCK: i64 = ORDER_LOCK + 1;

#[derive(Default)]
pub struct Batch {
    pub reports: Vec<Report>,
    pub receipts: Vec<Receipt>,
    pub work: Vec<Work>,
    pub callers: Vec<oneshot::Sender<Result<Output>>>,
    pub catch_ups: Vec<oneshot::Sender<Result<i64>>>,
}

impl Batch {
    pub fn writes_nothing(&self) -> bool {
        self.reports.is_empty() && self.callers.is_empty()
    }
}

pub type Listener<'a> = &'a dyn Fn(Vec<Notice>);

/// Sets `start` at the point after which memory holds what is not yet committed.
pub async fn transact(
    tx: &mut Tx,
    batch: &mut Batch,
    is_unsure: bool,
    start: &mut Option<Mark>,
    listener: Listener<'_>,
) -> Result<Vec<Result<Output>>> {
    if batch.writes_nothing() {
        return tx.catch_up().await.map(|()| Vec::new());
    }
    let is_postgres = tx.conn.is_postgres();
    let operates = batch
        .work
        .iter()
        .any(|work| matches!(work, Work::Operate(_)))
        || batch.reports.iter().any(Report::may_raise_event);
    let takes_order = operates || !batch.work.is_empty();
    tx.conn
        .control(begin(is_postgres, takes_order, operates))
        .await?;
    if is_unsure || (is_postgres && (takes_order || !batch.catch_ups.is_empty())) {
        tx.catch_up().await?;
        listener(take(&mut tx.notices));
    }
    let before = start.insert(tx.mark()).counters;
    tx.memory.counters.clock = next_clock(before.clock);

    tx.store_reports(&batch.reports).await?;
    let outputs = perform(tx, &batch.receipts, take(&mut batch.work)).await?;

    // SQLite finds the counters that only publishing moves from the tables themselves.
    if operates || (is_postgres && takes_order) {
        tx.save_counters();
    }
    let after = tx.memory.counters;
    let has_news = (after.version, after.last_delivery) != (before.version, before.last_delivery);
    let commit = match &tx.store.node_id {
        Some(node) if has_news => format!("NOTIFY {CHANNEL}, '{node}'; COMMIT"),
        _ => "COMMIT".into(),
    };
    tx.conn.control(commit).await?;
    tx.conn.run_deferred().await?;
    batch
        .reports
        .iter()
        .for_each(|report| report.count_in(&tx.store.metrics));
    Ok(outputs)
}

fn begin(is_postgres: bool, takes_order: bool, operates: bool) -> String {
    let order = format!("pg_advisory_xact_lock({ORDER_LOCK})");
    let shared = format!("pg_advisory_xact_lock_shared({DELIVERIES_LOCK})");
    match (is_postgres, takes_order, operates) {
        (false, ..) => "BEGIN IMMEDIATE".into(),
        (_, _, true) => {
            format!("BEGIN; SELECT {order}; SELECT pg_advisory_xact_lock({DELIVERIES_LOCK})")
        }
        (_, true, _) => format!("BEGIN; SELECT {order}; SELECT {shared}"),
        _ => format!("BEGIN; SELECT {shared}"),
    }
}

/// Times follow sequence numbers, which lets a search by time use the primary key.
/// Only a clock that was far off is followed backward.
fn next_clock(last: i64) -> i64 {
    let now = time::now();
    if last > now && last - now < MINUTE {
        last
    } else {
        now
    }
}

/// The outer error fails the whole commit; an inner one refuses one write.
async fn perform(
    tx: &mut Tx,
    receipts: &[Receipt],
    work: Vec<Work>,
) -> Result<Vec<Result<Output>>> {
    let verdicts = tx.check_receipts(receipts).await?;
    let mut remembered = Remembered::default();
    let mut outputs = Vec::with_capacity(work.len());
    for ((work, receipt), verdict) in work.into_iter().zip(receipts).zip(verdicts) {
        let mut output = match (verdict, work) {
            (Err(refusal), _) => Err(refusal),
            (Ok(()), Work::Publish(publication, render)) => {
                tx.accept(publication).map(|()| render(tx.now()))
            }
            (Ok(()), Work::Operate(operation)) => {
                tx.flush();
                let mark = tx.mark();
                tx.conn.control("SAVEPOINT operation").await?;
                let output = match tx.spend_quota(receipt).await {
                    Ok(()) => operation(tx).await,
                    Err(refusal) => Err(refusal),
                };
                match &output {
                    Ok(_) => tx.flush(),
                    Err(failure @ Error::Unavailable(_)) => return Err(failure.clone()),
                    Err(_) => {
                        tx.forget_since(&mark);
                        tx.conn.control("ROLLBACK TO operation").await?;
                    }
                }
                tx.conn.control("RELEASE operation").await?;
                // Each distinct run of statements is prepared once, so runs must recur.
                tx.conn.run_deferred().await?;
                output
            }
        };
        if let (Ok(output), Some(key)) = (&mut output, &receipt.key)
            && let Some(answer) = output.answer.take()
        {
            remembered.add(&tx.store.vault, key, &answer);
        }
        outputs.push(output);
    }
    tx.flush();
    tx.remember(remembered);
    Ok(outputs)
}
