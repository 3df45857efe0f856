//! Registering, changing and deleting endpoints, and rotating their secrets.

use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use super::Service;
use super::endpoint_view::EndpointView;
use super::keys::overlap;
use crate::dispatch::Probe;
use crate::domain::access::{Allowed, Caller, Manage, Read};
use crate::domain::audit::AuditRow;
use crate::domain::catalog::{self, check_name, pattern_matches};
use crate::domain::endpoint::{Endpoint, not_found};
use crate::domain::endpoint_input::EndpointInput;
use crate::domain::error::{Code, Result, invalid};
use crate::domain::event::NewEvent;
use crate::domain::json::Fields;
use crate::domain::paging::{Page, Paging};
use crate::domain::profile::Profile;
use crate::domain::secrets::given_or_new;
use crate::domain::text::quoted;
use crate::domain::time;
use crate::store::Tx;

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TenantFilter {
    pub tenant: Option<String>,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RotateInput {
    /// Lets the receiver be given the secret first. Left out, one is made.
    pub secret: Option<String>,
    /// How long the old secret signs too; a day by default. Not for `whost`.
    pub overlap_seconds: Option<f64>,
}

impl Fields for RotateInput {}

#[derive(Serialize, ToSchema)]
pub struct Rotated {
    pub endpoint_id: String,
    pub secret: String,
}

#[derive(Serialize, ToSchema)]
pub struct Deleted {
    pub id: String,
    pub deleted: bool,
}

impl Caller {
    /// The audit row for something done to an endpoint.
    pub(super) fn did_to(
        &self,
        action: &str,
        endpoint: &Endpoint,
        mut extra: serde_json::Value,
    ) -> AuditRow {
        extra["endpoint_id"] = endpoint.id.as_str().into();
        self.did(action, endpoint.customer(), extra)
    }
}

/// The endpoint as the writer has it, which may be newer than the one that was read.
pub(super) fn latest(tx: &Tx, read: &Endpoint) -> Result<std::sync::Arc<Endpoint>> {
    tx.endpoint(read.seq).ok_or_else(|| not_found(&read.id))
}

fn check_room(tenant: &str, endpoints: i64, most: i64) -> Result<()> {
    if endpoints < most {
        return Ok(());
    }
    let cause = format!("has {most} endpoints, all that max_endpoints_per_tenant allows");
    Err(invalid(
        "tenant",
        format!("{} {cause}; delete one", quoted(tenant)),
    ))
}

impl Service {
    pub(super) async fn visible_endpoint(&self, caller: &Caller, id: &str) -> Result<Endpoint> {
        let endpoint = self.store().endpoint(id).await?;
        endpoint
            .filter(|it| caller.sees(it.tenant.as_deref()))
            .ok_or_else(|| not_found(id))
    }

    async fn public_key_for(&self, endpoints: &[Endpoint]) -> Result<Option<String>> {
        match endpoints
            .iter()
            .any(|endpoint| endpoint.profile == Profile::StandardEd25519)
        {
            true => self.current_public_key().await,
            false => Ok(None),
        }
    }

    pub async fn endpoint(&self, caller: &Allowed<Read>, id: &str) -> Result<EndpointView> {
        let endpoint = [self.visible_endpoint(caller, id).await?];
        let public_key = self.public_key_for(&endpoint).await?;
        Ok(EndpointView::of(
            &endpoint[0],
            public_key.as_deref(),
            time::now(),
        ))
    }

    pub async fn endpoints(
        &self,
        caller: &Allowed<Read>,
        filter: TenantFilter,
        paging: Paging,
    ) -> Result<Page<EndpointView>> {
        let tenant = caller.tenant_for(filter.tenant.as_deref())?;
        let page = self.store().endpoints(tenant.as_deref(), paging).await?;
        let (public_key, now) = (self.public_key_for(&page.items).await?, time::now());
        Ok(page.map(|endpoint| EndpointView::of(&endpoint, public_key.as_deref(), now)))
    }

    pub async fn register(
        &self,
        caller: &Allowed<Manage>,
        input: EndpointInput,
    ) -> Result<EndpointView> {
        let tenant = caller.tenant_for(input.tenant.as_deref())?;
        let profile = input.profile()?.unwrap_or(self.config.default_profile);
        if input.url.is_none() {
            return Err(invalid(
                "url",
                "is missing; give the receiver's http or https URL",
            ));
        }
        let mut endpoint = Endpoint::blank(profile, tenant, time::now());
        let created_at = endpoint.created_at;
        input.apply(&mut endpoint, created_at)?;
        let secret = given_or_new(profile, input.secret.as_deref())?;
        if let Some(secret) = &secret {
            endpoint.private.secrets.rotate(secret.clone(), 0);
        }
        self.check_patterns(&endpoint.routing.events).await?;
        let most = self.config.max_endpoints_per_tenant;
        // The writer decides. Looking ahead keeps a full tenant from having tests sent for free.
        if let Some(tenant) = endpoint.customer() {
            check_room(tenant, self.store().count_endpoints_of(tenant).await?, most)?;
        }
        self.vet_url(caller, &endpoint).await?;

        let public_key = self.public_key_for(std::slice::from_ref(&endpoint)).await?;
        let audit = caller.did_to("webhook.endpoint_created", &endpoint, json!({}));
        let register = async move |tx: &mut Tx| {
            if let Some(tenant) = endpoint.customer() {
                check_room(tenant, tx.count_endpoints_of(tenant).await?, most)?;
            }
            let endpoint = tx.save_endpoint(endpoint).await?;
            tx.audit(&audit);
            Ok(EndpointView {
                secret,
                ..EndpointView::of(&endpoint, public_key.as_deref(), tx.now())
            })
        };
        let view = self.store().write(&caller.receipt, register).await?;
        tracing::info!(
            endpoint_id = view.id,
            tenant = view.tenant,
            by = caller.key_id,
            "endpoint created"
        );
        Ok(view)
    }

    pub async fn update(
        &self,
        caller: &Allowed<Manage>,
        id: &str,
        input: EndpointInput,
    ) -> Result<EndpointView> {
        let read = self.visible_endpoint(caller, id).await?;
        caller.tenant_for(input.tenant.as_deref())?;
        input.check_fixed_fields(&read)?;
        let mut changed = read.clone();
        input.apply(&mut changed, time::now())?;
        if input.events.is_some() {
            self.check_patterns(&changed.routing.events).await?;
        }
        if changed.url_version != read.url_version {
            self.vet_url(caller, &changed).await?;
        }

        let public_key = self.public_key_for(std::slice::from_ref(&read)).await?;
        let (seq, fields) = (read.seq, input.given());
        let audit = caller.did_to(
            "webhook.endpoint_updated",
            &read,
            json!({ "fields": fields }),
        );
        let update = async move |tx: &mut Tx| {
            let mut endpoint = Endpoint::clone(&*latest(tx, &read)?);
            input.apply(&mut endpoint, tx.now())?;
            let endpoint = tx.save_endpoint(endpoint).await?;
            tx.audit(&audit);
            Ok(EndpointView::of(&endpoint, public_key.as_deref(), tx.now()))
        };
        let view = self.store().write(&caller.receipt, update).await?;
        self.take_effect(Some(seq)).await;
        tracing::info!(
            endpoint_id = view.id,
            by = caller.key_id,
            fields = fields.join(","),
            enabled = view.enabled,
            paused = view.paused,
            muted_until = view.muted_until.map(tracing::field::display),
            "endpoint updated"
        );
        Ok(view)
    }

    pub async fn delete(&self, caller: &Allowed<Manage>, id: &str) -> Result<Deleted> {
        let read = self.visible_endpoint(caller, id).await?;
        let (seq, audit) = (
            read.seq,
            caller.did_to("webhook.endpoint_deleted", &read, json!({})),
        );
        let delete = async move |tx: &mut Tx| {
            let endpoint = Endpoint {
                deleted: true,
                ..Endpoint::clone(&*latest(tx, &read)?)
            };
            tx.save_endpoint(endpoint).await?;
            tx.audit(&audit);
            Ok(Deleted {
                id: read.id,
                deleted: true,
            })
        };
        let deleted = self.store().write(&caller.receipt, delete).await?;
        self.take_effect(Some(seq)).await;
        tracing::info!(
            endpoint_id = deleted.id,
            by = caller.key_id,
            "endpoint deleted"
        );
        Ok(deleted)
    }

    pub async fn rotate(
        &self,
        caller: &Allowed<Manage>,
        id: &str,
        input: RotateInput,
    ) -> Result<Rotated> {
        let read = self.visible_endpoint(caller, id).await?;
        let Some(secret) = given_or_new(read.profile, input.secret.as_deref())? else {
            let cause = "signs with the server's keys; POST to /api/v1/system/signing-keys/rotate";
            return Err(invalid(
                "profile",
                format!("{} {cause}", read.profile.name()),
            ));
        };
        let overlap = match (read.profile, input.overlap_seconds) {
            (Profile::Whost, None) => 0,
            (Profile::Whost, Some(_)) => {
                return Err(invalid(
                    "overlap_seconds",
                    "whost sends one signature only; leave it out",
                ));
            }
            (_, seconds) => overlap(seconds)?,
        };
        let (seq, audit) = (
            read.seq,
            caller.did_to("webhook.secret_rotated", &read, json!({})),
        );
        let rotate = async move |tx: &mut Tx| {
            let mut endpoint = Endpoint::clone(&*latest(tx, &read)?);
            endpoint
                .private
                .secrets
                .rotate(secret.clone(), tx.now() + overlap);
            endpoint.updated_at = tx.now();
            tx.save_endpoint(endpoint).await?;
            tx.audit(&audit);
            Ok(Rotated {
                endpoint_id: read.id,
                secret,
            })
        };
        let rotated = self.store().write(&caller.receipt, rotate).await?;
        self.take_effect(Some(seq)).await;
        tracing::info!(
            endpoint_id = rotated.endpoint_id,
            by = caller.key_id,
            "endpoint secret rotated"
        );
        Ok(rotated)
    }

    async fn check_patterns(&self, patterns: &[String]) -> Result<()> {
        for pattern in patterns.iter().filter(|pattern| *pattern != "*") {
            let is_known = match pattern.strip_suffix(".*") {
                Some(group) => {
                    check_name("events", group)?;
                    self.first_match(pattern).await?.is_some()
                }
                None => {
                    check_name("events", pattern)?;
                    self.store().knows_event_type(pattern).await?
                }
            };
            if !is_known {
                return Err(super::events::not_in_catalog("events", pattern));
            }
        }
        Ok(())
    }

    /// The first name in the catalog that a pattern takes in.
    pub(super) async fn first_match(&self, pattern: &str) -> Result<Option<String>> {
        let names = self
            .store()
            .event_types()
            .await?
            .into_iter()
            .map(|it| it.name);
        Ok(names
            .into_iter()
            .find(|name| pattern_matches(pattern, name)))
    }

    /// Puts the URL through the guard and, where the profile asks for it, sends it a test.
    async fn vet_url(&self, caller: &Caller, endpoint: &Endpoint) -> Result<()> {
        let shared = &self.dispatcher.shared;
        if !endpoint.profile.rules().vets_url {
            return shared.check_url(endpoint).await.map(drop);
        }
        if let Some(quota) = &caller.receipt.quota {
            self.store().check_quota(quota).await?;
        }
        let (event, now) = (
            &NewEvent::test(catalog::TEST, None, &endpoint.id),
            time::now(),
        );
        let probe = Probe {
            event,
            created_at: now,
            signed_at: now,
            forged: false,
        };
        let cause = match shared.probe(endpoint, probe).await?.outcome {
            Ok(response) if (200..300).contains(&response.status) => return Ok(()),
            Ok(response) => format!("was answered with HTTP {}", response.status),
            Err(failure) => format!("failed ({})", failure.message),
        };
        Err(Code::VERIFICATION_FAILED.because(format!(
            "url: the signed webhook.test {cause}; have the receiver answer it with 2xx, then try again"
        )))
    }
}
