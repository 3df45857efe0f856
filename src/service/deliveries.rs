//! Delivery history, and manual retries.

use serde::Deserialize;
use serde_json::json;
use utoipa::ToSchema;

use super::Service;
use super::recovery::Queued;
use crate::domain::access::{Allowed, Caller, Manage, Read};
use crate::domain::delivery::Status;
use crate::domain::error::{Code, Result};
use crate::domain::ids::DeliveryId;
use crate::domain::paging::{Page, Paging};
use crate::domain::text::{choose, quoted};
use crate::domain::time::Period;
use crate::store::{DeliveryDetail, DeliveryQuery, DeliveryRecord, Tx};

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct DeliveryFilter {
    pub endpoint_id: Option<String>,
    #[schema(value_type = Option<Status>)]
    pub status: Option<String>,
    pub event_type: Option<String>,
    pub event_id: Option<String>,
    pub tenant: Option<String>,
    pub since: Option<String>,
    pub until: Option<String>,
}

impl Service {
    pub async fn deliveries(
        &self,
        caller: &Allowed<Read>,
        filter: DeliveryFilter,
        paging: Paging,
    ) -> Result<Page<DeliveryRecord>> {
        let status = filter
            .status
            .map(|name| choose("status", &name, &Status::ALL, Status::name));
        let query = DeliveryQuery {
            endpoint_id: filter.endpoint_id,
            status: status.transpose()?,
            event_type: filter.event_type,
            event_id: filter.event_id,
            tenant: caller.tenant_for(filter.tenant.as_deref())?,
            period: Period::parse(filter.since.as_deref(), filter.until.as_deref())?,
        };
        self.store().deliveries(query, paging).await
    }

    pub async fn delivery(&self, caller: &Allowed<Read>, id: &str) -> Result<DeliveryDetail> {
        self.visible_delivery(caller, id).await
    }

    async fn visible_delivery(&self, caller: &Caller, id: &str) -> Result<DeliveryDetail> {
        let delivery = match DeliveryId::parse(id) {
            Some(id) => self.store().delivery(id).await?,
            None => None,
        };
        delivery
            .filter(|it| caller.sees(it.record.tenant.as_deref()))
            .ok_or_else(|| {
                let hint = "it may be older than history_retention";
                Code::DELIVERY_NOT_FOUND
                    .because(format!("no delivery has the id {}; {hint}", quoted(id)))
            })
    }

    pub async fn retry(&self, caller: &Allowed<Manage>, id: &str) -> Result<Queued> {
        let earlier = self.visible_delivery(caller, id).await?.record;
        let by = Caller::clone(caller);
        let retry = async move |tx: &mut Tx| {
            let endpoint = tx.endpoint(earlier.endpoint_seq).ok_or_else(|| {
                let cause = "was deleted; register a new one and replay to it";
                Code::WEBHOOK_NOT_FOUND.because(format!("endpoint {} {cause}", earlier.endpoint_id))
            })?;
            endpoint.check_open(tx.now())?;
            let delivery_id = tx.retry(&earlier, &endpoint).await?.ok_or_else(|| {
                Code::PAYLOAD_MISSING.because(
                    "the event's payload was erased or has expired; publish the event again",
                )
            })?;
            let extra = json!({ "delivery_id": delivery_id, "retry_of": earlier.delivery_id });
            tx.audit(&by.did_to("webhook.delivery_retried", &endpoint, extra));
            Ok(Queued {
                event_id: earlier.event_id,
                delivery_id,
            })
        };
        self.store().write(&caller.receipt, retry).await
    }
}
