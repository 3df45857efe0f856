//! A node's life in a cluster: its lease, its share of the partitions, and other nodes' news.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::{Notify, oneshot};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::{Dispatcher, Vital};
use crate::domain::error::Result;
use crate::store::{Claim, LEASE, Node};

const HEARTBEAT: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_millis(500);
const POLL: Duration = Duration::from_secs(1);
/// Sending stops this long before the lease ends and another node may take over.
const SAFETY_MARGIN: Duration = Duration::from_secs(2);

pub struct Membership {
    leave: oneshot::Sender<()>,
    heartbeats: JoinHandle<()>,
    followers: [JoinHandle<()>; 2],
}

impl Membership {
    pub async fn join(dispatcher: Dispatcher, address: String) -> Result<Membership> {
        let mut node = Node {
            address,
            leaving: false,
            held: Vec::new(),
            released: Vec::new(),
        };
        beat(&dispatcher, &mut node).await?;
        let (leave, told_to_leave) = oneshot::channel();
        let news = Arc::new(Notify::new());
        let followers = [
            actix_rt::spawn(listen(dispatcher.clone(), news.clone())),
            actix_rt::spawn(follow(dispatcher.clone(), news)),
        ];
        let heartbeats = actix_rt::spawn(keep_beating(dispatcher, node, told_to_leave));
        Ok(Membership {
            leave,
            heartbeats,
            followers,
        })
    }

    /// Drains every partition and hands it back, renewing the lease for as long as that takes.
    pub async fn leave(self) {
        let _ = self.leave.send(());
        drop(self.heartbeats.await);
        self.followers.iter().for_each(JoinHandle::abort);
    }
}

/// Gives this node's share of the partitions.
async fn beat(dispatcher: &Dispatcher, node: &mut Node) -> Result<usize> {
    let (asked_at, presented) = (Instant::now(), node.clone());
    let store = &dispatcher.shared.store;
    let (held, share) = store
        .maintain(async move |tx| tx.heartbeat(&presented).await)
        .await?;
    // Actors of lost partitions must be gone before sending is allowed again.
    dispatcher.synchronize().await;
    *dispatcher.shared.lease_ends.write() = Some(asked_at + LEASE - SAFETY_MARGIN);
    if held.len() != node.held.len() {
        tracing::info!(partitions = held.len(), "this node's share changed");
    }
    (node.held, node.released) = (held, Vec::new());
    Ok(share)
}

async fn keep_beating(
    dispatcher: Dispatcher,
    mut node: Node,
    mut told_to_leave: oneshot::Receiver<()>,
) {
    let _vital = Vital("the node's heartbeat");
    let mut drains = FuturesUnordered::new();
    let mut given_up: Vec<Claim> = Vec::new();
    let mut pause = RETRY;
    loop {
        tokio::select! {
            () = sleep(pause) => {}
            _ = &mut told_to_leave, if !node.leaving => node.leaving = true,
            Some(Ok(claim)) = drains.next() => node.released.push(claim),
        }
        while let Some(Some(Ok(claim))) = drains.next().now_or_never() {
            node.released.push(claim);
        }
        let share = beat(&dispatcher, &mut node).await;
        pause = if share.is_ok() { HEARTBEAT } else { RETRY };
        if node.leaving && node.held.is_empty() {
            return;
        }
        given_up.retain(|claim| node.held.contains(claim));
        let share = share.unwrap_or(if node.leaving { 0 } else { usize::MAX });
        let kept = node.held.iter().filter(|claim| !given_up.contains(claim));
        let surplus: Vec<Claim> = kept.skip(share).copied().collect();
        given_up.extend(&surplus);
        // Each on its own, so that one slow receiver holds back one partition only.
        for claim in surplus {
            let dispatcher = dispatcher.clone();
            drains.push(actix_rt::spawn(async move {
                dispatcher.release(vec![claim.partition]).await;
                claim
            }));
        }
    }
}

async fn listen(dispatcher: Dispatcher, news: Arc<Notify>) {
    loop {
        if let Err(error) = dispatcher.shared.store.listen(|| news.notify_one()).await {
            tracing::debug!(%error, "not listening to other nodes; polling meanwhile");
        }
        sleep(RETRY).await;
    }
}

/// Notifications can be lost, so it also looks every second.
async fn follow(dispatcher: Dispatcher, news: Arc<Notify>) {
    let store = &dispatcher.shared.store;
    let mut acknowledged = 0;
    loop {
        if let Ok(version) = store.catch_up().await
            && version > acknowledged
        {
            dispatcher.synchronize().await;
            if store.acknowledge(version).await.is_ok() {
                acknowledged = version;
            }
        }
        drop(timeout(POLL, news.notified()).await);
    }
}
