//! Nonces, idempotency records and tenants' hourly allowances.

use std::collections::{HashMap, HashSet};

use super::db::{Conn, damaged};
use super::row_set::RowSet;
use super::{Store, Tx};
use crate::domain::error::{Code, Error, Result};
use crate::domain::receipt::{
    Answer, IdempotencyKey, NONCE_LIFE, Quota, Receipt, in_progress, nonce_reused,
};
use crate::domain::time::{self, DAY, HOUR, Micros, SECOND};
use crate::signing::Vault;

/// Answers to keep. Some hold a secret or erasable details, so all are sealed.
#[derive(Default)]
pub struct Remembered {
    rows: RowSet,
    sealed: Vec<u8>,
}

impl Remembered {
    pub fn add(&mut self, vault: &Vault, key: &IdempotencyKey, answer: &Answer) {
        let sealed = vault.seal(&key.hash, &answer.body);
        let start = self.sealed.len() + 1;
        self.rows.push((
            &key.hash,
            &key.fingerprint,
            answer.status,
            start,
            sealed.len(),
        ));
        self.sealed.extend(sealed);
    }
}

#[derive(sqlx::FromRow)]
struct Earlier {
    hash: String,
    fingerprint: String,
    status: i64,
    sealed: Vec<u8>,
}

impl Earlier {
    /// What a second request under the same key gets.
    fn verdict(&self, key: &IdempotencyKey, vault: &Vault) -> Error {
        if self.fingerprint != key.fingerprint {
            return Code::IDEMPOTENCY_KEY_REUSED.because(
                "Idempotency-Key: it was used for a different request in the last 24 hours; \
                 send a new key",
            );
        }
        match vault.open(&self.hash, &self.sealed) {
            Ok(body) => Error::Answered(Answer {
                status: self.status as u16,
                body,
            }),
            Err(cause) => damaged("answer", cause),
        }
    }
}

async fn earlier_records(conn: &mut Conn, hashes: RowSet, now: Micros) -> Result<Vec<Earlier>> {
    if hashes.is_empty() {
        return Ok(Vec::new());
    }
    let rows = conn.rows("hash text");
    conn.all(sql!(
        "SELECT i.hash, i.fingerprint, i.status, i.sealed
         FROM {rows} CROSS JOIN idempotency_records i
         WHERE i.hash = r.hash AND i.expires_at + 0 > $2",
        hashes,
        now,
    ))
    .await
}

async fn check_quota(conn: &mut Conn, quota: &Quota, now: Micros) -> Result<()> {
    let blocking = sql!(
        "SELECT expires_at FROM tenant_writes WHERE tenant = $1 AND expires_at > $2
         ORDER BY expires_at DESC LIMIT 1 OFFSET $3",
        &quota.tenant,
        now,
        quota.per_hour - 1,
    );
    match conn.number(blocking).await? {
        Some(expires_at) => Err(Error::RateLimited {
            retry_after: (expires_at - now + SECOND - 1) / SECOND,
        }),
        None => Ok(()),
    }
}

impl Store {
    /// Looks ahead of the writer, like `check_unanswered`.
    pub async fn check_quota(&self, quota: &Quota) -> Result<()> {
        check_quota(&mut self.read().await?, quota, time::now()).await
    }

    /// Looks ahead of the writer, for operations that act outside the database first.
    pub async fn check_unanswered(&self, key: &IdempotencyKey) -> Result<()> {
        let hashes = RowSet::from_iter([[&key.hash]]);
        let earlier = earlier_records(&mut self.read().await?, hashes, time::now()).await?;
        earlier
            .first()
            .map_or(Ok(()), |earlier| Err(earlier.verdict(key, &self.vault)))
    }

    pub async fn nonce_is_spent(&self, nonce: i64) -> Result<bool> {
        let found = sql!("SELECT hash FROM nonces WHERE hash = $1", nonce);
        Ok(self.read().await?.number(found).await?.is_some())
    }
}

impl Tx {
    /// Spends the nonces, even of writes that are then refused, and says which writes may go on.
    pub(super) async fn check_receipts(&mut self, receipts: &[Receipt]) -> Result<Vec<Result<()>>> {
        let mut spent = self.spend_nonces(receipts).await?;
        let hashes = receipts
            .iter()
            .flat_map(|receipt| &receipt.key)
            .map(|key| [&key.hash]);
        let now = self.now();
        let earlier = earlier_records(&mut self.conn, hashes.collect(), now).await?;
        let earlier: HashMap<_, _> = earlier
            .iter()
            .map(|record| (&record.hash, record))
            .collect();
        let mut running = HashSet::new();
        let verdicts = receipts.iter().map(|receipt| {
            if receipt.nonce.is_some_and(|nonce| !spent.insert(nonce)) {
                return Err(nonce_reused());
            }
            let Some(key) = &receipt.key else {
                return Ok(());
            };
            match earlier.get(&key.hash) {
                Some(record) => Err(record.verdict(key, &self.store.vault)),
                None if running.insert(&key.hash) => Ok(()),
                None => Err(in_progress()),
            }
        });
        Ok(verdicts.collect())
    }

    /// Gives those that were spent before.
    async fn spend_nonces(&mut self, receipts: &[Receipt]) -> Result<HashSet<i64>> {
        let nonces: Vec<_> = receipts
            .iter()
            .filter_map(|receipt| Some([receipt.nonce?]))
            .collect();
        if nonces.is_empty() {
            return Ok(HashSet::new());
        }
        let rows = self.conn.rows("hash bigint");
        let spent = sql!(
            "SELECT n.hash FROM {rows} CROSS JOIN nonces n WHERE n.hash = r.hash",
            RowSet::from_iter(&nonces),
        );
        let spent = self.conn.numbers(spent).await?;
        let insert = sql!(
            "INSERT INTO nonces SELECT r.hash, $2 FROM {rows} WHERE true ON CONFLICT DO NOTHING",
            RowSet::from_iter(&nonces),
            self.now() + NONCE_LIFE,
        );
        self.conn.defer(insert).await?;
        Ok(spent.into_iter().collect())
    }

    pub(super) async fn remember(&mut self, answers: Remembered) -> Result<()> {
        if answers.rows.is_empty() {
            return Ok(());
        }
        let rows = self
            .conn
            .rows("hash text, fingerprint text, status bigint, start integer, size integer");
        // A conflict is with an expired record that retention has not reached yet.
        let insert = sql!(
            "INSERT INTO idempotency_records
             SELECT r.hash, r.fingerprint, r.status, substr($2, r.start, r.size), $3
             FROM {rows} WHERE true
             ON CONFLICT (hash) DO UPDATE SET fingerprint = excluded.fingerprint,
                 status = excluded.status, sealed = excluded.sealed,
                 expires_at = excluded.expires_at",
            answers.rows,
            answers.sealed,
            self.now() + DAY,
        );
        self.conn.defer(insert).await
    }

    pub(super) async fn spend_quota(&mut self, receipt: &Receipt) -> Result<()> {
        let Some(quota) = &receipt.quota else {
            return Ok(());
        };
        let now = self.now();
        check_quota(&mut self.conn, quota, now).await?;
        let insert = sql!(
            "INSERT INTO tenant_writes VALUES ($1, $2)",
            &quota.tenant,
            now + HOUR
        );
        self.conn.defer(insert).await
    }
}
