//! API keys and the server's signing keys.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::RwLock;
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};

use super::db::{Conn, damaged};
use super::{Notice, Store, Tx};
use crate::domain::access::Scope;
use crate::domain::error::{Error, Result};
use crate::domain::paging::{Page, Paging};
use crate::domain::text::choose;
use crate::domain::time::Micros;
use crate::signing::{Algorithm, ServerKey, Vault};

#[derive(Clone)]
pub struct ApiKey {
    pub id: String,
    pub name: String,
    pub scope: Scope,
    pub tenant: Option<String>,
    pub secret: SecretString,
    pub created_at: Micros,
}

pub fn secret_hash(secret: &str) -> String {
    hex::encode(Sha256::digest(secret))
}

const KEY_COLUMNS: &str = "seq, id, name, scope, tenant, sealed, created_at";

#[derive(sqlx::FromRow)]
struct KeyRow {
    seq: i64,
    id: String,
    name: String,
    scope: String,
    tenant: Option<String>,
    sealed: Vec<u8>,
    created_at: Micros,
}

impl KeyRow {
    fn open(self, vault: &Vault) -> Result<ApiKey> {
        let KeyRow {
            id,
            name,
            scope,
            tenant,
            sealed,
            created_at,
            ..
        } = self;
        let secret = vault
            .open(&id, &sealed)
            .map_err(|cause| damaged("API key", cause))?;
        let secret = String::from_utf8_lossy(&secret).as_ref().into();
        let scope = choose("scope", &scope, &Scope::ALL, Scope::name);
        let scope = scope.map_err(|cause| damaged("API key", cause))?;
        Ok(ApiKey {
            id,
            name,
            scope,
            tenant,
            secret,
            created_at,
        })
    }
}

/// Keys that were found, by column and value. Only a lone process has one:
/// a node would not learn in time that another node revoked a key.
#[derive(Default)]
pub struct KeyCache(RwLock<Cached>);

#[derive(Default)]
struct Cached {
    /// Keeps a read that began before a revocation from caching the key after it.
    generation: u64,
    keys: HashMap<(&'static str, String), Arc<ApiKey>>,
}

impl KeyCache {
    pub fn clear(&self) {
        let mut cached = self.0.write();
        cached.generation += 1;
        cached.keys.clear();
    }
}

impl Store {
    pub async fn api_key(&self, id: &str) -> Result<Option<Arc<ApiKey>>> {
        self.find_api_key(("id", id.to_owned())).await
    }

    pub async fn api_key_by_hash(&self, secret_hash: String) -> Result<Option<Arc<ApiKey>>> {
        self.find_api_key(("secret_hash", secret_hash)).await
    }

