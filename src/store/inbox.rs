//! What waits for the writer, and the calls that put it there.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use futures_util::future::LocalBoxFuture;
use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::{Notify, oneshot};

use super::{Report, Store, Tx};
use crate::domain::audit::AuditRow;
use crate::domain::error::{Error, Result};
use crate::domain::event::NewEvent;
use crate::domain::receipt::{Answer, Receipt, Success};
use crate::domain::time::Micros;

const MAX_WAITING_WRITES: usize = 10_000;
const MAX_WAITING_BYTES: usize = 32 << 20;
const MAX_UNSTORED_REPORTS: usize = 20_000;

/// Events to accept together; or an audit row, with the event that it raises, if any.
pub struct Publication {
    pub events: Vec<NewEvent>,
    pub audit: Option<AuditRow>,
}

/// A write's result, and its answer if that must be remembered.
pub struct Output {
    value: Box<dyn Any + Send>,
    pub answer: Option<Answer>,
}

impl Output {
    fn of<T: Serialize + Send + 'static>(value: T, success: Option<Success>) -> Output {
        Output {
            answer: success.map(|success| success.answer(&value)),
            value: Box::new(value),
        }
    }
}

type Operation = Box<dyn for<'a> FnOnce(&'a mut Tx) -> LocalBoxFuture<'a, Result<Output>> + Send>;

#[expect(
    clippy::large_enum_variant,
    reason = "most writes publish; a box would only add an allocation"
)]
pub enum Work {
    /// Written in bulk with its neighbours.
    Publish(Publication, Box<dyn FnOnce(Micros) -> Output + Send>),
    /// Run in a savepoint of its own.
    Operate(Operation),
}

pub struct Write {
    pub receipt: Receipt,
    pub work: Work,
    pub bytes: usize,
    pub done: oneshot::Sender<Result<Output>>,
}

#[derive(Default)]
pub struct Waiting {
    pub writes: VecDeque<Write>,
    pub bytes: usize,
    pub reports: Vec<Report>,
    pub catch_ups: Vec<oneshot::Sender<Result<i64>>>,
    pub closing: Option<oneshot::Sender<()>>,
    pub closed: bool,
}

#[derive(Default)]
pub struct Inbox {
    pub waiting: Mutex<Waiting>,
    pub arrived: Notify,
    pub unstored_reports: AtomicUsize,
    /// The last try to store reports failed.
    pub reports_stuck: AtomicBool,
}

fn stopped() -> Error {
    Error::Unavailable("the server is stopping".into())
}

#[derive(Clone, Copy, PartialEq)]
enum Admission {
    /// A client's write: refused when too many wait.
    Limited,
    /// Our own, of which there are few: a lease must be renewed even under overload.
    First,
}

impl Store {
    /// Accepts events. `render` gets their time and makes the result.
    pub async fn publish<T: Serialize + Send + 'static>(
        &self,
        receipt: &Receipt,
        publication: Publication,
        render: impl FnOnce(Micros) -> T + Send + 'static,
    ) -> Result<T> {
        let success = receipt.key.as_ref().map(|key| key.success);
        let details = publication
            .audit
            .as_ref()
            .map_or(0, |row| row.details.extra.get().len());
        let data: usize = publication
            .events
            .iter()
            .map(|event| event.data.len() + 200)
            .sum();
        let work = Work::Publish(
            publication,
            Box::new(move |now| Output::of(render(now), success)),
        );
        self.submit(receipt.present(), work, details + data, Admission::Limited)
            .await
    }

    /// Runs a client's operation in the writer. Its effect and its receipt commit together.
    pub async fn write<T: Serialize + Send + 'static>(
        &self,
        receipt: &Receipt,
        operation: impl AsyncFnOnce(&mut Tx) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let success = receipt.key.as_ref().map(|key| key.success);
        let work = Work::Operate(Box::new(move |tx| {
            Box::pin(async move { Ok(Output::of(operation(tx).await?, success)) })
        }));
        self.submit(receipt.present(), work, 0, Admission::Limited)
            .await
    }

    /// Runs an operation of our own in the writer.
    pub async fn maintain<T: Send + 'static>(
        &self,
        operation: impl AsyncFnOnce(&mut Tx) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let work = Work::Operate(Box::new(move |tx| {
            Box::pin(async move {
                Ok(Output {
                    value: Box::new(operation(tx).await?),
                    answer: None,
                })
            })
        }));
        self.submit(Receipt::default(), work, 0, Admission::First)
            .await
    }

    async fn submit<T: 'static>(
        &self,
        receipt: Receipt,
        work: Work,
        bytes: usize,
        admission: Admission,
    ) -> Result<T> {
        let (done, result) = oneshot::channel();
        let write = Write {
            receipt,
            work,
            bytes,
            done,
        };
        self.enqueue(|waiting| {
            let is_full = waiting.writes.len() >= MAX_WAITING_WRITES
                || (waiting.bytes > 0 && waiting.bytes + bytes > MAX_WAITING_BYTES);
            match admission {
                Admission::Limited if is_full => {
                    return Err(Error::Unavailable(
                        "too many writes wait for the disk".into(),
                    ));
                }
                Admission::Limited => waiting.writes.push_back(write),
                Admission::First => waiting.writes.push_front(write),
            }
            waiting.bytes += bytes;
            Ok(())
        })?;
        let output = result.await.map_err(|_| stopped())??;
        Ok(*output
            .value
            .downcast()
            .expect("a write returns what its work made"))
    }

    fn enqueue(&self, add: impl FnOnce(&mut Waiting) -> Result<()>) -> Result<()> {
        let mut waiting = self.inbox.waiting.lock();
        if waiting.closed {
            return Err(stopped());
        }
        add(&mut waiting)?;
        drop(waiting);
        self.inbox.arrived.notify_one();
        Ok(())
    }

    /// Records an attempt. It is kept until it can be written; `Notice::Stored` follows.
    pub fn report(&self, report: Report) {
        self.inbox.unstored_reports.fetch_add(1, Relaxed);
        self.inbox.waiting.lock().reports.push(report);
        self.inbox.arrived.notify_one();
    }

    /// Whether more attempts may start without their results piling up.
    pub fn takes_reports(&self) -> bool {
        !self.inbox.reports_stuck.load(Relaxed)
            && self.inbox.unstored_reports.load(Relaxed) < MAX_UNSTORED_REPORTS
    }

    /// Has the writer announce what other nodes committed, and gives the version it reached.
    pub async fn catch_up(&self) -> Result<i64> {
        let (done, version) = oneshot::channel();
        self.enqueue(|waiting| {
            waiting.catch_ups.push(done);
            Ok(())
        })?;
        version.await.map_err(|_| stopped())?
    }

    /// Commits a small write, to see whether the store takes one.
    pub async fn check_writable(&self) -> Result<()> {
        self.write(&Receipt::default(), async |_| Ok(())).await
    }

    /// Writes what waits and closes the database.
    pub async fn close(&self) {
        let (done, closed) = oneshot::channel();
        let asked = self.enqueue(|waiting| {
            (waiting.closed, waiting.closing) = (true, Some(done));
            Ok(())
        });
        if asked.is_ok() && closed.await.is_err() {
            tracing::error!("the store's writer ended before it could close the database");
        }
    }
}
