//! Signing in to the panel, with a key's secret or through a portal link.

use std::sync::Arc;

use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use super::Service;
use crate::domain::access::{Allowed, Manage, Permission, Read};
use crate::domain::error::{Code, Result, invalid};
use crate::domain::ids::random_token;
use crate::domain::json::Fields;
use crate::domain::receipt::Receipt;
use crate::domain::time::{self, HOUR, Iso, MINUTE, Micros};
use crate::store::{ApiKey, PanelToken, TokenKind, Tx, secret_hash};

const LOGIN_LIFE: Micros = 12 * HOUR;
const PORTAL_LOGIN_LIFE: Micros = 2 * HOUR;
const LINK_LIFE: Micros = 15 * MINUTE;

/// A link's token follows this.
const PORTAL_PATH: &str = "/admin/portal/";

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PortalLinkInput {
    /// Required, unless the key belongs to a tenant.
    pub tenant: Option<String>,
}

impl Fields for PortalLinkInput {}

#[derive(Serialize, ToSchema)]
pub struct PortalLink {
    /// Works once.
    pub url: String,
    pub tenant: String,
    pub expires_at: Iso,
}

/// Whom a token stands for.
pub struct Login {
    pub key: Arc<ApiKey>,
    /// Narrows the key to one tenant.
    pub portal_tenant: Option<String>,
}

/// Ties a token to its key's present secret. The token is not stored, so neither can be guessed
/// from the database.
fn key_hash(token: &str, key: &ApiKey) -> String {
    secret_hash(&format!("{token}.{}", key.secret.expose_secret()))
}

impl Login {
    /// A new token, and the row that recognises it.
    fn issue(self, life: Micros) -> (String, PanelToken) {
        let token = random_token();
        let row = PanelToken {
            hash: secret_hash(&token),
            key_id: self.key.id.clone(),
            key_hash: key_hash(&token, &self.key),
            tenant: self.portal_tenant,
            expires_at: time::now() + life,
        };
        (token, row)
    }
}

impl Service {
    /// Gives the new login's token.
    pub async fn sign_in(&self, secret: &str) -> Result<String> {
        let key = self.key_with_secret(secret).await?.ok_or_else(|| {
            Code::UNAUTHORIZED.because(
                "No API key has this secret. Use the secret, not the key's id, \
                 and check that the key has not been revoked.",
            )
        })?;
        if !Read::granted(key.scope, key.tenant.is_some()) {
            return Err(Code::FORBIDDEN.because(format!(
                "This key can only publish events. Sign in with {}.",
                Read::NEEDS
            )));
        }
        let portal_tenant = None;
        let (token, row) = Login { key, portal_tenant }.issue(LOGIN_LIFE);
        let add = async move |tx: &mut Tx| tx.add_panel_token(TokenKind::Login, row).await;
        self.store().write(&Receipt::default(), add).await?;
        Ok(token)
    }

    pub async fn sign_out(&self, token: &str) -> Result<()> {
        let hash = secret_hash(token);
        let remove = async move |tx: &mut Tx| tx.remove_panel_token(&hash).await.map(drop);
        self.store().write(&Receipt::default(), remove).await
    }

    /// None once it has expired, or its key is revoked or has another secret.
    pub async fn login(&self, token: &str) -> Result<Option<Login>> {
        self.holder(TokenKind::Login, token).await
    }

    async fn holder(&self, kind: TokenKind, token: &str) -> Result<Option<Login>> {
        let (store, hash) = (self.store(), secret_hash(token));
        let Some(row) = store.panel_token(kind, &hash, time::now()).await? else {
            return Ok(None);
        };
        let key = self.key_with_id(&row.key_id).await?;
        let key = key.filter(|key| key_hash(token, key) == row.key_hash);
        Ok(key.map(|key| Login {
            key,
            portal_tenant: row.tenant,
        }))
    }

    /// `origin` is the scheme and host under which the caller reached this server.
    pub async fn create_portal_link(
        &self,
        caller: &Allowed<Manage>,
        origin: &str,
        input: PortalLinkInput,
    ) -> Result<PortalLink> {
        let tenant = caller.one_tenant_for(input.tenant.as_deref())?;
        let tenant =
            tenant.ok_or_else(|| invalid("tenant", "is missing; name the link's customer"))?;
        let key = self.key_with_id(&caller.key_id).await?;
        let key = key.ok_or_else(|| Code::UNAUTHORIZED.because("this key has been revoked"))?;
        let portal_tenant = Some(tenant.clone());
        let (token, row) = Login { key, portal_tenant }.issue(LINK_LIFE);
        let link = PortalLink {
            url: format!("{origin}{PORTAL_PATH}{token}"),
            tenant,
            expires_at: Iso(row.expires_at),
        };
        let audit = caller.did("portal_link.created", Some(&link.tenant), json!({}));
        let create = async move |tx: &mut Tx| {
            tx.add_panel_token(TokenKind::PortalLink, row).await?;
            tx.audit(&audit);
            Ok(link)
        };
        self.store().write(&caller.receipt, create).await
    }

    /// Trades a link's token for a login's, once.
    pub async fn open_portal_link(&self, link: &str) -> Result<Option<String>> {
        let Some(login) = self.holder(TokenKind::PortalLink, link).await? else {
            return Ok(None);
        };
        let (hash, (token, row)) = (secret_hash(link), login.issue(PORTAL_LOGIN_LIFE));
        let trade = async move |tx: &mut Tx| {
            if !tx.remove_panel_token(&hash).await? {
                return Ok(None);
            }
            tx.add_panel_token(TokenKind::Login, row).await?;
            Ok(Some(token))
        };
        self.store().write(&Receipt::default(), trade).await
    }
}
