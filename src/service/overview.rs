//! How all the endpoints that a caller can see are doing.

use std::collections::HashMap;

use super::Service;
use super::endpoint_view::EndpointView;
use crate::domain::access::{Allowed, Read};
use crate::domain::error::Result;
use crate::domain::time::{self, Iso};
use crate::store::{Health, Totals};

/// The most endpoints that are listed as needing attention.
const MOST_TROUBLED: usize = 12;

pub struct Overview {
    pub totals: Totals,
    /// Failing ones first, the longest first; then the disabled, paused and muted.
    pub troubled: Vec<EndpointSummary>,
    pub more_are_troubled: bool,
}

pub struct EndpointSummary {
    pub endpoint: EndpointView,
    pub last_success_at: Option<Iso>,
    pub failing_since: Option<Iso>,
}

impl From<Health> for EndpointSummary {
    fn from(health: Health) -> EndpointSummary {
        EndpointSummary {
            endpoint: EndpointView::of(&health.endpoint, None, time::now()),
            last_success_at: health.last_success_at.map(Iso),
            failing_since: health.failing_since.map(Iso),
        }
    }
}

impl Service {
    pub async fn overview(&self, caller: &Allowed<Read>) -> Result<Overview> {
        let (store, tenant, now) = (self.store(), caller.tenant.as_deref(), time::now());
        let limit = MOST_TROUBLED as i64 + 1;
        let mut troubled = store.troubled_endpoints(tenant, now, limit).await?;
        // Enabling an endpoint again forgives its earlier failures.
        troubled.retain(|it| it.failing_since.is_some() || it.endpoint.silent_until() > now);
        Ok(Overview {
            totals: store.totals(tenant, now).await?,
            more_are_troubled: troubled.len() > MOST_TROUBLED,
            troubled: troubled
                .into_iter()
                .take(MOST_TROUBLED)
                .map(Into::into)
                .collect(),
        })
    }

    /// By id, for the endpoints that a page of a list names. Deleted ones are absent.
    pub async fn endpoint_summaries(
        &self,
        caller: &Allowed<Read>,
        ids: impl Iterator<Item = &String>,
    ) -> Result<HashMap<String, EndpointSummary>> {
        let ids: Vec<&str> = ids.map(String::as_str).collect();
        let found = self.store().health_of(&ids).await?.into_iter();
        Ok(found
            .filter(|it| caller.sees(it.endpoint.tenant.as_deref()))
            .map(|it| (it.endpoint.id.clone(), it.into()))
            .collect())
    }
}
