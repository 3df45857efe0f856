//! Events, and why each endpoint did or did not get one.

use std::collections::HashMap;

use actix_web::HttpResponse;
use askama::Template;

use super::cookies::Notice;
use super::show;
use super::visit::Visit;
use crate::domain::catalog::EventType;
use crate::domain::error::{Result, invalid};
use crate::domain::paging::Page;
use crate::service::{EndpointSummary, EventFilter, ExplainFilter};
use crate::store::{EventDetail, EventRecord, Explanation};

#[derive(Template)]
#[template(path = "events.html")]
struct EventsPage<'a> {
    v: &'a Visit,
    page: Option<Page<EventRecord>>,
    catalog: Vec<EventType>,
}

#[derive(Template)]
#[template(path = "event.html")]
struct EventPage<'a> {
    v: &'a Visit,
    event: EventDetail,
    page: Page<Explanation>,
    endpoints: HashMap<String, EndpointSummary>,
}

fn data_search(text: String) -> Result<(String, String)> {
    let unreadable = || invalid("data", "write a path and a value, like extra.plan=pro");
    let (path, value) = text.split_once('=').ok_or_else(unreadable)?;
    Ok((path.trim().into(), value.trim().into()))
}

pub async fn list(v: &Visit) -> Result<HttpResponse> {
    let (service, reader) = (v.service(), v.allowed()?);
    let page = async {
        let filter = EventFilter {
            event_type: v.form.given("event_type"),
            tenant: v.form.given("tenant"),
            since: v.form.given("since"),
            until: v.form.given("until"),
            data: Vec::from_iter(v.form.given("data").map(data_search).transpose()?),
        };
        service.events(&reader, filter, v.form.paging()?).await
    };
    let page = v.accepted(page.await);
    let catalog = service.catalog(&reader).await?;
    v.render(EventsPage { v, page, catalog })
}

pub async fn show(v: &Visit) -> Result<HttpResponse> {
    let (service, reader, id) = (v.service(), v.allowed()?, v.id());
    let event = service.event(&reader, &id).await?;
    let endpoint_id = v.form.given("endpoint_id");
    let filter = ExplainFilter { endpoint_id };
    let page = service
        .explain(&reader, &id, filter, v.form.paging()?)
        .await?;
    let ids = page.items.iter().map(|it| &it.endpoint_id);
    let endpoints = service.endpoint_summaries(&reader, ids).await?;
    v.render(EventPage {
        v,
        event,
        page,
        endpoints,
    })
}

pub async fn erase(v: &Visit) -> Result<HttpResponse> {
    let erased = v.service().erase_payload(&v.allowed()?, &v.id()).await;
    let Some(erased) = v.accepted(erased) else {
        return show(v).await;
    };
    v.go_to(
        &format!("/events/{}", erased.event_id),
        Notice::done("The data was erased."),
    )
}
