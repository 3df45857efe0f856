//! The actor of one endpoint: its settings, its place in the queue, its sockets and its timer.

use std::collections::HashMap;
use std::sync::Arc;

use actix::prelude::*;
use tokio::sync::oneshot;

use super::Shared;
use super::attempt::{Deferred, Settings, target_of};
use super::backlog::Backlog;
use super::conclusion::conclude;
use super::lines::Lines;
use super::running::Running;
use super::sockets::{Permit, Standing};
use super::supervisor::ExitGuard;
use crate::domain::decision::{Health, Next, Outcome};
use crate::domain::endpoint::Endpoint;
use crate::domain::pace::Pace;
use crate::domain::time::{self, HOUR, Micros, SECOND};
use crate::store::Job;

/// Results that wait for the disk are what a crash would send again.
const MAX_UNSTORED: usize = 256;
/// Deliveries cached for an endpoint that answers, and for one that does not.
const CACHED_IF_ANSWERING: usize = 32_768;
const CACHED_OTHERWISE: usize = 1_024;
const PAUSE_AFTER_FAULT: Micros = SECOND / 2;
const PAUSE_FOR_STORE: Micros = SECOND / 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Start {
    /// The store holds no work and no state for it.
    Blank,
    FromStore,
}

#[derive(Message)]
#[rtype(result = "()")]
pub enum Order {
    /// New deliveries, in commit order.
    Take(Vec<Job>),
    /// New deliveries are in the store.
    Look,
    Change(Arc<Endpoint>),
    /// Does nothing; its answer shows that the orders before it were handled.
    Confirm,
    /// The results of these deliveries are on disk.
    Stored(Vec<i64>),
    /// An attempt has ended.
    Collect,
    Use(Permit),
    CloseIdle,
    /// Finish what is running, then end and drop this.
    Drain(oneshot::Sender<()>),
    Abort,
}

pub struct EndpointActor {
    epoch: i64,
    /// `None` until it is read from the store.
    health: Option<Health>,
    is_reading_health: bool,
    backlog: Backlog,
    lines: Lines,
    running: Running,
    /// Results on their way to the disk.
    unstored: HashMap<i64, Unstored>,
    pace: Pace,
    /// Set after a fault of our own.
    resume_at: Micros,
    timer: Option<(Micros, SpawnHandle)>,
    drain_watchers: Vec<oneshot::Sender<()>>,
    _exit: ExitGuard,
}

struct Unstored {
    next: Next,
    disables: bool,
}

impl Actor for EndpointActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.advance(ctx);
    }
}

impl Drop for EndpointActor {
    fn drop(&mut self) {
        self.lines.close_idle();
    }
}

impl Handler<Order> for EndpointActor {
    type Result = ();

    fn handle(&mut self, order: Order, ctx: &mut Context<Self>) {
        match order {
            Order::Take(jobs) => self.take(jobs),
            Order::Look => self.backlog.fall_behind(),
            Order::Change(endpoint) => self.change(endpoint),
            Order::Confirm => return,
            Order::Stored(deliveries) => {
                for result in deliveries
                    .iter()
                    .filter_map(|seq| self.unstored.remove(seq))
                {
                    if let Next::RetryAt(time) = result.next {
                        self.backlog.expect_retry(time);
                    }
                }
            }
            Order::Collect => self.collect(),
            Order::Use(permit) => self.lines.granted(permit, time::now()),
            Order::CloseIdle => self.lines.close_idle(),
            Order::Drain(watcher) => {
                self.running.local.settings.borrow_mut().is_draining = true;
                self.drain_watchers.push(watcher);
            }
            Order::Abort => return ctx.stop(),
        }
        self.advance(ctx);
    }
}

impl EndpointActor {
    pub fn new(
        shared: Arc<Shared>,
        endpoint: Arc<Endpoint>,
        epoch: i64,
        start: Start,
        exit: ExitGuard,
    ) -> EndpointActor {
        let mut backlog = Backlog::empty(shared.store.budget.clone(), endpoint.cutoff);
        if start == Start::FromStore {
            backlog.rewind(endpoint.cutoff);
        }
        let lines = Lines::new(shared.sockets.clone(), endpoint.seq);
        EndpointActor {
            epoch,
            health: (start == Start::Blank).then(Health::default),
            is_reading_health: false,
            backlog,
            lines,
            running: Running::new(shared, Settings::of(endpoint)),
            unstored: HashMap::new(),
            pace: Pace::default(),
            resume_at: 0,
            timer: None,
            drain_watchers: Vec::new(),
            _exit: exit,
        }
    }

