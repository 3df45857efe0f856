//! Endpoints' rows, and the dead letters of a disable or delete.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::db::{Conn, damaged};
use super::status::{DEAD, UNFINISHED};
use super::{Notice, STEP, Store, Tx};
use crate::domain::endpoint::{Endpoint, Private};
use crate::domain::error::Result;
use crate::domain::ids::partition_of;
use crate::domain::paging::{Page, Paging};
use crate::signing::Vault;

pub const ENDPOINT_COLUMNS: &str = "settings, sealed";

#[derive(sqlx::FromRow)]
pub struct EndpointRow {
    settings: String,
    sealed: Vec<u8>,
}

impl EndpointRow {
    pub fn open(self, vault: &Vault) -> Result<Endpoint> {
        let unreadable = |cause| damaged("endpoint", cause);
        let mut endpoint: Endpoint = serde_json::from_str(&self.settings).map_err(unreadable)?;
        let private = vault
            .open(&endpoint.id, &self.sealed)
            .map_err(|e| damaged("endpoint", e))?;
        // The parser's message could quote a secret.
        endpoint.private =
            serde_json::from_slice(&private).map_err(|_| damaged("endpoint", "bad sealed part"))?;
        Ok(endpoint)
    }
}

/// Finds a deleted endpoint too.
pub(super) async fn endpoint_seq(conn: &mut Conn, id: &str) -> Result<Option<i64>> {
    conn.number(sql!("SELECT seq FROM endpoints WHERE id = $1", id))
        .await
}

async fn count_of(conn: &mut Conn, tenant: &str) -> Result<i64> {
    let count = sql!(
        "SELECT count(*) FROM endpoints WHERE tenant = $1 AND deleted_at IS NULL",
        tenant
    );
    Ok(conn.number(count).await?.unwrap_or(0))
}

impl Store {
    pub async fn endpoint(&self, id: &str) -> Result<Option<Endpoint>> {
        let query = sql!(
            "SELECT {ENDPOINT_COLUMNS} FROM endpoints WHERE id = $1 AND deleted_at IS NULL",
            id
        );
        let row: Option<EndpointRow> = self.read().await?.first(query).await?;
        row.map(|row| row.open(&self.vault)).transpose()
    }

    pub async fn endpoints(&self, tenant: Option<&str>, paging: Paging) -> Result<Page<Endpoint>> {
        let mut query = sql!("SELECT {ENDPOINT_COLUMNS} FROM endpoints WHERE deleted_at IS NULL");
        query.and_equals("tenant", tenant);
        query.page("seq", paging);
        let rows: Vec<EndpointRow> = self.read().await?.all(query).await?;
        let endpoints = rows.into_iter().map(|row| row.open(&self.vault));
        Ok(paging.page(endpoints.collect::<Result<_>>()?, |endpoint| endpoint.seq))
    }

    pub async fn count_endpoints(&self) -> Result<i64> {
        let count = sql!(
            "SELECT (SELECT count(*) FROM endpoints)
                 - (SELECT count(*) FROM endpoints WHERE deleted_at IS NOT NULL)"
        );
        Ok(self.read().await?.number(count).await?.unwrap_or(0))
    }

    pub async fn count_endpoints_of(&self, tenant: &str) -> Result<i64> {
        count_of(&mut self.read().await?, tenant).await
    }

    /// Finishes the dead letters of disables and deletes, a step per commit.
    pub async fn finish_cutoffs(&self) -> Result<()> {
        let unfinished = self
            .read()
            .await?
            .numbers(sql!("SELECT endpoint_seq FROM cutoffs"))
            .await?;
        for seq in unfinished {
            self.finish_cutoff(seq).await?;
        }
        Ok(())
    }

    pub(super) async fn finish_cutoff(&self, endpoint_seq: i64) -> Result<()> {
        while !self
            .maintain(async move |tx| tx.sweep_cutoff(endpoint_seq).await)
            .await?
        {}
        Ok(())
    }
}

impl Tx {
    /// A live endpoint as this transaction sees it.
    pub fn endpoint(&self, seq: i64) -> Option<Arc<Endpoint>> {
        self.memory.index.get(seq).cloned()
    }

    pub async fn count_endpoints_of(&mut self, tenant: &str) -> Result<i64> {
        count_of(&mut self.conn, tenant).await
    }

