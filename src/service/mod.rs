//! The operations, once for the API and the panel.
//!
//! Each takes proof of the permission that it needs, and checks tenants through the caller.

mod audit;
mod deliveries;
mod doctor;
mod endpoint_view;
mod endpoints;
mod events;
mod keys;
mod logins;
mod overview;
mod recovery;
mod status;
mod upkeep;

use std::sync::Arc;

pub use audit::AuditFilter;
pub use deliveries::DeliveryFilter;
pub use doctor::Diagnosis;
pub use endpoint_view::EndpointView;
pub use endpoints::{RotateInput, TenantFilter};
pub use events::{EventFilter, EventInput, EventTypeInput, ExplainFilter};
pub use keys::{KeyInput, KeyView};
pub use logins::{Login, PortalLinkInput};
pub use overview::{EndpointSummary, Overview};
pub use recovery::ReplayInput;

use crate::config::{AdminKey, Config};
use crate::dispatch::Dispatcher;
use crate::domain::access::{Caller, Scope};
use crate::domain::receipt::Quota;
use crate::domain::time::{self, Micros};
use crate::store::{ApiKey, Store, secret_hash};

pub struct Service {
    pub config: Config,
    pub dispatcher: Dispatcher,
    /// The key from the settings, which is not in the database.
    admin_key: Arc<ApiKey>,
    admin_key_hash: String,
    /// Where this process listens.
    url: String,
    started_at: Micros,
}

impl Service {
    pub fn new(config: Config, admin: &AdminKey, url: String, dispatcher: Dispatcher) -> Service {
        let started_at = time::now();
        let admin_key = Arc::new(ApiKey {
            id: admin.id.clone(),
            name: "admin".into(),
            scope: Scope::Admin,
            tenant: None,
            secret: admin.secret.clone(),
            created_at: started_at,
        });
        let admin_key_hash = secret_hash(secrecy::ExposeSecret::expose_secret(&admin.secret));
        Service {
            config,
            dispatcher,
            admin_key,
            admin_key_hash,
            url,
            started_at,
        }
    }

    pub fn store(&self) -> &Store {
        &self.dispatcher.shared.store
    }

    /// What a write by this caller counts against, unless it publishes.
    pub fn quota_for(&self, caller: &Caller) -> Option<Quota> {
        Some(Quota {
            per_hour: self.config.tenant_hourly_write_limit?,
            tenant: caller.tenant.clone()?,
        })
    }

    /// Waits until a committed change binds the endpoint's actor or, without one, all actors.
    async fn take_effect(&self, endpoint_seq: Option<i64>) {
        self.dispatcher.synchronize().await;
        // The change is stored, and its answer may hold a secret that is shown only once.
        if let Err(error) = self.store().wait_for_nodes(endpoint_seq).await {
            tracing::warn!(%error, "could not confirm that the other nodes have a change");
        }
    }
}
