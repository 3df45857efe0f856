//! The audit log, and the bridge that turns its rows into events.

use bytes::Bytes;
use serde::Deserialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::Service;
use crate::domain::access::{Allowed, Publish, Read};
use crate::domain::audit::AuditRow;
use crate::domain::catalog::check_publishable;
use crate::domain::error::{Code, Result, invalid};
use crate::domain::event::NewEvent;
use crate::domain::json::{Fields, compact, raw};
use crate::domain::paging::{Page, Paging};
use crate::domain::text::{check_description, check_label};
use crate::domain::time::{Iso, Period};
use crate::store::{AuditQuery, Publication};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AuditInput {
    /// A catalog name, or one that `audit_actions` maps to one, raises an event.
    pub action: String,
    /// Who acted: `admin`, `hmac`, `reseller`, `client`…
    pub actor: String,
    pub username: Option<String>,
    pub description: Option<String>,
    pub ip_address: Option<String>,
    #[schema(value_type = Option<Object>)]
    pub extra: Option<Box<RawValue>>,
    pub tenant: Option<String>,
}

impl Fields for AuditInput {
    const READ_ONLY: &[&str] = &["id", "timestamp", "event_id"];
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AuditFilter {
    pub action: Option<String>,
    pub username: Option<String>,
    pub tenant: Option<String>,
    pub since: Option<String>,
    pub until: Option<String>,
}

impl AuditInput {
    fn into_row(self) -> Result<AuditRow> {
        check_label("action", &self.action)?;
        check_label("actor", &self.actor)?;
        for (field, text) in [
            ("username", &self.username),
            ("ip_address", &self.ip_address),
        ] {
            text.iter()
                .filter(|text| !text.is_empty())
                .try_for_each(|text| check_label(field, text))?;
        }
        self.description
            .as_deref()
            .map(check_description)
            .transpose()?;
        let mut row = AuditRow::new(self.action, self.actor);
        row.username = self.username;
        row.details.description = self.description;
        row.details.ip_address = self.ip_address;
        // PHP writes an empty associative array as `[]`.
        let extra = self
            .extra
            .map(|extra| compact("extra", &extra))
            .transpose()?;
        if let Some(extra) = extra.filter(|extra| extra != b"[]") {
            let object = raw(extra).filter(|extra| extra.get().starts_with('{'));
            row.details.extra = object.ok_or_else(|| invalid("extra", "must be a JSON object"))?;
        }
        Ok(row)
    }
}

impl Service {
    pub async fn record(&self, caller: &Allowed<Publish>, input: AuditInput) -> Result<AuditRow> {
        let tenant = caller.one_tenant_for(input.tenant.as_deref())?;
        let mut row = AuditRow {
            tenant,
            ..input.into_row()?
        };
        let name = self
            .config
            .audit_actions
            .get(&row.action)
            .unwrap_or(&row.action);
        let mut events = Vec::new();
        if check_publishable(name, row.tenant.as_deref()).is_ok()
            && self.store().knows_event_type(name).await?
        {
            let most = self.config.max_event_bytes;
            if row.details.extra.get().len() > most {
                let cause = format!("extra: is larger than max_event_bytes, {most}; send less");
                return Err(Code::TOO_LARGE.because(cause));
            }
            // The store fills in the data, which holds the row's time.
            let event = NewEvent::new(name, row.tenant.clone(), Bytes::new());
            row.event_id = Some(event.id.clone());
            events.push(event);
        }
        let publication = Publication {
            events,
            audit: Some(row.clone()),
        };
        let render = |now| AuditRow {
            timestamp: Iso(now),
            ..row
        };
        self.store()
            .publish(&caller.receipt, publication, render)
            .await
    }

    pub async fn audit_log(
        &self,
        caller: &Allowed<Read>,
        filter: AuditFilter,
        paging: Paging,
    ) -> Result<Page<AuditRow>> {
        let query = AuditQuery {
            action: filter.action,
            username: filter.username,
            tenant: caller.tenant_for(filter.tenant.as_deref())?,
            period: Period::parse(filter.since.as_deref(), filter.until.as_deref())?,
        };
        self.store().audit_rows(query, paging).await
    }
}
