//! The audit log.

use actix_web::HttpResponse;
use askama::Template;

use super::cookies::Notice;
use super::show;
use super::visit::Visit;
use crate::domain::audit::AuditRow;
use crate::domain::error::Result;
use crate::domain::paging::Page;
use crate::service::AuditFilter;

#[derive(Template)]
#[template(path = "audit.html")]
struct AuditPage<'a> {
    v: &'a Visit,
    page: Option<Page<AuditRow>>,
}

pub async fn list(v: &Visit) -> Result<HttpResponse> {
    let filter = AuditFilter {
        action: v.form.given("action"),
        username: v.form.given("username"),
        tenant: v.form.given("tenant"),
        since: v.form.given("since"),
        until: v.form.given("until"),
    };
    let page = v
        .service()
        .audit_log(&v.allowed()?, filter, v.form.paging()?)
        .await;
    let page = v.accepted(page);
    v.render(AuditPage { v, page })
}
