//! The list of endpoints, and the pages that add and edit one.

use std::collections::HashMap;

use actix_web::HttpResponse;
use askama::Template;

use super::cookies::Notice;
use super::endpoint_form::{self, EventGroup};
use super::form::Form;
use super::show;
use super::visit::Visit;
use crate::domain::access::Manage;
use crate::domain::error::Result;
use crate::domain::paging::Page;
use crate::service::{EndpointSummary, EndpointView, TenantFilter};

#[derive(Template)]
#[template(path = "endpoints.html")]
struct EndpointsPage<'a> {
    v: &'a Visit,
    page: Option<Page<EndpointView>>,
    endpoints: HashMap<String, EndpointSummary>,
}

#[derive(Template)]
#[template(path = "endpoint_form.html")]
struct FormPage<'a> {
    v: &'a Visit,
    /// None for a new one.
    endpoint: Option<&'a EndpointView>,
    form: &'a Form,
    groups: Vec<EventGroup>,
}

pub async fn list(v: &Visit) -> Result<HttpResponse> {
    let (service, reader) = (v.service(), v.allowed()?);
    let tenant = v.form.given("tenant");
    let page = service
        .endpoints(&reader, TenantFilter { tenant }, v.form.paging()?)
        .await;
    let page = v.accepted(page);
    let ids = page.iter().flat_map(|page| &page.items).map(|it| &it.id);
    let endpoints = service.endpoint_summaries(&reader, ids).await?;
    v.render(EndpointsPage { v, page, endpoints })
}

async fn form_page(
    v: &Visit,
    endpoint: Option<&EndpointView>,
    form: &Form,
) -> Result<HttpResponse> {
    v.caller.require::<Manage>()?;
    let catalog = v.service().catalog(&v.allowed()?).await?;
    let groups = endpoint_form::event_groups(catalog, form, v.caller.tenant.is_some());
    v.render(FormPage {
        v,
        endpoint,
        form,
        groups,
    })
}

pub async fn add(v: &Visit) -> Result<HttpResponse> {
    let mut form = Form::default();
    form.add("profile", v.service().config.default_profile.name());
    form_page(v, None, &form).await
}

pub async fn create(v: &Visit) -> Result<HttpResponse> {
    let manager = v.allowed()?;
    let created = async {
        let input = endpoint_form::changes(&Form::default(), &v.form)?;
        v.service().register(&manager, input).await
    };
    let Some(endpoint) = v.accepted(created.await) else {
        return form_page(v, None, &v.form).await;
    };
    let notice = match endpoint.secret {
        Some(secret) => Notice::secret(
            "Webhook secret created",
            "Give it to your receiver, which verifies each request with it.",
            secret,
        ),
        None => Notice::done(
            "The endpoint was added. Its receiver verifies with the server's public key.",
        ),
    };
    v.go_to(&format!("/webhooks/{}", endpoint.id), notice)
}

pub async fn edit(v: &Visit) -> Result<HttpResponse> {
    let endpoint = v.service().endpoint(&v.allowed()?, &v.id()).await?;
    form_page(v, Some(&endpoint), &endpoint_form::filled_in(&endpoint)).await
}

pub async fn update(v: &Visit) -> Result<HttpResponse> {
    let (service, manager) = (v.service(), v.allowed()?);
    let endpoint = service.endpoint(&v.allowed()?, &v.id()).await?;
    let updated = async {
        let input = endpoint_form::changes(&endpoint_form::filled_in(&endpoint), &v.form)?;
        service.update(&manager, &endpoint.id, input).await
    };
    if v.accepted(updated.await).is_none() {
        return form_page(v, Some(&endpoint), &v.form).await;
    }
    v.go_to(
        &format!("/webhooks/{}", endpoint.id),
        Notice::done("The changes were saved."),
    )
}
