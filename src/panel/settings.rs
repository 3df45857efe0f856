//! All Settings, and its pages: the catalog, API keys and portal links.

use actix_web::HttpResponse;
use askama::Template;

use super::cookies::Notice;
use super::show;
use super::visit::Visit;
use crate::api::origin;
use crate::domain::access::Operate;
use crate::domain::catalog::EventType;
use crate::domain::error::Result;
use crate::domain::paging::Page;
use crate::service::{EventTypeInput, KeyInput, KeyView, PortalLinkInput, TenantFilter};

#[derive(Template)]
#[template(path = "settings.html")]
struct SettingsPage<'a> {
    v: &'a Visit,
}

#[derive(Template)]
#[template(path = "catalog.html")]
struct CatalogPage<'a> {
    v: &'a Visit,
    catalog: Vec<EventType>,
}

#[derive(Template)]
#[template(path = "keys.html")]
struct KeysPage<'a> {
    v: &'a Visit,
    page: Page<KeyView>,
}

#[derive(Template)]
#[template(path = "portal.html")]
struct PortalPage<'a> {
    v: &'a Visit,
}

pub async fn index(v: &Visit) -> Result<HttpResponse> {
    v.render(SettingsPage { v })
}

pub async fn catalog(v: &Visit) -> Result<HttpResponse> {
    let mut catalog = v.service().catalog(&v.allowed()?).await?;
    catalog.sort_by(|a, b| a.name.cmp(&b.name));
    v.render(CatalogPage { v, catalog })
}

pub async fn save_event_type(v: &Visit) -> Result<HttpResponse> {
    let input = EventTypeInput {
        name: v.form.text("name").into(),
        description: v.form.given("description"),
    };
    let Some(saved) = v.accepted(v.service().save_event_type(&v.allowed()?, input).await) else {
        return catalog(v).await;
    };
    v.go_to(
        "/settings/catalog",
        Notice::done(format!("{} was saved.", saved.name)),
    )
}

pub async fn keys(v: &Visit) -> Result<HttpResponse> {
    let (filter, paging) = (TenantFilter::default(), v.form.paging()?);
    let page = v.service().api_keys(&v.allowed()?, filter, paging).await?;
    v.render(KeysPage { v, page })
}

pub async fn create_key(v: &Visit) -> Result<HttpResponse> {
    let input = KeyInput {
        name: v.form.text("name").into(),
        scope: v.form.text("scope").into(),
        tenant: v.form.given("tenant"),
    };
    let Some(key) = v.accepted(v.service().create_api_key(&v.allowed()?, input).await) else {
        return keys(v).await;
    };
    let advice = format!(
        "Send it as a bearer token, or sign requests with it and the id {}.",
        key.id
    );
    let notice = Notice::secret("API key created", &advice, key.secret.unwrap_or_default());
    v.go_to("/settings/keys", notice)
}

pub async fn revoke_key(v: &Visit) -> Result<HttpResponse> {
    match v.accepted(v.service().revoke_api_key(&v.allowed()?, &v.id()).await) {
        Some(_) => v.go_to("/settings/keys", Notice::done("The key was revoked.")),
        None => keys(v).await,
    }
}

pub async fn portal(v: &Visit) -> Result<HttpResponse> {
    v.caller.require::<Operate>()?;
    v.render(PortalPage { v })
}

pub async fn create_portal_link(v: &Visit) -> Result<HttpResponse> {
    // A portal's visitor could otherwise go on from link to link for ever.
    v.caller.require::<Operate>()?;
    let (origin, tenant) = (origin(&v.request), v.form.given("tenant"));
    let input = PortalLinkInput { tenant };
    let link = v
        .service()
        .create_portal_link(&v.allowed()?, &origin, input)
        .await;
    let Some(link) = v.accepted(link) else {
        return portal(v).await;
    };
    let advice = format!(
        "It opens the panel for {}, once, within 15 minutes.",
        link.tenant
    );
    v.go_to(
        "/settings/portal",
        Notice::secret("Portal link created", &advice, link.url),
    )
}
