//! API keys, and the server's signing keys.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::endpoints::Deleted;
use super::{Service, TenantFilter};
use crate::domain::access::{Allowed, Inspect, Operate, Scope};
use crate::domain::error::{Code, Result, invalid};
use crate::domain::ids::{new_id, random_token};
use crate::domain::json::Fields;
use crate::domain::paging::{Page, Paging};
use crate::domain::text::{check_label, choose, quoted};
use crate::domain::time::{self, DAY, Iso, Micros, SECOND};
use crate::signing::{Algorithm, PrivateKey, ServerKey};
use crate::store::{ApiKey, Tx, secret_hash};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct KeyInput {
    pub name: String,
    #[schema(value_type = Scope)]
    pub scope: String,
    /// Confines the key to this tenant.
    pub tenant: Option<String>,
}

impl Fields for KeyInput {
    const READ_ONLY: &[&str] = &["id", "created_at"];
}

#[derive(Serialize, ToSchema)]
#[schema(as = ApiKey)]
pub struct KeyView {
    pub id: String,
    pub name: String,
    pub scope: Scope,
    pub tenant: Option<String>,
    /// Only when it is created.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
    pub created_at: Iso,
}

impl From<ApiKey> for KeyView {
    fn from(
        ApiKey {
            id,
            name,
            scope,
            tenant,
            created_at,
            ..
        }: ApiKey,
    ) -> KeyView {
        KeyView {
            id,
            name,
            scope,
            tenant,
            secret: None,
            created_at: Iso(created_at),
        }
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SigningKeyInput {
    #[schema(value_type = Algorithm)]
    pub algorithm: String,
    /// How long the old key signs too; a day by default.
    pub overlap_seconds: Option<f64>,
    /// Takes up the HSM's ES256 key with this label instead of making one.
    pub pkcs11_label: Option<String>,
}

impl Fields for SigningKeyInput {}

#[derive(Serialize, ToSchema)]
#[schema(as = SigningKey)]
pub struct SigningKeyView {
    pub kid: String,
    pub algorithm: Algorithm,
    #[schema(value_type = Object)]
    pub jwk: Value,
    pub pkcs11_label: Option<String>,
    pub created_at: Iso,
    /// When a replaced key stops signing; null for the current one.
    pub expires_at: Option<Iso>,
}

impl From<&ServerKey> for SigningKeyView {
    fn from(key: &ServerKey) -> SigningKeyView {
        SigningKeyView {
            kid: key.kid.clone(),
            algorithm: key.algorithm,
            jwk: key.jwk(),
            pkcs11_label: match &key.private {
                PrivateKey::Hsm { label } => Some(label.clone()),
                PrivateKey::Pkcs8(_) => None,
            },
            created_at: Iso(key.created_at),
            expires_at: key.expires_at.map(Iso),
        }
    }
}

pub(super) fn overlap(seconds: Option<f64>) -> Result<Micros> {
    let most = 365 * DAY / SECOND;
    match seconds {
        None => Ok(DAY),
        Some(seconds) if (0.0..=most as f64).contains(&seconds) => {
            Ok((seconds * SECOND as f64) as Micros)
        }
        Some(_) => Err(invalid(
            "overlap_seconds",
            format!("must be a number from 0 to {most}"),
        )),
    }
}

impl Service {
    pub async fn key_with_id(&self, id: &str) -> Result<Option<Arc<ApiKey>>> {
        match id == self.admin_key.id {
            true => Ok(Some(self.admin_key.clone())),
            false => self.store().api_key(id).await,
        }
    }

    /// Hashes are compared, so the time that takes says nothing about the secret.
    pub async fn key_with_secret(&self, secret: &str) -> Result<Option<Arc<ApiKey>>> {
        match secret_hash(secret) {
            hash if hash == self.admin_key_hash => Ok(Some(self.admin_key.clone())),
            hash => self.store().api_key_by_hash(hash).await,
        }
    }

    pub async fn api_keys(
        &self,
        caller: &Allowed<Inspect>,
        filter: TenantFilter,
        paging: Paging,
    ) -> Result<Page<KeyView>> {
        let tenant = caller.tenant_for(filter.tenant.as_deref())?;
        Ok(self
            .store()
            .api_keys(tenant.as_deref(), paging)
            .await?
            .map(KeyView::from))
    }

    pub async fn create_api_key(
        &self,
        caller: &Allowed<Operate>,
        input: KeyInput,
    ) -> Result<KeyView> {
        check_label("name", &input.name)?;
        // An unset shell variable must not turn a customer's key into the operator's.
        if input.tenant.as_deref() == Some("") {
            return Err(invalid(
                "tenant",
                "is empty; name one, or leave the field out for a key that sees all tenants",
            ));
        }
        let secret = format!("ohk_{}", random_token());
        let key = ApiKey {
            id: new_id("key"),
            name: input.name,
            scope: choose("scope", &input.scope, &Scope::ALL, Scope::name)?,
            tenant: caller.one_tenant_for(input.tenant.as_deref())?,
            secret: secret.as_str().into(),
            created_at: time::now(),
        };
        let extra = json!({ "key_id": key.id, "scope": key.scope, "tenant": key.tenant });
        let audit = caller.did("api_key.created", None, extra);
        let create = async move |tx: &mut Tx| {
            tx.add_api_key(&key).await?;
            tx.audit(&audit);
            Ok(KeyView {
                secret: Some(secret),
                ..key.into()
            })
        };
        self.store().write(&caller.receipt, create).await
    }

    pub async fn revoke_api_key(&self, caller: &Allowed<Operate>, id: &str) -> Result<Deleted> {
        if id == self.admin_key.id {
            return Err(invalid(
                "id",
                "this key comes from the settings; change api_secret and restart",
            ));
        }
        let (id, audit) = (
            id.to_owned(),
            caller.did("api_key.revoked", None, json!({ "key_id": id })),
        );
        let revoke = async move |tx: &mut Tx| {
            if !tx.revoke_api_key(&id).await? {
                let hint = "GET /api/v1/system/api-keys lists them";
                return Err(Code::KEY_NOT_FOUND
                    .because(format!("no key has the id {}; {hint}", quoted(&id))));
            }
            tx.audit(&audit);
            Ok(Deleted { id, deleted: true })
        };
        self.store().write(&caller.receipt, revoke).await
    }

    /// The keys that sign now, oldest first.
    async fn valid_signing_keys(&self) -> Result<Vec<ServerKey>> {
        let (mut keys, now) = (self.store().signing_keys().await?, time::now());
        keys.retain(|key| key.expires_at.is_none_or(|end| end > now));
        Ok(keys)
    }

    pub(super) async fn current_public_key(&self) -> Result<Option<String>> {
        let keys = self.valid_signing_keys().await?;
        Ok(keys
            .iter()
            .rfind(|key| key.algorithm == Algorithm::Ed25519)
            .map(ServerKey::whpk))
    }

    /// Public: anyone may fetch it.
    pub async fn key_set(&self) -> Result<Value> {
        let keys: Vec<Value> = self
            .valid_signing_keys()
            .await?
            .iter()
            .map(ServerKey::jwk)
            .collect();
        Ok(json!({ "keys": keys }))
    }

    pub async fn signing_keys(
        &self,
        _: &Allowed<Inspect>,
        paging: Paging,
    ) -> Result<Page<SigningKeyView>> {
        let keys = self.valid_signing_keys().await?;
        let numbered = keys
            .iter()
            .enumerate()
            .rev()
            .map(|(number, key)| (number as i64, key));
        let rows = numbered
            .filter(|(number, _)| *number < paging.before)
            .skip(paging.offset as usize);
        Ok(paging
            .page(rows.collect(), |(number, _)| *number)
            .map(|(_, key)| key.into()))
    }

    pub async fn rotate_signing_key(
        &self,
        caller: &Allowed<Operate>,
        input: SigningKeyInput,
    ) -> Result<SigningKeyView> {
        let algorithms = [Algorithm::Es256, Algorithm::Ed25519];
        let algorithm = choose("algorithm", &input.algorithm, &algorithms, |it| it.as_str())?;
        let overlap = overlap(input.overlap_seconds)?;
        let key = match input
            .pkcs11_label
            .as_deref()
            .filter(|label| !label.is_empty())
        {
            None => ServerKey::generate(algorithm, time::now()),
            Some(label) if algorithm == Algorithm::Es256 => {
                let key = self
                    .dispatcher
                    .shared
                    .signer
                    .hsm_key(label, time::now())
                    .await;
                key.map_err(|cause| invalid("pkcs11_label", cause))?
            }
            Some(_) => {
                return Err(invalid(
                    "pkcs11_label",
                    "only an es256 key can live in an HSM",
                ));
            }
        };
        let audit = caller.did(
            "signing_key.rotated",
            None,
            json!({ "kid": key.kid, "algorithm": algorithm }),
        );
        let rotate = async move |tx: &mut Tx| {
            tx.rotate_signing_key(&key, overlap).await?;
            tx.audit(&audit);
            Ok(SigningKeyView::from(&key))
        };
        let view = self.store().write(&caller.receipt, rotate).await?;
        self.take_effect(None).await;
        tracing::info!(kid = view.kid, by = caller.key_id, "signing key rotated");
        Ok(view)
    }
}
