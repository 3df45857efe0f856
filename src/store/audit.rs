//! Reading the audit log.

use super::Store;
use super::db::damaged;
use crate::domain::audit::AuditRow;
use crate::domain::error::Result;
use crate::domain::paging::{Page, Paging};
use crate::domain::time::{Iso, Micros, Period};

pub struct AuditQuery {
    pub action: Option<String>,
    pub username: Option<String>,
    pub tenant: Option<String>,
    pub period: Period,
}

#[derive(sqlx::FromRow)]
struct Row {
    seq: i64,
    id: String,
    action: String,
    actor: String,
    username: Option<String>,
    tenant: Option<String>,
    event_id: Option<String>,
    details: Option<String>,
    created_at: Micros,
}

impl Store {
    pub async fn audit_rows(&self, wanted: AuditQuery, paging: Paging) -> Result<Page<AuditRow>> {
        let mut conn = self.read().await?;
        let index = match &wanted {
            AuditQuery {
                username: Some(_), ..
            } => conn.using("audit_by_username"),
            AuditQuery {
                tenant: Some(_), ..
            } => conn.using("audit_by_tenant"),
            _ => String::new(),
        };
        let mut query = sql!("SELECT * FROM audit_rows {index} WHERE true");
        query.and_equals("action", wanted.action);
        query.and_equals("username", wanted.username);
        query.and_equals("tenant", wanted.tenant);
        conn.span("audit_rows", wanted.period)
            .await?
            .page(&mut query, "seq", paging);
        paging
            .page(conn.all(query).await?, |row: &Row| row.seq)
            .try_map(|row| {
                let Row {
                    id,
                    action,
                    actor,
                    username,
                    tenant,
                    event_id,
                    details,
                    created_at,
                    ..
                } = row;
                let details = details.as_deref().map(serde_json::from_str).transpose();
                let details = details
                    .map_err(|cause| damaged("audit row", cause))?
                    .unwrap_or_default();
                let timestamp = Iso(created_at);
                Ok(AuditRow {
                    id,
                    action,
                    actor,
                    username,
                    details,
                    tenant,
                    timestamp,
                    event_id,
                })
            })
    }
}
