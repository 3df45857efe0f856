//! The sockets that one endpoint holds.

use std::sync::Arc;

use actix::Addr;

use super::actor::EndpointActor;
use super::sockets::{Permit, Sockets, Standing};
use crate::domain::time::{Micros, SECOND};
use crate::outbound::Line;

const IDLE_LIFE: Micros = 20 * SECOND;
/// How long an endpoint keeps its last socket while others wait for one.
const TURN: Micros = SECOND / 10;

/// A permit and, once it has been used, its connection. The line closes before the permit is freed.
pub struct Slot {
    pub line: Option<Line>,
    permit: Permit,
    granted_at: Micros,
    used_at: Micros,
}

pub struct Lines {
    sockets: Arc<Sockets>,
    endpoint_seq: i64,
    /// The most recently used last, so that those which are not needed grow old and close.
    idle: Vec<Slot>,
    standing: Standing,
    is_waiting: bool,
    may_idle: bool,
}

impl Lines {
    pub fn new(sockets: Arc<Sockets>, endpoint_seq: i64) -> Lines {
        let (idle, standing) = (Vec::new(), Standing::Untried);
        Lines {
            sockets,
            endpoint_seq,
            idle,
            standing,
            is_waiting: false,
            may_idle: false,
        }
    }

    pub fn standing(&self) -> Standing {
        self.standing
    }

    /// Whether work that it is given is likely to be done soon.
    pub fn is_flowing(&self) -> bool {
        self.standing == Standing::Answering && !self.is_waiting
    }

    /// `actor` is sent a permit later if it has nothing running and there is none now.
    pub fn take(
        &mut self,
        running: usize,
        now: Micros,
        actor: impl FnOnce() -> Addr<EndpointActor>,
    ) -> Option<Slot> {
        if let Some(slot) = self.idle.pop() {
            return Some(slot);
        }
        let permit = match running {
            0 if self.is_waiting => None,
            0 => {
                let permit = self.sockets.first(self.standing, actor());
                self.is_waiting = permit.is_none();
                permit
            }
            _ => self.sockets.another(self.standing),
        };
        permit.map(|permit| Slot {
            line: None,
            permit,
            granted_at: now,
            used_at: now,
        })
    }

    pub fn granted(&mut self, permit: Permit, now: Micros) {
        self.is_waiting = false;
        self.idle.push(Slot {
            line: None,
            permit,
            granted_at: now,
            used_at: now,
        });
    }

    /// After an attempt that the receiver answered.
    pub fn keep(&mut self, mut slot: Slot, running: usize, now: Micros) {
        self.standing = Standing::Answering;
        let has_had_its_turn = running + self.idle.len() > 0 || now - slot.granted_at > TURN;
        if !(self.sockets.is_contended() && has_had_its_turn) {
            slot.permit.prove();
            slot.used_at = now;
            self.idle.push(slot);
        }
    }

    /// After an attempt without an answer. One that fails at once holds no socket for long.
    pub fn failed(&mut self, timed_out: bool) {
        self.standing = if timed_out {
            Standing::TimingOut
        } else {
            Standing::Answering
        };
        if timed_out {
            self.close_idle();
        }
    }

    pub fn close_idle(&mut self) {
        self.idle = Vec::new();
        if std::mem::take(&mut self.may_idle) {
            self.sockets.end_idle(self.endpoint_seq);
        }
    }

    /// Closes what should not stay open, and says when to look again.
    pub fn tidy(
        &mut self,
        now: Micros,
        actor: impl FnOnce() -> Addr<EndpointActor>,
    ) -> Option<Micros> {
        if self.idle.is_empty() {
            return None;
        }
        self.idle
            .retain(|slot| slot.line.is_some() && now - slot.used_at < IDLE_LIFE);
        self.may_idle = self.may_idle || self.sockets.allow_idle(self.endpoint_seq, actor());
        if !self.may_idle || self.idle.is_empty() {
            self.close_idle();
        }
        self.idle.first().map(|oldest| oldest.used_at + IDLE_LIFE)
    }
}
