//! The panel and the customers' portal: read a form, call one operation, render a page.

mod audit;
mod chart;
mod cookies;
mod deliveries;
mod endpoint_form;
mod endpoint_page;
mod endpoints;
mod events;
mod form;
mod overview;
mod respond;
mod settings;
mod show;
mod sign_in;
mod visit;

use std::sync::Arc;

use actix_web::http::Method;
use actix_web::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
    X_FRAME_OPTIONS,
};
use actix_web::middleware::{DefaultHeaders, NormalizePath};
use actix_web::{HttpRequest, HttpResponse, Route, guard, web};

use crate::api::Budget;
use crate::domain::error::{Code, Result};
use crate::service::Service;
use visit::Visit;

const HOME: &str = "/admin";
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

#[rustfmt::skip]
const ASSETS: [(&str, &str, &str); 5] = [
    ("base.css", "text/css; charset=utf-8", include_str!("assets/base.css")),
    ("components.css", "text/css; charset=utf-8", include_str!("assets/components.css")),
    ("panel.js", "text/javascript; charset=utf-8", include_str!("assets/panel.js")),
    ("icons.svg", "image/svg+xml", include_str!("assets/icons.svg")),
    ("logo.svg", "image/svg+xml", include_str!("assets/logo.svg")),
];

pub struct Panel {
    service: Arc<Service>,
    body_budget: Budget,
}

/// Every page and form that needs a login. Fixed paths stand before `{id}`.
#[rustfmt::skip]
fn routes() -> Vec<(&'static str, Route)> {
    vec![
        ("", page(overview::show)),
        ("/sign-out", action(sign_in::sign_out)),
        ("/webhooks", page(endpoints::list)),
        ("/webhooks/new", page(endpoints::add)),
        ("/webhooks/new", action(endpoints::create)),
        ("/webhooks/{id}", page(endpoint_page::show)),
        ("/webhooks/{id}/edit", page(endpoints::edit)),
        ("/webhooks/{id}/edit", action(endpoints::update)),
        ("/webhooks/{id}/state", action(endpoint_page::change_state)),
        ("/webhooks/{id}/rotate", action(endpoint_page::rotate)),
        ("/webhooks/{id}/test", action(endpoint_page::test)),
        ("/webhooks/{id}/doctor", action(endpoint_page::doctor)),
        ("/webhooks/{id}/replay", action(endpoint_page::replay)),
        ("/webhooks/{id}/delete", action(endpoint_page::delete)),
        ("/deliveries", page(deliveries::list)),
        ("/deliveries/{id}", page(deliveries::show)),
        ("/deliveries/{id}/retry", action(deliveries::retry)),
        ("/events", page(events::list)),
        ("/events/{id}", page(events::show)),
        ("/events/{id}/erase", action(events::erase)),
        ("/audit", page(audit::list)),
        ("/settings", page(settings::index)),
        ("/settings/catalog", page(settings::catalog)),
        ("/settings/catalog", action(settings::save_event_type)),
        ("/settings/keys", page(settings::keys)),
        ("/settings/keys", action(settings::create_key)),
        ("/settings/keys/{id}/revoke", action(settings::revoke_key)),
        ("/settings/portal", page(settings::portal)),
        ("/settings/portal", action(settings::create_portal_link)),
    ]
}

trait Handler: AsyncFn(&Visit) -> Result<HttpResponse> + Copy + 'static {}

impl<T: AsyncFn(&Visit) -> Result<HttpResponse> + Copy + 'static> Handler for T {}

fn reading() -> Route {
    web::route().guard(guard::Any(guard::Get()).or(guard::Head()))
}

fn page(handler: impl Handler) -> Route {
    reading().to(move |panel, request, payload| visit::serve(panel, request, payload, handler))
}

fn action(handler: impl Handler) -> Route {
    web::post().to(move |panel, request, payload| visit::serve(panel, request, payload, handler))
}

/// The address bar can hold a form's address, after a refusal.
async fn no_such_page(request: HttpRequest) -> HttpResponse {
    let is_form = |path: &str| {
        let pattern = actix_web::dev::ResourceDef::new(format!("{HOME}{path}"));
        pattern.is_match(request.path())
    };
    if request.method() == Method::GET && routes().iter().any(|(path, _)| is_form(path)) {
        let parent = request.path().rsplit_once('/');
        return respond::redirect(parent.map_or(HOME, |(parent, _)| parent), None);
    }
    respond::problem(&Code::NOT_FOUND.because("There is no page at this address."))
}

impl Panel {
    pub fn new(service: Arc<Service>) -> Panel {
        let body_budget = Budget::default();
        Panel {
            service,
            body_budget,
        }
    }

    pub fn configure(panel: &web::Data<Panel>, app: &mut web::ServiceConfig) {
        let headers = DefaultHeaders::new()
            .add((CONTENT_SECURITY_POLICY, POLICY))
            .add((CACHE_CONTROL, "no-store"))
            .add((REFERRER_POLICY, "no-referrer"))
            .add((X_CONTENT_TYPE_OPTIONS, "nosniff"))
            .add((X_FRAME_OPTIONS, "DENY"));
        let mut scope = web::scope(HOME)
            .app_data(panel.clone())
            .route("/sign-in", web::post().to(sign_in::sign_in))
            .route(
                "/sign-in",
                reading().to(async || respond::redirect(HOME, None)),
            )
            .route("/portal/{token}", reading().to(sign_in::open_portal_link))
            .default_service(web::to(no_such_page));
        for (name, media_type, content) in ASSETS {
            let serve = move || async move { respond::asset(media_type, content) };
            scope = scope.route(&format!("/assets/{name}"), reading().to(serve));
        }
        for (path, route) in routes() {
            scope = scope.route(path, route);
        }
        app.service(scope.wrap(headers).wrap(NormalizePath::trim()));
        app.route("/", reading().to(async || respond::redirect(HOME, None)));
    }
}
