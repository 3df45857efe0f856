//! Delivery history, and manual retries.

use std::collections::HashMap;
use std::time::Duration;

use actix_web::HttpResponse;
use askama::Template;
use tokio::time::sleep;

use super::cookies::Notice;
use super::show;
use super::visit::Visit;
use crate::domain::catalog::EventType;
use crate::domain::delivery::Status;
use crate::domain::error::Result;
use crate::domain::ids::DeliveryId;
use crate::domain::paging::Page;
use crate::service::{DeliveryFilter, EndpointSummary};
use crate::store::{DeliveryDetail, DeliveryRecord};

#[derive(Template)]
#[template(path = "deliveries.html")]
struct DeliveriesPage<'a> {
    v: &'a Visit,
    page: Option<Page<DeliveryRecord>>,
    endpoints: HashMap<String, EndpointSummary>,
    catalog: Vec<EventType>,
}

#[derive(Template)]
#[template(path = "delivery.html")]
struct DeliveryPage<'a> {
    v: &'a Visit,
    delivery: DeliveryDetail,
    endpoints: HashMap<String, EndpointSummary>,
}

pub async fn list(v: &Visit) -> Result<HttpResponse> {
    let (service, reader) = (v.service(), v.allowed()?);
    let filter = DeliveryFilter {
        endpoint_id: v.form.given("endpoint_id"),
        status: v.form.given("status"),
        event_type: v.form.given("event_type"),
        event_id: v.form.given("event_id"),
        tenant: v.form.given("tenant"),
        since: v.form.given("since"),
        until: v.form.given("until"),
    };
    let page = v.accepted(service.deliveries(&reader, filter, v.form.paging()?).await);
    let ids = page
        .iter()
        .flat_map(|page| &page.items)
        .map(|it| &it.endpoint_id);
    let endpoints = service.endpoint_summaries(&reader, ids).await?;
    let catalog = service.catalog(&reader).await?;
    v.render(DeliveriesPage {
        v,
        page,
        endpoints,
        catalog,
    })
}

pub async fn show(v: &Visit) -> Result<HttpResponse> {
    let (service, reader) = (v.service(), v.allowed()?);
    let delivery = service.delivery(&reader, &v.id()).await?;
    let ids = [&delivery.record.endpoint_id].into_iter();
    let endpoints = service.endpoint_summaries(&reader, ids).await?;
    v.render(DeliveryPage {
        v,
        delivery,
        endpoints,
    })
}

pub async fn retry(v: &Visit) -> Result<HttpResponse> {
    let Some(queued) = v.accepted(v.service().retry(&v.allowed()?, &v.id()).await) else {
        return show(v).await;
    };
    await_first_attempt(v, queued.delivery_id).await?;
    let notice = Notice::done("The event was queued again, as this new delivery.");
    v.go_to(&format!("/deliveries/{}", queued.delivery_id), notice)
}

/// Gives a prompt receiver a second, so that the next page already has the result.
pub async fn await_first_attempt(v: &Visit, delivery: DeliveryId) -> Result<()> {
    let (reader, id) = (v.allowed()?, delivery.to_string());
    for _ in 0..20 {
        sleep(Duration::from_millis(50)).await;
        if v.service().delivery(&reader, &id).await?.record.status != Status::Pending {
            break;
        }
    }
    Ok(())
}
