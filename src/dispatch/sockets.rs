//! Shares the process's outgoing sockets, so that no endpoint can starve another.
//!
//! Endpoints that time out or have not answered yet get at most half. An endpoint's first
//! socket can be waited for, in turn; further ones are handed out only while there are plenty.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use actix::Addr;
use parking_lot::Mutex;

use super::actor::{EndpointActor, Order};
use Standing::{Answering, TimingOut, Untried};

/// In the order in which they are served, unless it is another's turn.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    Answering,
    Untried,
    TimingOut,
}

/// Who goes first at each grant. Without turns, busy endpoints would keep new ones waiting forever.
const TURNS: [Standing; 4] = [Untried, Answering, Untried, TimingOut];

pub struct Sockets {
    total: usize,
    state: Mutex<State>,
    /// Someone waits who could be served if any socket closed.
    is_contended: AtomicBool,
}

#[derive(Default)]
struct State {
    used: usize,
    unproven: usize,
    grants: usize,
    waiting: [VecDeque<Addr<EndpointActor>>; 3],
    /// Actors that may be holding idle sockets, by endpoint.
    idling: HashMap<i64, Addr<EndpointActor>>,
}

/// The right to one socket.
pub struct Permit {
    sockets: Arc<Sockets>,
    is_unproven: bool,
}

impl Sockets {
    pub fn new(total: usize) -> Sockets {
        Sockets {
            total,
            state: Mutex::default(),
            is_contended: AtomicBool::new(false),
        }
    }

    pub fn is_contended(&self) -> bool {
        self.is_contended.load(Relaxed)
    }

    fn share_has_room(&self, state: &State, standing: Standing) -> bool {
        standing == Answering || state.unproven < self.total / 2
    }

    fn issue(self: &Arc<Self>, state: &mut State, standing: Standing) -> Permit {
        let is_unproven = standing != Answering;
        state.used += 1;
        state.unproven += usize::from(is_unproven);
        Permit {
            sockets: self.clone(),
            is_unproven,
        }
    }

    /// A socket for an endpoint that already has one.
    pub fn another(self: &Arc<Self>, standing: Standing) -> Option<Permit> {
        let mut state = self.state.lock();
        let has_plenty = match standing {
            // Hanging receivers may fill their own half without slowing those that answer.
            Answering => {
                state.used - state.unproven < self.total / 2 && state.used < self.total * 7 / 8
            }
            _ => state.used < self.total / 2 && state.unproven < self.total / 8,
        };
        has_plenty.then(|| self.issue(&mut state, standing))
    }

    /// An endpoint's first socket. If there is none, the actor is sent one when its turn comes.
    pub fn first(
        self: &Arc<Self>,
        standing: Standing,
        actor: Addr<EndpointActor>,
    ) -> Option<Permit> {
        let mut state = self.state.lock();
        if state.used < self.total && self.share_has_room(&state, standing) {
            return Some(self.issue(&mut state, standing));
        }
        state.waiting[standing as usize].push_back(actor);
        drop(state);
        self.change(|_| {});
        None
    }

    /// Notes that an actor keeps idle sockets, unless others need them now.
    pub fn allow_idle(&self, endpoint_seq: i64, actor: Addr<EndpointActor>) -> bool {
        let mut state = self.state.lock();
        let is_allowed = !self.is_contended();
        if is_allowed {
            state.idling.insert(endpoint_seq, actor);
        }
        is_allowed
    }

    pub fn end_idle(&self, endpoint_seq: i64) {
        self.state.lock().idling.remove(&endpoint_seq);
    }

    fn next_in_turn(&self, state: &State) -> Option<Standing> {
        let favoured = TURNS[state.grants % TURNS.len()];
        let mut standings = [favoured, Answering, Untried, TimingOut].into_iter();
        standings.find(|standing| {
            !state.waiting[*standing as usize].is_empty() && self.share_has_room(state, *standing)
        })
    }

    /// Applies a change, serves those who can now be served, and calls in idle sockets if
    /// someone is left waiting for one.
    fn change(self: &Arc<Self>, change: impl FnOnce(&mut State)) {
        let mut orders = Vec::new();
        let mut state = self.state.lock();
        change(&mut state);
        let is_contended = loop {
            let Some(standing) = self.next_in_turn(&state) else {
                break false;
            };
            if state.used >= self.total {
                break true;
            }
            state.grants += 1;
            let actor = state.waiting[standing as usize].pop_front();
            if let Some(actor) = actor.filter(Addr::connected) {
                orders.push((actor, Order::Use(self.issue(&mut state, standing))));
            }
        };
        self.is_contended.store(is_contended, Relaxed);
        if is_contended {
            orders.extend(
                state
                    .idling
                    .drain()
                    .map(|(_, actor)| (actor, Order::CloseIdle)),
            );
        }
        // An order that cannot be delivered drops its permit, which takes the lock.
        drop(state);
        orders
            .into_iter()
            .for_each(|(actor, order)| actor.do_send(order));
    }
}

impl Permit {
    /// Moves it to the share of the endpoints that answer.
    pub fn prove(&mut self) {
        if std::mem::take(&mut self.is_unproven) {
            self.sockets.change(|state| state.unproven -= 1);
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.sockets.change(|state| {
            state.used -= 1;
            state.unproven -= usize::from(self.is_unproven);
        });
    }
}
