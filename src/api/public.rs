//! The routes that need no key.

use actix_web::http::Method;
use actix_web::http::header::CACHE_CONTROL;
use actix_web::{HttpResponse, web};
use serde_json::json;

use super::answer::{refusal, respond};
use super::{Api, other_methods};
use crate::domain::error::Error;
use crate::domain::receipt::Success;

type Handler = fn() -> actix_web::Route;

pub const ROUTES: [(&str, &str, Handler); 5] = [
    ("/healthz", "Whether the process is alive", || {
        web::to(health)
    }),
    ("/readyz", "Whether the store takes writes", || {
        web::to(readiness)
    }),
    ("/jwks.json", "The public signing keys", || web::to(key_set)),
    ("/.well-known/jwks.json", "The public signing keys", || {
        web::to(key_set)
    }),
    ("/openapi.json", "This description", || web::to(description)),
];

const OK: Success = Success {
    status: 200,
    message: None,
};

pub fn configure(app: &mut web::ServiceConfig) {
    for (path, _, handler) in ROUTES {
        let resource = web::resource(path).default_service(other_methods("GET, HEAD".into()));
        let [get, head] = [Method::GET, Method::HEAD].map(|method| handler().method(method));
        app.service(resource.route(get).route(head));
    }
}

/// The cause is in the log; it is not for anyone who asks.
fn unavailable(_: Error) -> HttpResponse {
    refusal(Error::Unavailable("the store is not available".into()), "")
}

async fn health() -> HttpResponse {
    respond(OK.answer(&json!({ "alive": true })))
}

async fn readiness(api: web::Data<Api>) -> HttpResponse {
    let ready = api.service.check_ready().await;
    ready.map_or_else(unavailable, |()| {
        respond(OK.answer(&json!({ "ready": true })))
    })
}

async fn key_set(api: web::Data<Api>) -> HttpResponse {
    api.service
        .key_set()
        .await
        .map_or_else(unavailable, |keys| {
            HttpResponse::Ok()
                .insert_header((CACHE_CONTROL, "public, max-age=300"))
                .json(keys)
        })
}

async fn description(api: web::Data<Api>) -> HttpResponse {
    HttpResponse::Ok()
        .content_type("application/json")
        .body(api.description.clone())
}