    /// Stores a new or changed endpoint under the next version.
    /// Disabling or deleting it ends the deliveries that are queued.
    pub async fn save_endpoint(&mut self, mut endpoint: Endpoint) -> Result<Arc<Endpoint>> {
        let earlier = self.endpoint(endpoint.seq);
        endpoint.version = self.next_version();
        if earlier.is_none() {
            endpoint.seq = endpoint.version;
        }
        let was_enabled = earlier
            .as_ref()
            .is_some_and(|earlier| earlier.routing.disabled.is_none());
        let ending = match endpoint.routing.disabled {
            _ if endpoint.deleted => Some("endpoint_deleted: the endpoint was deleted".to_owned()),
            Some(reason) if was_enabled => Some(format!(
                "endpoint_disabled: the endpoint was disabled ({})",
                reason.name()
            )),
            _ => None,
        };
        if endpoint.deleted {
            endpoint.private = Private::default();
        }
        if let Some(error) = ending {
            endpoint.cutoff = self.memory.counters.last_delivery;
            self.cut_off(&endpoint, error).await?;
        }
        if (earlier.as_ref()).is_some_and(|earlier| earlier.url_version != endpoint.url_version) {
            let lift = sql!(
                "UPDATE endpoint_health SET hold_until = NULL WHERE endpoint_seq = $1",
                endpoint.seq
            );
            self.conn.run(lift).await?;
        }
        self.write_endpoint(&endpoint).await?;
        if earlier.is_none_or(|earlier| earlier.routing != endpoint.routing) {
            let routing = serde_json::to_string(&endpoint.routing).expect("settings serialize");
            let (seq, version) = (endpoint.seq, endpoint.version);
            let insert = sql!(
                "INSERT INTO past_routing VALUES ($1, $2, $3)",
                seq,
                version,
                routing
            );
            self.conn.defer(insert);
        }
        let endpoint = Arc::new(endpoint);
        let replaced = self.memory.index.set(endpoint.seq, Some(endpoint.clone()));
        self.replaced.push((endpoint.seq, replaced));
        self.notices.push(Notice::Changed(endpoint.clone()));
        Ok(endpoint)
    }

    /// Has these endpoints' actors, on whichever node, drop the deliveries that they have cached.
    pub(super) async fn announce_purge(&mut self, endpoints: BTreeSet<i64>) -> Result<()> {
        for seq in endpoints {
            if let Some(endpoint) = self.endpoint(seq) {
                let mut endpoint = Endpoint::clone(&endpoint);
                endpoint.purges += 1;
                self.save_endpoint(endpoint).await?;
            }
        }
        Ok(())
    }

    async fn write_endpoint(&mut self, endpoint: &Endpoint) -> Result<()> {
        let private = serde_json::to_vec(&endpoint.private).expect("settings serialize");
        let upsert = sql!(
            "INSERT INTO endpoints VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
             ON CONFLICT (seq) DO UPDATE SET version = $4, silent_until = $6, retires_at = $7,
                 deleted_at = $8, settings = $9, sealed = $10",
            endpoint.seq,
            &endpoint.id,
            endpoint.tenant.as_deref(),
            endpoint.version,
            partition_of(endpoint.seq) as i64,
            endpoint.silent_until(),
            endpoint.private.secrets.first_retirement(),
            endpoint.deleted.then(|| self.now()),
            serde_json::to_string(endpoint).expect("settings serialize"),
            self.store.vault.seal(&endpoint.id, &private),
        );
        self.conn.run(upsert).await.map(drop)
    }

    /// Stores the cut-off first, so that the rest of a long queue is marked even after a crash.
    async fn cut_off(&mut self, endpoint: &Endpoint, error: String) -> Result<()> {
        self.flush();
        let upsert = sql!(
            "INSERT INTO cutoffs VALUES ($1, $2, $3)
             ON CONFLICT (endpoint_seq) DO UPDATE SET up_to = $2, error = $3",
            endpoint.seq,
            endpoint.cutoff,
            error,
        );
        self.conn.run(upsert).await?;
        self.sweep_cutoff(endpoint.seq).await.map(drop)
    }

    /// Marks one step's worth of dead letters, and says whether that was the last.
    async fn sweep_cutoff(&mut self, endpoint_seq: i64) -> Result<bool> {
        let cutoff = sql!(
            "SELECT up_to, error FROM cutoffs WHERE endpoint_seq = $1",
            endpoint_seq
        );
        let Some((up_to, error)) = self.conn.first::<(i64, String)>(cutoff).await? else {
            return Ok(true);
        };
        let queued = self.conn.using("deliveries_queued");
        let mark = sql!(
            "UPDATE deliveries
             SET status = {DEAD}, error = $3, updated_at = $4, next_attempt_at = NULL, binding = NULL
             WHERE seq IN (SELECT seq FROM deliveries d {queued}
                 WHERE {UNFINISHED} AND endpoint_seq = $1 AND seq <= $2 LIMIT {STEP})",
            endpoint_seq,
            up_to,
            error,
            self.now(),
        );
        let marked = self.conn.run(mark).await?;
        self.aftermath.dead_letters += marked as u64;
        if marked < STEP {
            self.conn
                .run(sql!(
                    "DELETE FROM cutoffs WHERE endpoint_seq = $1",
                    endpoint_seq
                ))
                .await?;
        }
        Ok(marked < STEP)
    }
}
