//! Queueing work for one endpoint on request: a test event, or a replay.

use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use super::Service;
use super::endpoints::latest;
use crate::domain::access::{Allowed, Manage};
use crate::domain::catalog;
use crate::domain::error::{Result, invalid};
use crate::domain::event::NewEvent;
use crate::domain::ids::DeliveryId;
use crate::domain::json::Fields;
use crate::domain::profile::Profile;
use crate::domain::text::choose;
use crate::domain::time::Period;
use crate::store::{ReplayCount, ReplayPlan, Tx};

#[derive(Serialize, ToSchema)]
pub struct Queued {
    pub event_id: String,
    pub delivery_id: DeliveryId,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ReplayInput {
    pub since: String,
    pub until: Option<String>,
    /// `dead_letter`, `missed` or, by default, both.
    pub include: Option<Vec<String>>,
    /// Counts without queueing.
    pub dry_run: Option<bool>,
}

impl Fields for ReplayInput {}

impl ReplayInput {
    fn plan(&self) -> Result<ReplayPlan> {
        let all = ["dead_letter", "missed"];
        let kinds: Vec<&str> = match &self.include {
            None => all.into(),
            Some(kinds) => kinds
                .iter()
                .map(|kind| choose("include", kind, &all, |it| it))
                .collect::<Result<_>>()?,
        };
        if kinds.is_empty() {
            return Err(invalid(
                "include",
                "is empty; list dead_letter, missed or both",
            ));
        }
        let until = self.until.as_deref().filter(|text| !text.is_empty());
        Ok(ReplayPlan {
            period: Period::parse(Some(&self.since), until)?,
            dead_letters: kinds.contains(&"dead_letter"),
            missed: kinds.contains(&"missed"),
            dry_run: self.dry_run.unwrap_or(false),
        })
    }
}

impl Service {
    /// The name of an endpoint's test events.
    pub(super) async fn test_name(
        &self,
        endpoint: &crate::domain::endpoint::Endpoint,
    ) -> Result<String> {
        let name = match endpoint.routing.events.first() {
            Some(pattern) if endpoint.profile == Profile::Whost => {
                self.first_match(pattern).await?
            }
            _ => None,
        };
        Ok(name.unwrap_or(catalog::TEST.into()))
    }

    pub async fn fire_test(&self, caller: &Allowed<Manage>, id: &str) -> Result<Queued> {
        let read = self.visible_endpoint(caller, id).await?;
        let tenant = read.customer().map(str::to_owned);
        let event = NewEvent::test(self.test_name(&read).await?, tenant, &read.id);
        let audit = caller.did_to("webhook.test_fired", &read, json!({ "event_id": event.id }));
        let fire = async move |tx: &mut Tx| {
            let endpoint = latest(tx, &read)?;
            endpoint.check_open(tx.now())?;
            tx.audit(&audit);
            Ok(Queued {
                event_id: event.id.clone(),
                delivery_id: tx.accept_test(event, &endpoint),
            })
        };
        self.store().write(&caller.receipt, fire).await
    }

    pub async fn replay(
        &self,
        caller: &Allowed<Manage>,
        id: &str,
        input: ReplayInput,
    ) -> Result<ReplayCount> {
        let endpoint = self.visible_endpoint(caller, id).await?;
        let (plan, read) = (input.plan()?, endpoint.clone());
        let begin = async move |tx: &mut Tx| latest(tx, &read)?.check_open(tx.now());
        self.store()
            .write(&caller.receipt.without_key(), begin)
            .await?;

        let count = self.store().replay(&endpoint, plan).await?;
        let extra = json!({ "since": input.since, "until": input.until, "queued": count.queued });
        let audit = (!plan.dry_run).then(|| caller.did_to("webhook.replayed", &endpoint, extra));
        let finish = async move |tx: &mut Tx| {
            if let Some(audit) = &audit {
                tx.audit(audit);
            }
            Ok(count)
        };
        self.store()
            .write(&caller.receipt.without_quota(), finish)
            .await
    }
}