    fn endpoint(&self) -> Arc<Endpoint> {
        self.running.local.settings.borrow().endpoint.clone()
    }

    fn is_at_rest(&self) -> bool {
        self.running.count() == 0 && self.unstored.is_empty()
    }

    fn rewind(&mut self) {
        self.backlog.rewind(self.endpoint().cutoff);
    }

    fn take(&mut self, jobs: Vec<Job>) {
        let endpoint = self.endpoint();
        if endpoint.paused {
            return self.backlog.fall_behind();
        }
        let most = match self.lines.standing() {
            Standing::Answering => CACHED_IF_ANSWERING,
            _ => CACHED_OTHERWISE,
        };
        self.backlog.offer(jobs, self.least_cached(&endpoint), most);
    }

    /// What it caches even when memory is short.
    fn least_cached(&self, endpoint: &Endpoint) -> usize {
        if self.lines.is_flowing() {
            endpoint.concurrency()
        } else {
            1
        }
    }

    fn change(&mut self, endpoint: Arc<Endpoint>) {
        let mut settings = self.running.local.settings.borrow_mut();
        let earlier = std::mem::replace(&mut settings.endpoint, endpoint.clone());
        if endpoint.url_version != earlier.url_version {
            // Open connections and a `Retry-After` belong to the receiver that was.
            (settings.target, settings.hold_until) = (target_of(&endpoint), 0);
            self.lines.close_idle();
            self.health
                .iter_mut()
                .for_each(|health| health.hold_until = None);
        }
        if endpoint.rate_limit != earlier.rate_limit {
            (self.pace, settings.pace) = Default::default();
        }
        drop(settings);
        let queue_rules = |it: &Endpoint| (it.cutoff, it.purges, it.ordered, it.silent_until());
        if queue_rules(&endpoint) != queue_rules(&earlier) {
            self.rewind();
        }
    }

    /// Does whatever can be done now, and arms the timer for what cannot.
    fn advance(&mut self, ctx: &mut Context<Self>) {
        let (endpoint, now) = (self.endpoint(), time::now());
        let is_ending = endpoint.deleted || !self.drain_watchers.is_empty();
        if is_ending && self.is_at_rest() {
            return ctx.stop();
        }
        let work_at = if is_ending {
            None
        } else {
            self.work(&endpoint, now, ctx)
        };
        let tidy_at = self.lines.tidy(now, || ctx.address());
        if let Some(time) = work_at.into_iter().chain(tidy_at).min() {
            self.wake_at(time, now, ctx);
        } else if self.is_at_rest() {
            self.running.free_memory();
            self.unstored.shrink_to_fit();
        }
    }

    /// Says when there may be more to do, unless an order will say so.
    fn work(
        &mut self,
        endpoint: &Arc<Endpoint>,
        now: Micros,
        ctx: &mut Context<Self>,
    ) -> Option<Micros> {
        let hold_until = self
            .health
            .and_then(|health| health.hold_until)
            .unwrap_or(0);
        match endpoint.silent_until().max(hold_until).max(self.resume_at) {
            Micros::MAX => return None,
            silent_until if silent_until > now => return Some(silent_until),
            _ => {}
        }
        if self.health.is_none() {
            self.read_health(ctx);
            return None;
        }
        let send_at = self.start_attempts(endpoint, now, ctx);
        // An ordered endpoint looks for its next retry only when the last result is stored.
        if !endpoint.ordered || self.is_at_rest() {
            self.read_queue(endpoint, now, ctx);
        }
        send_at
            .into_iter()
            .chain(self.backlog.retry_at().filter(|time| *time > now))
            .min()
    }

