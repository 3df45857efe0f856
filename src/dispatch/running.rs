//! The attempts that one endpoint has in flight.
//!
//! They are tasks, not futures of the actor: those are all polled whenever one of them wakes.

use std::cell::RefCell;
use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::rc::Rc;
use std::sync::Arc;

use actix::Addr;
use futures_util::FutureExt;
use tokio::task::AbortHandle;

use super::actor::{EndpointActor, Order};
use super::attempt::{self, Deferred, LARGE_PAYLOAD, Settings, Tried};
use super::lines::Slot;
use super::sockets::Standing;
use super::{LARGE_PAYLOAD_BYTES, Shared};
use crate::store::Job;

/// The bytes of large payloads that one endpoint may have in flight, so that others find room.
const BYTES_IF_ANSWERING: usize = LARGE_PAYLOAD_BYTES / 3;
const BYTES_OTHERWISE: usize = 256 * 1024;

type Ended = (Job, Slot, Result<Tried, Deferred>);

/// What an actor shares with its attempts, which run on the same thread.
pub struct Local {
    pub shared: Arc<Shared>,
    pub settings: RefCell<Settings>,
    ended: RefCell<Vec<Ended>>,
}

/// Dropping it ends the attempts.
pub struct Running {
    pub local: Rc<Local>,
    tasks: HashMap<i64, AbortHandle>,
    bytes: usize,
}

impl Running {
    pub fn new(shared: Arc<Shared>, settings: Settings) -> Running {
        let local = Rc::new(Local {
            shared,
            settings: RefCell::new(settings),
            ended: RefCell::default(),
        });
        Running {
            local,
            tasks: HashMap::new(),
            bytes: 0,
        }
    }

    pub fn count(&self) -> usize {
        self.tasks.len()
    }

    pub fn deliveries(&self) -> impl Iterator<Item = &i64> {
        self.tasks.keys()
    }

    pub fn has_room_for(&self, job: &Job, standing: Standing) -> bool {
        let most = match standing {
            Standing::Answering => BYTES_IF_ANSWERING,
            _ => BYTES_OTHERWISE,
        };
        let size = job.event.size;
        size <= LARGE_PAYLOAD || self.tasks.is_empty() || self.bytes + size <= most
    }

    /// The actor is told to collect when there is something to take.
    pub fn start(
        &mut self,
        job: Job,
        mut slot: Slot,
        standing: Standing,
        actor: Addr<EndpointActor>,
    ) {
        let (seq, local) = (job.id.seq, self.local.clone());
        self.bytes += job.event.size;
        let before = local.settings.borrow().clone();
        let task = actix_rt::spawn(async move {
            let Local {
                shared,
                settings,
                ended,
            } = &*local;
            let run = attempt::run(shared, before, settings, &job, &mut slot, standing);
            let result = AssertUnwindSafe(run).catch_unwind().await;
            let result =
                result.unwrap_or_else(|_| Err(Deferred::Fault("the attempt panicked".into())));
            let mut ended = ended.borrow_mut();
            if ended.is_empty() {
                actor.do_send(Order::Collect);
            }
            ended.push((job, slot, result));
        });
        self.tasks.insert(seq, task.abort_handle());
    }

    /// Those that have ended, in that order. Each counts as running until it is finished.
    pub fn take_ended(&self) -> Vec<Ended> {
        self.local.ended.take()
    }

    pub fn finish(&mut self, job: &Job) {
        self.tasks.remove(&job.id.seq);
        self.bytes -= job.event.size;
    }

    pub fn free_memory(&mut self) {
        self.tasks.shrink_to_fit();
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.tasks.values().for_each(AbortHandle::abort);
    }
}
