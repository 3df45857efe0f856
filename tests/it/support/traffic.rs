//! Load that goes on while servers die and come back.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use uuid::Uuid;

use super::{Answer, Api, Call, EVENTS, eventually, text};

/// The time within which a write took effect.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub sent: Instant,
    pub answered: Instant,
}

/// Repeats a write under one idempotency key, on each server in turn, until one decides it.
#[track_caller]
pub fn insist(servers: &[Api], call: Call) -> (Answer, Span) {
    let call = call.header("Idempotency-Key", Uuid::now_v7());
    let sent = Instant::now();
    let mut turns = servers.iter().cycle();
    let answer = eventually("a server to take a write", || {
        let answer = call.clone().via(turns.next()?).try_send().ok()?;
        let undecided = answer.status == 503 || answer.json["code"] == "IDEMPOTENCY_IN_PROGRESS";
        (!undecided).then_some(answer)
    });
    let answered = Instant::now();
    (answer, Span { sent, answered })
}

/// A thread that takes one step after another on its state until it is finished or dropped.
pub struct Background<T> {
    stopped: Arc<AtomicBool>,
    thread: Option<JoinHandle<T>>,
}

impl<T: Send + 'static> Background<T> {
    pub fn repeat(
        pause: Duration,
        mut state: T,
        mut step: impl FnMut(&mut T) + Send + 'static,
    ) -> Self {
        let stopped = Arc::new(AtomicBool::new(false));
        let stop = stopped.clone();
        let thread = Some(thread::spawn(move || {
            while !stop.load(SeqCst) {
                step(&mut state);
                thread::sleep(pause);
            }
            state
        }));
        Self { stopped, thread }
    }

    pub fn finish(mut self) -> T {
        self.stopped.store(true, SeqCst);
        self.thread.take().unwrap().join().unwrap()
    }
}

impl<T> Drop for Background<T> {
    fn drop(&mut self) {
        self.stopped.store(true, SeqCst);
    }
}

pub struct Accepted {
    pub id: String,
    pub span: Span,
}

pub type Publisher = Background<Vec<Accepted>>;

impl Publisher {
    /// Publishes one event at a time, through each server in turn. Every event that is stored
    /// is in its result, in the order of acceptance.
    pub fn start(servers: &[Api], event: &'static str, pause: Duration) -> Self {
        let mut servers = servers.to_vec();
        Self::repeat(pause, Vec::new(), move |accepted| {
            let body = json!({"event": event, "data": {"n": accepted.len()}});
            let (answer, span) = insist(&servers, servers[0].call("POST", EVENTS).json(body));
            let id = text(&answer.data(202)["id"]);
            accepted.push(Accepted { id, span });
            servers.rotate_left(1);
        })
    }

    pub fn finish_with_ids(self) -> Vec<String> {
        self.finish().into_iter().map(|event| event.id).collect()
    }
}

/// Runs `task(0..count)` on as many threads, and gives the results in that order.
pub fn in_parallel<T: Send>(count: usize, task: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let task = &task;
    thread::scope(|scope| {
        let threads: Vec<_> = (0..count).map(|n| scope.spawn(move || task(n))).collect();
        threads.into_iter().map(|t| t.join().unwrap()).collect()
    })
}

impl Api {
    /// Whether any delivery matches a query such as `status=pending`.
    #[track_caller]
    pub fn has_delivery(&self, query: &str) -> bool {
        let page = self.get(&format!("{}?limit=1&{query}", super::DELIVERIES));
        page.data(200)["items"] != Value::Array(Vec::new())
    }

    /// Waits until every delivery is a success or a dead letter.
    #[track_caller]
    pub fn wait_until_drained(&self) {
        super::eventually_within(super::PATIENCE * 5, "the queue to drain", || {
            (!self.has_delivery("status=pending") && !self.has_delivery("status=failed"))
                .then_some(())
        });
    }
}
