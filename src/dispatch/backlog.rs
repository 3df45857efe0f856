//! An actor's cache of the head of its queue, and what it knows of the rest.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use crate::domain::endpoint::Endpoint;
use crate::domain::error::Result;
use crate::domain::time::{self, Micros};
use crate::store::{Job, MemoryBudget, Store};

const JOB_BYTES: usize = 2 * size_of::<Job>();
const PAGE: usize = 128;

pub struct Backlog {
    budget: Arc<MemoryBudget>,
    pending: VecDeque<Job>,
    /// Every pending delivery up to this one is cached or was started.
    cursor: i64,
    /// The furthest that the cursor was before a rewind. A read can overtake the notice of a
    /// new delivery, which is then no news.
    furthest: i64,
    /// The store may hold pending deliveries past the cursor.
    is_behind: bool,
    /// Deliveries arrived after the running read began, which may not show them.
    arrived_during_read: bool,
    due: VecDeque<Job>,
    /// When the store may next hold a retry that is due.
    retry_at: Option<Micros>,
    reading: Option<Kind>,
    /// A read that began before a rewind is worthless.
    generation: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Pending,
    Retries,
}

/// A read in progress.
pub struct Read {
    pub kind: Kind,
    pub cursor: i64,
    generation: u64,
    /// How many to read when memory is short.
    least: usize,
    /// Deliveries that were running or unrecorded when it began. Their rows may be stale.
    pub held: HashSet<i64>,
}

pub enum Found {
    Pending {
        jobs: Vec<Job>,
        may_have_more: bool,
    },
    Retries {
        due: Vec<Job>,
        next_at: Option<Micros>,
    },
}

impl Backlog {
    /// For an endpoint that has nothing in the store.
    pub fn empty(budget: Arc<MemoryBudget>, cursor: i64) -> Backlog {
        Backlog {
            budget,
            pending: VecDeque::new(),
            cursor,
            furthest: cursor,
            is_behind: false,
            arrived_during_read: false,
            due: VecDeque::new(),
            retry_at: None,
            reading: None,
            generation: 0,
        }
    }

    /// Forgets all that is cached; whatever follows `cursor` will be read again.
    pub fn rewind(&mut self, cursor: i64) {
        let mut blank = Backlog::empty(self.budget.clone(), cursor);
        (blank.is_behind, blank.retry_at) = (true, Some(0));
        (blank.reading, blank.generation) = (self.reading, self.generation + 1);
        blank.furthest = self.furthest.max(self.cursor);
        *self = blank;
    }

    pub fn fall_behind(&mut self) {
        (self.is_behind, self.arrived_during_read) = (true, true);
    }

    /// Takes new deliveries if nothing lies between them and the cursor. It caches up to
    /// `most` while the budget lasts, and `least` regardless.
    pub fn offer(&mut self, jobs: Vec<Job>, least: usize, most: usize) {
        let limit = if self.budget.has_room() { most } else { least };
        for job in jobs {
            if job.id.seq <= self.cursor.max(self.furthest) {
                continue;
            }
            if self.is_behind || self.pending.len() >= limit {
                return self.fall_behind();
            }
            self.cursor = job.id.seq;
            self.budget.charge(JOB_BYTES);
            self.pending.push_back(job);
        }
    }

    pub fn expect_retry(&mut self, time: Micros) {
        self.retry_at = Some(self.retry_at.map_or(time, |earlier| earlier.min(time)));
    }

    pub fn retry_at(&self) -> Option<Micros> {
        self.retry_at
    }

    /// Due retries go before new work. On an ordered endpoint, all retries do.
    pub fn peek(&self, now: Micros, ordered: bool) -> Option<&Job> {
        let retry_goes_first = self.reading == Some(Kind::Retries)
            || self.retry_at.is_some_and(|time| ordered || time <= now);
        self.due
            .front()
            .or(self.pending.front().filter(|_| !retry_goes_first))
    }

    /// Takes what `peek` showed.
    pub fn pop(&mut self) -> Option<Job> {
        let job = self.due.pop_front().or_else(|| self.pending.pop_front())?;
        self.budget.refund(JOB_BYTES);
        for queue in [&mut self.due, &mut self.pending] {
            if queue.is_empty() && queue.capacity() > 64 {
                queue.shrink_to_fit();
            }
        }
        Some(job)
    }

    /// Begins a read if no more than `least` are cached. `held` lists the running and unrecorded deliveries.
    pub fn begin_read(
        &mut self,
        now: Micros,
        least: usize,
        held: impl Iterator<Item = i64>,
    ) -> Option<Read> {
        if self.reading.is_some() || !self.due.is_empty() {
            return None;
        }
        let kind = if self.retry_at.take_if(|time| *time <= now).is_some() {
            Kind::Retries
        } else if self.is_behind && self.pending.len() <= least {
            self.arrived_during_read = false;
            Kind::Pending
        } else {
            return None;
        };
        self.reading = Some(kind);
        let held = held
            .filter(|seq| kind == Kind::Retries || *seq > self.cursor)
            .collect();
        Some(Read {
            kind,
            cursor: self.cursor,
            generation: self.generation,
            least,
            held,
        })
    }

    /// `found` is `None` if the read failed.
    pub fn end_read(&mut self, read: Read, found: Option<Found>) {
        self.reading = None;
        let cached = self.pending.len() + self.due.len();
        let is_free = |job: &Job| !read.held.contains(&job.id.seq);
        match found.filter(|_| read.generation == self.generation) {
            Some(Found::Pending {
                jobs,
                may_have_more,
            }) => {
                self.cursor = jobs.last().map_or(self.cursor, |job| job.id.seq);
                self.is_behind = may_have_more || self.arrived_during_read;
                self.pending.extend(jobs.into_iter().filter(is_free));
            }
            Some(Found::Retries { due, next_at }) => {
                self.due.extend(due.into_iter().filter(is_free));
                next_at.into_iter().for_each(|time| self.expect_retry(time));
            }
            None if read.kind == Kind::Retries => self.expect_retry(0),
            None => {}
        }
        self.budget
            .charge((self.pending.len() + self.due.len() - cached) * JOB_BYTES);
    }
}

impl Drop for Backlog {
    fn drop(&mut self) {
        self.budget
            .refund((self.pending.len() + self.due.len()) * JOB_BYTES);
    }
}

impl Read {
    pub async fn run(&self, store: &Store, endpoint: &Endpoint) -> Result<Found> {
        let page = || {
            let size = if store.budget.has_room() { PAGE } else { 0 };
            self.held.len() + size.max(self.least)
        };
        if self.kind == Kind::Pending {
            let (jobs, may_have_more) = store.pending_jobs(endpoint.seq, self.cursor, page).await?;
            return Ok(Found::Pending {
                jobs,
                may_have_more,
            });
        }
        // On an ordered endpoint only the oldest may go. A second one shows that more wait.
        let (now, limit) = (time::now(), if endpoint.ordered { 2 } else { page() });
        let rows = store.retry_jobs(endpoint, now, limit).await?;
        let due = rows.iter().take_while(|(time, _)| *time <= now).count();
        let due = if endpoint.ordered { due.min(1) } else { due };
        let next_at = match rows.get(due) {
            Some((time, _)) => Some(*time),
            None => (rows.len() == limit).then_some(now),
        };
        let due = rows.into_iter().take(due).map(|(_, job)| job).collect();
        Ok(Found::Retries { due, next_at })
    }
}