    async fn find_api_key(&self, lookup: (&'static str, String)) -> Result<Option<Arc<ApiKey>>> {
        let generation = {
            let cached = self.key_cache.0.read();
            if let Some(key) = cached.keys.get(&lookup) {
                return Ok(Some(key.clone()));
            }
            cached.generation
        };
        let (column, value) = &lookup;
        let query = sql!(
            "SELECT {KEY_COLUMNS} FROM api_keys WHERE {column} = $1",
            value
        );
        let Some(row) = self.read().await?.first::<KeyRow>(query).await? else {
            return Ok(None);
        };
        let key = Arc::new(row.open(&self.vault)?);
        let mut cached = self.key_cache.0.write();
        if cached.generation == generation && !self.is_clustered() {
            cached.keys.insert(lookup, key.clone());
        }
        Ok(Some(key))
    }

    pub async fn api_keys(&self, tenant: Option<&str>, paging: Paging) -> Result<Page<ApiKey>> {
        let mut query = sql!("SELECT {KEY_COLUMNS} FROM api_keys WHERE true");
        query.and_equals("tenant", tenant);
        query.page("seq", paging);
        let rows: Vec<KeyRow> = self.read().await?.all(query).await?;
        paging
            .page(rows, |row| row.seq)
            .try_map(|row| row.open(&self.vault))
    }

    /// Oldest first, with those whose overlap has ended until retention erases them.
    pub async fn signing_keys(&self) -> Result<Vec<ServerKey>> {
        read_signing_keys(&mut self.read().await?, &self.vault).await
    }
}

pub(super) async fn read_signing_keys(conn: &mut Conn, vault: &Vault) -> Result<Vec<ServerKey>> {
    type Row = (String, String, Vec<u8>, Vec<u8>, Micros, Option<Micros>);
    let query = sql!(
        "SELECT kid, algorithm, public_key, sealed, created_at, expires_at
         FROM signing_keys ORDER BY seq"
    );
    let open = |(kid, algorithm, public, sealed, created_at, expires_at): Row| {
        let private = vault.open(&kid, &sealed).map_err(|_| {
            Error::Unavailable(
                "the master key is not the one that this database was made with; \
                 set master_key, or put back master.key, from its first start"
                    .into(),
            )
        })?;
        let unreadable = |_| damaged("signing key", "it has an unknown form");
        let private = serde_json::from_slice(&private).map_err(unreadable)?;
        let algorithm = serde_json::from_value(algorithm.into()).map_err(unreadable)?;
        Ok(ServerKey {
            kid,
            algorithm,
            public,
            private,
            created_at,
            expires_at,
        })
    };
    conn.all(query).await?.into_iter().map(open).collect()
}

impl Tx {
    pub async fn add_api_key(&mut self, key: &ApiKey) -> Result<()> {
        let secret = key.secret.expose_secret();
        let insert = sql!(
            "INSERT INTO api_keys VALUES ($1, $2, $3, $4, $5, $6, $7, $8)",
            self.next_version(),
            &key.id,
            &key.name,
            key.scope.name(),
            key.tenant.as_deref(),
            secret_hash(secret),
            self.store.vault.seal(&key.id, secret.as_bytes()),
            key.created_at,
        );
        self.conn.run(insert).await.map(drop)
    }

    /// Says whether there was such a key.
    pub async fn revoke_api_key(&mut self, id: &str) -> Result<bool> {
        self.aftermath.revoked_key = true;
        Ok(self
            .conn
            .run(sql!("DELETE FROM api_keys WHERE id = $1", id))
            .await?
            > 0)
    }

    /// Makes the keys of a new database. On another, reading them tries the master key.
    pub async fn ensure_signing_keys(&mut self) -> Result<()> {
        if read_signing_keys(&mut self.conn, &self.store.vault)
            .await?
            .is_empty()
        {
            for algorithm in [Algorithm::Es256, Algorithm::Ed25519] {
                self.rotate_signing_key(&ServerKey::generate(algorithm, self.now()), 0)
                    .await?;
            }
        }
        Ok(())
    }

    /// Adds a key. The others of its algorithm sign for at most `overlap` longer.
    pub async fn rotate_signing_key(&mut self, key: &ServerKey, overlap: Micros) -> Result<()> {
        let retire = sql!(
            "UPDATE signing_keys SET expires_at = $2
             WHERE algorithm = $1 AND (expires_at IS NULL OR expires_at > $2)",
            key.algorithm.as_str(),
            self.now() + overlap,
        );
        self.conn.run(retire).await?;
        // An HSM's key can be taken up a second time.
        self.conn
            .run(sql!("DELETE FROM signing_keys WHERE kid = $1", &key.kid))
            .await?;
        self.memory.counters.keys_version = self.next_version();
        let private = serde_json::to_vec(&key.private).expect("a key serializes");
        let insert = sql!(
            "INSERT INTO signing_keys VALUES ($1, $2, $3, $4, $5, $6, NULL)",
            self.version(),
            &key.kid,
            key.algorithm.as_str(),
            key.public.clone(),
            self.store.vault.seal(&key.kid, &private),
            key.created_at,
        );
        self.conn.run(insert).await?;
        let keys = read_signing_keys(&mut self.conn, &self.store.vault).await?;
        self.notices.push(Notice::SigningKeys(keys));
        Ok(())
    }
}
