//! Getting stored deliveries to their receivers: a supervisor, and an actor for each endpoint.

mod actor;
mod attempt;
mod backlog;
mod conclusion;
mod lines;
mod membership;
mod request;
mod running;
mod sockets;
mod supervisor;

use std::sync::Arc;
use std::time::Instant;

use actix::{Actor, Addr, ArbiterHandle};
use parking_lot::RwLock;
use tokio::sync::Semaphore;

pub use membership::Membership;
pub use request::Probe;

use crate::domain::ids::PARTITIONS;
use crate::domain::time::Micros;
use crate::outbound::Outbound;
use crate::signing::Signer;
use crate::store::{Notice, Store};
use sockets::Sockets;
use supervisor::{Announce, Release, Supervisor, Synchronize};

/// The bytes of large payloads in flight, for the endpoints of each standing.
const LARGE_PAYLOAD_BYTES: usize = 24 << 20;

/// What all actors share.
pub struct Shared {
    pub store: Arc<Store>,
    pub outbound: Outbound,
    pub signer: Signer,
    disable_after: Micros,
    sockets: Arc<Sockets>,
    payload_room: [Semaphore; 3],
    /// A node may send until then. A lone process has no lease.
    lease_ends: RwLock<Option<Instant>>,
}

impl Shared {
    pub fn new(
        store: Arc<Store>,
        outbound: Outbound,
        signer: Signer,
        disable_after: Micros,
        sockets: usize,
    ) -> Shared {
        Shared {
            lease_ends: RwLock::new(store.is_clustered().then(Instant::now)),
            store,
            outbound,
            signer,
            disable_after,
            sockets: Arc::new(Sockets::new(sockets)),
            payload_room: std::array::from_fn(|_| Semaphore::new(LARGE_PAYLOAD_BYTES)),
        }
    }

    /// False while results could not be stored, or another node may have taken over.
    fn may_send(&self) -> bool {
        self.store.takes_reports()
            && self
                .lease_ends
                .read()
                .is_none_or(|end| Instant::now() < end)
    }
}

/// Held by a task without which nothing is delivered. If that panics the process ends, so that
/// it is started again instead of looking alive.
pub struct Vital(pub &'static str);

impl Drop for Vital {
    fn drop(&mut self) {
        if std::thread::panicking() {
            tracing::error!("{} panicked; stopping", self.0);
            std::process::abort();
        }
    }
}

#[derive(Clone)]
pub struct Dispatcher {
    pub shared: Arc<Shared>,
    supervisor: Addr<Supervisor>,
}

impl Dispatcher {
    /// The supervisor runs at `home`; the actors are spread over `arbiters`.
    pub fn start(shared: Shared, home: ArbiterHandle, arbiters: Vec<ArbiterHandle>) -> Dispatcher {
        let shared = Arc::new(shared);
        let supervisor = Supervisor::new(shared.clone(), arbiters);
        Dispatcher {
            shared,
            supervisor: Supervisor::start_in_arbiter(&home, |_| supervisor),
        }
    }

    /// For the store's writer to call after each commit.
    pub fn announce(&self, notices: Vec<Notice>) {
        self.supervisor.do_send(Announce(notices));
    }

    /// Returns once this node's actors have every change that was announced before.
    pub async fn synchronize(&self) {
        // It fails only when the process is ending, and then nothing more is sent.
        let _ = self.supervisor.send(Synchronize).await;
    }

    /// Stops sending for these partitions, and returns once their running attempts are stored.
    async fn release(&self, partitions: Vec<usize>) {
        for actor in self
            .supervisor
            .send(Release(partitions))
            .await
            .unwrap_or_default()
        {
            let _ = actor.await;
        }
    }

    #[cfg(test)]
    pub fn make_actors_panic(&self) {
        self.supervisor.do_send(supervisor::Panic);
    }

    pub async fn drain(&self) {
        self.release((0..PARTITIONS).collect()).await;
    }
}