    fn start_attempts(
        &mut self,
        endpoint: &Endpoint,
        now: Micros,
        ctx: &Context<Self>,
    ) -> Option<Micros> {
        let standing = self.lines.standing();
        let max_unstored = if endpoint.ordered { 1 } else { MAX_UNSTORED };
        while self.running.count() < endpoint.concurrency() && self.unstored.len() < max_unstored {
            let job = self.backlog.peek(now, endpoint.ordered)?;
            let is_failing = self
                .health
                .is_some_and(|health| health.failing_since.is_some());
            if !self.running.has_room_for(job, standing)
                || (is_failing && self.unstored.values().any(|result| result.disables))
            {
                return None;
            }
            if !self.running.local.shared.may_send() {
                return Some(now + PAUSE_FOR_STORE);
            }
            if self.pace.next_turn > now {
                return Some(self.pace.next_turn);
            }
            let slot = self
                .lines
                .take(self.running.count(), now, || ctx.address())?;
            let job = self.backlog.pop()?;
            if let Some(rate) = endpoint.rate_limit {
                self.pace.take_turn(rate, now);
            }
            self.running.start(job, slot, standing, ctx.address());
        }
        None
    }

    fn collect(&mut self) {
        let (local, endpoint) = (self.running.local.clone(), self.endpoint());
        for (job, slot, result) in self.running.take_ended() {
            self.running.finish(&job);
            let tried = match result {
                Ok(tried) => tried,
                Err(deferred) => {
                    if let Deferred::Fault(cause) = deferred {
                        self.pause_after_fault(&cause);
                    }
                    self.rewind();
                    continue;
                }
            };
            match tried.outcome {
                Outcome::Answered { .. } => {
                    self.lines.keep(slot, self.running.count(), tried.ended_at)
                }
                Outcome::NoAnswer => self.lines.failed(tried.timed_out),
                Outcome::LookupFailed => self.lines.failed(true),
                _ => {}
            }
            let health = self.health.unwrap_or_default();
            let report = conclude(
                &endpoint,
                health,
                local.shared.disable_after,
                self.epoch,
                job,
                tried,
            );
            let (next, disables) = (report.decision.next, report.decision.disable.is_some());
            self.health = Some(report.decision.health);
            local.settings.borrow_mut().hold_until = report.decision.health.hold_until.unwrap_or(0);
            self.unstored
                .insert(report.job.id.seq, Unstored { next, disables });
            local.shared.store.report(report);
        }
    }

    fn pause_after_fault(&mut self, cause: &str) {
        let now = time::now();
        if self.resume_at < now - 20 * PAUSE_AFTER_FAULT {
            tracing::warn!(
                endpoint_id = self.endpoint().id,
                cause,
                "deliveries wait; no attempt is spent"
            );
        }
        self.resume_at = now + PAUSE_AFTER_FAULT;
    }

    fn read_queue(&mut self, endpoint: &Arc<Endpoint>, now: Micros, ctx: &mut Context<Self>) {
        let held = self
            .running
            .deliveries()
            .chain(self.unstored.keys())
            .copied();
        let Some(read) = self
            .backlog
            .begin_read(now, self.least_cached(endpoint), held)
        else {
            return;
        };
        let (store, endpoint) = (self.running.local.shared.store.clone(), endpoint.clone());
        let found = async move { (read.run(&store, &endpoint).await, read) };
        ctx.spawn(found.into_actor(self).map(|(found, read), actor, ctx| {
            let found = found.inspect_err(|error| actor.pause_after_fault(&error.to_string()));
            actor.backlog.end_read(read, found.ok());
            actor.advance(ctx);
        }));
    }

    fn read_health(&mut self, ctx: &mut Context<Self>) {
        if std::mem::replace(&mut self.is_reading_health, true) {
            return;
        }
        let (store, seq) = (self.running.local.shared.store.clone(), self.endpoint().seq);
        let health = async move { store.health(seq).await };
        ctx.spawn(health.into_actor(self).map(|health, actor, ctx| {
            actor.is_reading_health = false;
            actor.health = health
                .inspect_err(|error| actor.pause_after_fault(&error.to_string()))
                .ok();
            actor.advance(ctx);
        }));
    }

    /// One timer, moved only to an earlier time; waking too early is harmless.
    fn wake_at(&mut self, time: Micros, now: Micros, ctx: &mut Context<Self>) {
        // Times are the wall clock's, which can be set while a timer runs.
        let time = time.min(now + HOUR);
        if self.timer.is_some_and(|(armed, _)| armed <= time) {
            return;
        }
        let handle = ctx.run_later(time::duration(time - now), |actor, ctx| {
            actor.timer = None;
            actor.advance(ctx);
        });
        if let Some((_, replaced)) = self.timer.replace((time, handle)) {
            ctx.cancel_future(replaced);
        }
    }
}
