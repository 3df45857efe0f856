//! Spacing requests to a rate limit.

use super::time::{Micros, SECOND};

/// Timers fire late; a rate limit may make up for this much of that.
pub const SLACK: Micros = 4_000;

#[derive(Clone, Copy, Default)]
pub struct Pace {
    pub next_turn: Micros,
}

impl Pace {
    /// Takes the next turn, and says when it is.
    pub fn take_turn(&mut self, per_second: f64, now: Micros) -> Micros {
        let is_on_time = now - self.next_turn <= SLACK;
        let turn = if is_on_time { self.next_turn } else { now };
        self.next_turn = turn + (SECOND as f64 / per_second).ceil() as Micros;
        turn
    }
}
