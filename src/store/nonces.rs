//! Spent nonces: a set in memory, and for writes a log on disk that rebuilds it.
//!
//! An index on disk would cost every signed request a page, since nonces are random.

use std::collections::{HashSet, VecDeque};

use parking_lot::Mutex;

use super::{STEP, Tx};
use crate::domain::error::Result;
use crate::domain::receipt::NONCE_LIFE;
use crate::domain::time::{self, MINUTE, Micros};

/// Sets that are dropped whole, each with the time until which it is needed.
#[derive(Default)]
pub struct Nonces(Mutex<VecDeque<(Micros, HashSet<i64>)>>);

impl Nonces {
    pub fn is_spent(&self, nonce: i64) -> bool {
        self.0.lock().iter().any(|(_, set)| set.contains(&nonce))
    }

    /// False if it was spent before. Only this process knows of it, which does for a read.
    pub fn spend(&self, nonce: i64) -> bool {
        let now = time::now();
        self.add(nonce, now + NONCE_LIFE, now)
    }

    fn add(&self, nonce: i64, expires_at: Micros, now: Micros) -> bool {
        let mut sets = self.0.lock();
        sets.retain(|(until, _)| *until >= now);
        if sets.iter().any(|(_, set)| set.contains(&nonce)) {
            return false;
        }
        match sets.back_mut() {
            Some((until, set)) if *until >= expires_at => set.extend([nonce]),
            _ => sets.push_back((expires_at + 2 * MINUTE, HashSet::from([nonce]))),
        }
        true
    }
}

impl Tx {
    pub(super) fn log_nonces(&mut self, nonces: &[i64]) {
        if nonces.is_empty() {
            return;
        }
        self.memory.counters.last_nonces += 1;
        let packed: Vec<u8> = nonces.iter().flat_map(|it| it.to_be_bytes()).collect();
        let insert = sql!(
            "INSERT INTO nonces VALUES ($1, $2, $3)",
            self.memory.counters.last_nonces,
            packed,
            self.now() + NONCE_LIFE,
        );
        self.conn.defer(insert);
    }

    pub(super) async fn load_nonces_since(&mut self, mut last: i64) -> Result<()> {
        loop {
            let page = sql!(
                "SELECT seq, hashes, expires_at FROM nonces WHERE seq > $1 ORDER BY seq LIMIT {STEP}",
                last,
            );
            let rows: Vec<(i64, Vec<u8>, Micros)> = self.conn.all(page).await?;
            let now = time::now();
            for (seq, packed, expires_at) in &rows {
                last = *seq;
                for nonce in packed.as_chunks().0 {
                    let nonce = i64::from_be_bytes(*nonce);
                    self.store.nonces.add(nonce, *expires_at, now);
                }
            }
            if rows.len() < STEP as usize {
                return Ok(());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::time::SECOND;

    #[test]
    fn a_nonce_is_kept_for_its_life_and_not_much_longer() {
        let nonces = Nonces::default();
        for second in 0..3600 {
            let now = second * SECOND;
            assert!(nonces.add(second, now + NONCE_LIFE, now));
            let oldest_alive = (second - NONCE_LIFE / SECOND).max(0);
            assert!(!nonces.add(oldest_alive, now + NONCE_LIFE, now));
            assert!(!nonces.is_spent(second - (NONCE_LIFE + 3 * MINUTE) / SECOND));
        }
    }
}
