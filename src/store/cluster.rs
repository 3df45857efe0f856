//! Which node sends for which endpoints. PostgreSQL is the only coordinator.

use std::time::Duration;

use serde::Serialize;
use sqlx::postgres::{PgListener, PgPoolOptions};
use tokio::time::{Instant, sleep};
use utoipa::ToSchema;

use super::db::{Conn, Pool};
use super::open::{connect_postgres, postgres_options};
use super::status::UNFINISHED;
use super::{Notice, Store, Tx};
use crate::domain::error::Result;
use crate::domain::ids::{PARTITIONS, partition_of};
use crate::domain::time::{self, HOUR, Iso, Micros};

pub const LEASE: Duration = Duration::from_secs(10);
/// A node whose own lease has lapsed may have been cut off along with the others, by an outage
/// of the database. It gives them this long to come back and store their results.
const GRACE: Duration = Duration::from_secs(4);
pub const CHANNEL: &str = "outhook";

/// Nodes' clocks may differ, so leases go by the database's.
const CLOCK: &str = "(extract(epoch FROM clock_timestamp()) * 1000000)::bigint";

/// The ownership of a partition. The epoch rises with every new owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim {
    pub partition: usize,
    pub epoch: i64,
}

/// This node as it presents itself at a heartbeat.
#[derive(Clone)]
pub struct Node {
    pub address: String,
    /// It takes no partitions, and the others' shares leave it out.
    pub leaving: bool,
    /// What it sends for, or is still draining.
    pub held: Vec<Claim>,
    /// What it has drained and now gives up.
    pub released: Vec<Claim>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Node)]
pub struct NodeRecord {
    pub id: String,
    pub address: String,
    pub live: bool,
    pub partitions: i64,
    pub endpoints: i64,
    pub started_at: Iso,
    #[serde(skip)]
    pub is_this_one: bool,
}

async fn read_nodes(conn: &mut Conn, own_id: Option<&str>) -> Result<Vec<NodeRecord>> {
    let query = sql!(
        "SELECT id, address, lease_until > {CLOCK}, started_at,
             (SELECT count(*) FROM partitions WHERE owner = n.id),
             (SELECT count(*) FROM endpoints WHERE deleted_at IS NULL
                  AND part IN (SELECT part FROM partitions WHERE owner = n.id))
         FROM nodes n ORDER BY started_at"
    );
    let rows: Vec<(String, String, bool, Micros, i64, i64)> = conn.all(query).await?;
    let record =
        |(id, address, live, started_at, partitions, endpoints): (String, _, _, _, _, _)| {
            let (is_this_one, started_at) = (own_id == Some(&id), Iso(started_at));
            NodeRecord {
                id,
                address,
                live,
                partitions,
                endpoints,
                started_at,
                is_this_one,
            }
        };
    Ok(rows.into_iter().map(record).collect())
}

impl NodeRecord {
    /// Reads them without joining the cluster.
    pub async fn read_from(database_url: &str) -> anyhow::Result<Vec<NodeRecord>> {
        let options = postgres_options(database_url)?;
        connect_postgres(&options).await?;
        let pool = Pool::Postgres(PgPoolOptions::new().connect_lazy_with(options));
        Ok(read_nodes(&mut pool.acquire().await?, None).await?)
    }
}

impl Store {
    /// Empty on SQLite.
    pub async fn nodes(&self) -> Result<Vec<NodeRecord>> {
        match &self.node_id {
            Some(id) => read_nodes(&mut self.read().await?, Some(id)).await,
            None => Ok(Vec::new()),
        }
    }

    /// Upkeep goes with the first partition, so that one node does it.
    pub async fn does_upkeep(&self) -> Result<bool> {
        let Some(node) = &self.node_id else {
            return Ok(true);
        };
        let first = sql!(
            "SELECT part FROM partitions WHERE part = 0 AND owner = $1",
            node
        );
        Ok(self.read().await?.number(first).await?.is_some())
    }

