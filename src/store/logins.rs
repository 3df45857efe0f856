//! The panel's logins, and portal links that have not been opened. Only hashes are stored.

use super::{Store, Tx};
use crate::domain::error::Result;
use crate::domain::time::Micros;

#[derive(Clone, Copy)]
pub enum TokenKind {
    Login,
    PortalLink,
}

impl TokenKind {
    fn name(self) -> &'static str {
        match self {
            TokenKind::Login => "login",
            TokenKind::PortalLink => "link",
        }
    }
}

#[derive(sqlx::FromRow)]
pub struct PanelToken {
    pub hash: String,
    pub key_id: String,
    pub key_hash: String,
    /// Set for a portal link and for the login that it opens.
    pub tenant: Option<String>,
    pub expires_at: Micros,
}

impl Store {
    pub async fn panel_token(
        &self,
        kind: TokenKind,
        hash: &str,
        now: Micros,
    ) -> Result<Option<PanelToken>> {
        let query = sql!(
            "SELECT hash, key_id, key_hash, tenant, expires_at FROM panel_tokens
             WHERE hash = $1 AND kind = $2 AND expires_at > $3",
            hash,
            kind.name(),
            now,
        );
        self.read().await?.first(query).await
    }
}

impl Tx {
    pub async fn add_panel_token(&mut self, kind: TokenKind, token: PanelToken) -> Result<()> {
        let insert = sql!(
            "INSERT INTO panel_tokens VALUES ($1, $2, $3, $4, $5, $6)",
            token.hash,
            kind.name(),
            token.key_id,
            token.key_hash,
            token.tenant.as_deref(),
            token.expires_at,
        );
        self.conn.run(insert).await.map(drop)
    }

    /// Says whether it was there, which is true for only one of several callers.
    pub async fn remove_panel_token(&mut self, hash: &str) -> Result<bool> {
        let delete = sql!("DELETE FROM panel_tokens WHERE hash = $1", hash);
        Ok(self.conn.run(delete).await? > 0)
    }
}
