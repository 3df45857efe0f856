//! The catalog; publishing, reading, explaining and erasing events.

use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::Service;
use crate::domain::access::{Allowed, Caller, Operate, Publish, Read};
use crate::domain::catalog::{EventType, check_name, check_publishable};
use crate::domain::error::{Code, Error, Result, invalid};
use crate::domain::event::NewEvent;
use crate::domain::json::{Fields, Leading, compact, parse_fields};
use crate::domain::paging::{Page, Paging};
use crate::domain::text::{check_description, quoted};
use crate::domain::time::{Micros, Period, SECOND};
use crate::store::{EventDetail, EventQuery, EventRecord, Explanation, Publication, Tx};

const MAX_BATCH_EVENTS: usize = 1_000;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct EventInput {
    /// A name from the catalog.
    pub event: String,
    /// Any JSON value.
    #[schema(value_type = Value)]
    pub data: Box<RawValue>,
    pub tenant: Option<String>,
}

impl Fields for EventInput {
    const READ_ONLY: &[&str] = &["id", "created", "created_at", "test", "payload_available"];
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct BatchInput {
    #[schema(value_type = Vec<EventInput>, min_items = 1, max_items = 1000)]
    pub events: Leading<MAX_BATCH_EVENTS>,
}

impl Fields for BatchInput {}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct EventTypeInput {
    /// Dot-separated letters, digits and underscores.
    pub name: String,
    /// Left out, a type that exists keeps its own.
    pub description: Option<String>,
}

impl Fields for EventTypeInput {}

#[derive(Serialize, ToSchema)]
pub struct Accepted {
    pub id: String,
    pub event: String,
    /// Unix seconds at acceptance.
    pub created: i64,
}

#[derive(Serialize, ToSchema)]
pub struct AcceptedBatch {
    pub items: Vec<Accepted>,
}

#[derive(Serialize, ToSchema)]
pub struct Erased {
    pub event_id: String,
    /// Unfinished deliveries that this ended.
    pub dead_lettered: i64,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct EventFilter {
    pub event_type: Option<String>,
    pub tenant: Option<String>,
    pub since: Option<String>,
    pub until: Option<String>,
    /// From parameters like `data.extra.plan=pro`.
    #[serde(default, rename = "data.<path>")]
    #[schema(ignore)]
    pub data: Vec<(String, String)>,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ExplainFilter {
    pub endpoint_id: Option<String>,
}

pub(super) fn not_in_catalog(field: &str, name: &str) -> Error {
    let way_out = "GET /api/v1/system/webhooks/events lists the names, and POST there adds one";
    invalid(
        field,
        format!("{} is not in the catalog; {way_out}", quoted(name)),
    )
}

fn acceptance(event: &NewEvent) -> impl FnOnce(Micros) -> Accepted + use<> {
    let (id, event) = (event.id.clone(), event.name.clone());
    move |now| Accepted {
        id,
        event,
        created: now / SECOND,
    }
}

impl Service {
    pub async fn catalog(&self, _: &Allowed<Read>) -> Result<Vec<EventType>> {
        self.store().event_types().await
    }

    pub async fn save_event_type(
        &self,
        caller: &Allowed<Operate>,
        input: EventTypeInput,
    ) -> Result<EventType> {
        check_name("name", &input.name)?;
        check_description(input.description.as_deref().unwrap_or_default())?;
        let audit = caller.did(
            "webhook.event_type_saved",
            None,
            json!({ "name": input.name }),
        );
        let save = async move |tx: &mut Tx| {
            let EventTypeInput { name, description } = input;
            tx.add_event_type(&name, "").await?;
            let description = tx.reword_event_type(&name, description).await?;
            tx.audit(&audit);
            Ok(EventType { name, description })
        };
        self.store().write(&caller.receipt, save).await
    }

    async fn new_event(&self, caller: &Caller, input: EventInput) -> Result<NewEvent> {
        let tenant = caller.one_tenant_for(input.tenant.as_deref())?;
        check_name("event", &input.event)?;
        check_publishable(&input.event, tenant.as_deref())?;
        if !self.store().knows_event_type(&input.event).await? {
            return Err(not_in_catalog("event", &input.event));
        }
        Ok(NewEvent::new(
            input.event,
            tenant,
            compact("data", &input.data)?,
        ))
    }

    pub async fn publish(&self, caller: &Allowed<Publish>, input: EventInput) -> Result<Accepted> {
        let event = self.new_event(caller, input).await?;
        let accepted = acceptance(&event);
        let publication = Publication {
            events: vec![event],
            audit: None,
        };
        self.store()
            .publish(&caller.receipt, publication, accepted)
            .await
    }

    pub async fn publish_batch(
        &self,
        caller: &Allowed<Publish>,
        input: BatchInput,
    ) -> Result<AcceptedBatch> {
        match input.events.count {
            0 => return Err(invalid("events", "is empty; send at least one")),
            1..=MAX_BATCH_EVENTS => {}
            count => {
                let cause =
                    format!("events: a batch takes {MAX_BATCH_EVENTS}, not {count}; split it");
                return Err(Code::TOO_LARGE.because(cause));
            }
        }
        let mut events = Vec::with_capacity(input.events.count);
        for (position, json) in input.events.items.into_iter().enumerate() {
            let event = async {
                let most = self.config.max_event_bytes;
                if json.get().len() > most {
                    let cause = format!("is larger than max_event_bytes, {most}; send less data");
                    return Err(Code::TOO_LARGE.because(cause));
                }
                self.new_event(caller, parse_fields(json.get().as_bytes())?)
                    .await
            };
            events.push(
                event
                    .await
                    .map_err(|error| error.within(&format!("events[{position}]")))?,
            );
        }
        let accepted: Vec<_> = events.iter().map(acceptance).collect();
        let render = |now| AcceptedBatch {
            items: accepted.into_iter().map(|it| it(now)).collect(),
        };
        self.store()
            .publish(
                &caller.receipt,
                Publication {
                    events,
                    audit: None,
                },
                render,
            )
            .await
    }

    pub async fn events(
        &self,
        caller: &Allowed<Read>,
        filter: EventFilter,
        paging: Paging,
    ) -> Result<Page<EventRecord>> {
        if let Some((path, _)) = filter
            .data
            .iter()
            .find(|(path, _)| path.split('.').any(str::is_empty))
        {
            return Err(invalid(
                "data",
                format!("{} is not a dotted path like extra.plan", quoted(path)),
            ));
        }
        let query = EventQuery {
            event_type: filter.event_type,
            tenant: caller.tenant_for(filter.tenant.as_deref())?,
            period: Period::parse(filter.since.as_deref(), filter.until.as_deref())?,
            data: filter.data,
        };
        self.store().events(query, paging).await
    }

    async fn visible_event(&self, caller: &Caller, id: &str) -> Result<EventRecord> {
        let event = self.store().event(id).await?;
        event
            .filter(|event| caller.sees(event.tenant.as_deref()))
            .ok_or_else(|| {
                let hint = "it may be older than history_retention";
                Code::EVENT_NOT_FOUND.because(format!("no event has the id {}; {hint}", quoted(id)))
            })
    }

    pub async fn event(&self, caller: &Allowed<Read>, id: &str) -> Result<EventDetail> {
        self.store()
            .with_data(self.visible_event(caller, id).await?)
            .await
    }

    pub async fn explain(
        &self,
        caller: &Allowed<Read>,
        id: &str,
        filter: ExplainFilter,
        paging: Paging,
    ) -> Result<Page<Explanation>> {
        let event = self.visible_event(caller, id).await?;
        let (tenant, endpoint_id) = (caller.tenant.as_deref(), filter.endpoint_id.as_deref());
        self.store()
            .explain(&event, tenant, endpoint_id, paging)
            .await
    }

    pub async fn erase_payload(&self, caller: &Allowed<Operate>, id: &str) -> Result<Erased> {
        let event = self.visible_event(caller, id).await?;
        let extra = json!({ "event_id": event.id });
        let audit = caller.did("event.payload_erased", event.tenant.as_deref(), extra);
        let erase = async move |tx: &mut Tx| {
            tx.audit(&audit);
            Ok(Erased {
                dead_lettered: tx.erase_payload(&event).await?,
                event_id: event.id,
            })
        };
        let erased = self.store().write(&caller.receipt, erase).await?;
        self.take_effect(None).await;
        Ok(erased)
    }
}