    /// Calls `on_news` for each commit of another node, until the connection fails.
    pub async fn listen(&self, on_news: impl Fn()) -> Result<()> {
        let Pool::Postgres(pool) = &self.readers else {
            return Ok(());
        };
        let options = pool.connect_options().as_ref().clone();
        let pool = PgPoolOptions::new()
            .max_connections(1)
            .acquire_timeout(Duration::from_secs(2));
        let mut listener = PgListener::connect_with(&pool.connect_lazy_with(options)).await?;
        listener.listen(CHANNEL).await?;
        loop {
            // `None` is a reconnect, during which notifications were lost.
            let sender = listener.try_recv().await?;
            if sender.as_ref().map(|sender| sender.payload()) != self.node_id.as_deref() {
                on_news();
            }
        }
    }

    /// Says that this node's actors have every change up to `version`.
    pub async fn acknowledge(&self, version: i64) -> Result<()> {
        let node = self.node_id.as_deref();
        let update = sql!(
            "UPDATE nodes SET acked_version = $2 WHERE id = $1",
            node,
            version
        );
        self.read().await?.run(update).await.map(drop)
    }

    /// Waits until the endpoint's owner, or without one every other node, has acknowledged
    /// the latest change or lost its lease.
    pub async fn wait_for_nodes(&self, endpoint_seq: Option<i64>) -> Result<()> {
        let Some(node) = &self.node_id else {
            return Ok(());
        };
        let version = self
            .read()
            .await?
            .number(sql!("SELECT version FROM counters"))
            .await?;
        let deadline = Instant::now() + LEASE;
        let mut pause = Duration::from_millis(1);
        while Instant::now() < deadline {
            let behind = sql!(
                "SELECT count(*) FROM nodes
                 WHERE id <> $1 AND acked_version < $2 AND lease_until > {CLOCK}
                     AND id IN (SELECT owner FROM partitions WHERE $3 IS NULL OR part = $3)",
                node,
                version,
                endpoint_seq.map(|seq| partition_of(seq) as i64),
            );
            if self.read().await?.number(behind).await? == Some(0) {
                break;
            }
            sleep(pause).await;
            pause = (pause * 2).min(Duration::from_millis(100));
        }
        Ok(())
    }
}

impl Tx {
    /// A lone process sends for every endpoint.
    pub async fn claim_everything(&mut self) -> Result<()> {
        self.announce_gain(
            (0..PARTITIONS)
                .map(|partition| Claim {
                    partition,
                    epoch: 0,
                })
                .collect(),
        )
        .await
    }

    /// Renews the lease, gives up what was drained and takes free partitions up to this
    /// node's share. Returns what it then owns, and that share.
    pub async fn heartbeat(&mut self, node: &Node) -> Result<(Vec<Claim>, usize)> {
        let id = &self.store.node_id.clone().unwrap_or_default();
        let lease = time::micros(LEASE);
        let grace = time::micros(GRACE);
        let spare_others = sql!(
            "UPDATE nodes SET lease_until = {CLOCK} + {grace}
             WHERE lease_until < {CLOCK} + {grace} AND id IN (SELECT owner FROM partitions)
                 AND EXISTS (SELECT 1 FROM nodes WHERE id = $1 AND lease_until < {CLOCK})",
            id,
        );
        self.conn.run(spare_others).await?;
        let renew = sql!(
            "INSERT INTO nodes VALUES ($1, $2, {CLOCK}, {CLOCK} + {lease}, $3)
             ON CONFLICT (id) DO UPDATE SET lease_until = excluded.lease_until, leaving = $3",
            id,
            &node.address,
            i64::from(node.leaving),
        );
        self.conn.run(renew).await?;
        for claim in &node.released {
            let release = sql!(
                "UPDATE partitions SET owner = NULL WHERE part = $1 AND epoch = $2",
                claim.partition as i64,
                claim.epoch,
            );
            self.conn.run(release).await?;
        }
        let staying =
            sql!("SELECT id FROM nodes WHERE lease_until > {CLOCK} AND leaving = 0 ORDER BY id");
        let staying: Vec<(String,)> = self.conn.all(staying).await?;
        let share = staying
            .iter()
            .position(|(other,)| other == id)
            .map_or(0, |rank| {
                PARTITIONS / staying.len() + usize::from(rank < PARTITIONS % staying.len())
            });
        let take = sql!(
            "UPDATE partitions SET owner = $1, epoch = epoch + 1 WHERE part IN
                 (SELECT part FROM partitions p WHERE NOT EXISTS
                      (SELECT 1 FROM nodes WHERE id = p.owner AND lease_until > {CLOCK})
                  ORDER BY part
                  LIMIT greatest(0, $2 - (SELECT count(*) FROM partitions WHERE owner = $1)))",
            id,
            share as i64,
        );
        self.conn.run(take).await?;
        let forget = sql!(
            "DELETE FROM nodes WHERE (lease_until < {CLOCK} - {HOUR} OR (id = $1 AND leaving = 1)
                     OR (lease_until < {CLOCK} AND address = $2))
                 AND NOT EXISTS (SELECT 1 FROM partitions WHERE owner = nodes.id)",
            id,
            &node.address,
        );
        self.conn.run(forget).await?;

        let owned = self.owned_claims().await?;
        let missing_from = |all: &[Claim], other: &[Claim]| -> Vec<Claim> {
            all.iter()
                .filter(|claim| !other.contains(claim))
                .copied()
                .collect()
        };
        self.notices
            .push(Notice::Lost(missing_from(&node.held, &owned)));
        self.announce_gain(missing_from(&owned, &node.held)).await?;
        Ok((owned, share))
    }

    async fn owned_claims(&mut self) -> Result<Vec<Claim>> {
        let node = self.store.node_id.as_deref();
        let query = sql!(
            "SELECT part, epoch FROM partitions WHERE owner = $1 ORDER BY part",
            node
        );
        let rows: Vec<(i64, i64)> = self.conn.all(query).await?;
        Ok(rows
            .into_iter()
            .map(|(part, epoch)| Claim {
                partition: part as usize,
                epoch,
            })
            .collect())
    }

    /// Each partition's epoch if this node owns it, else -1. `None` for a lone process.
    pub(super) async fn owned_epochs(&mut self) -> Result<Option<[i64; PARTITIONS]>> {
        if !self.store.is_clustered() {
            return Ok(None);
        }
        let mut epochs = [-1; PARTITIONS];
        for claim in self.owned_claims().await? {
            epochs[claim.partition] = claim.epoch;
        }
        Ok(Some(epochs))
    }

    /// Names the endpoints whose actors have something to pick up. The others start blank.
    async fn announce_gain(&mut self, claims: Vec<Claim>) -> Result<()> {
        if claims.is_empty() {
            return Ok(());
        }
        let queued = self.conn.using("deliveries_queued");
        let busy = sql!(
            "SELECT endpoint_seq FROM endpoint_health WHERE failing_since IS NOT NULL OR hold_until > $1
             UNION SELECT n.seq FROM endpoints n WHERE n.deleted_at IS NULL AND EXISTS
                 (SELECT 1 FROM deliveries d {queued} WHERE {UNFINISHED} AND endpoint_seq = n.seq)",
            self.now(),
        );
        let is_gained = |seq: &i64| {
            claims
                .iter()
                .any(|claim| claim.partition == partition_of(*seq))
        };
        let busy = self.conn.numbers(busy).await?.into_iter().filter(is_gained);
        let endpoints = busy.filter_map(|seq| self.endpoint(seq)).collect();
        self.notices.push(Notice::Gained(claims, endpoints));
        Ok(())
    }
}
