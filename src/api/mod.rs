//! HTTP in: authenticate, parse, call one operation, render.

mod answer;
mod auth;
mod body;
mod call;
mod input;
mod openapi;
mod public;
mod route;
mod routes;

use std::collections::HashSet;
use std::rc::Rc;
use std::sync::Arc;

use actix_web::http::header::ALLOW;
use actix_web::{HttpRequest, HttpResponse, web};
use parking_lot::Mutex;

pub use body::{Budget, Limit};
pub use input::origin;

use crate::domain::error::Code;
use crate::domain::text::quoted;
use crate::service::Service;
use route::Route;

pub struct Api {
    service: Arc<Service>,
    body_budget: body::Budget,
    /// Idempotency keys whose first request this process is still working on.
    running_keys: Mutex<HashSet<String>>,
    description: String,
}

impl Api {
    pub fn new(service: Arc<Service>) -> Api {
        let (body_budget, running_keys) = Default::default();
        let description = openapi::describe(&routes::all()).to_string();
        Api {
            service,
            body_budget,
            running_keys,
            description,
        }
    }

    pub fn configure(api: &web::Data<Api>, app: &mut web::ServiceConfig) {
        app.app_data(api.clone());
        let routes: Vec<Rc<Route>> = routes::all().into_iter().map(Rc::new).collect();
        for on_path in routes.chunk_by(|a, b| a.path == b.path) {
            let methods: Vec<&str> = on_path.iter().map(|route| route.method.as_str()).collect();
            let mut resource =
                web::resource(on_path[0].path).default_service(other_methods(methods.join(", ")));
            for route in on_path.iter().cloned() {
                let method = web::method(route.method.clone());
                resource = resource.route(method.to(move |api, request, payload| {
                    call::serve(api, route.clone(), request, payload)
                }));
            }
            app.service(resource);
        }
        public::configure(app);
        app.default_service(web::to(no_such_route));
    }
}

fn other_methods(allowed: String) -> actix_web::Route {
    web::to(move |api: web::Data<Api>, request: HttpRequest, payload| {
        let allowed = allowed.clone();
        async move {
            let cause = format!("{} is not allowed here; use {allowed}", request.method());
            let mut response =
                refuse(&api, &request, payload, Code::METHOD_NOT_ALLOWED, cause).await;
            response.headers_mut().insert(
                ALLOW,
                allowed.parse().expect("method names are header text"),
            );
            response
        }
    })
}

async fn no_such_route(
    api: web::Data<Api>,
    request: HttpRequest,
    payload: web::Payload,
) -> HttpResponse {
    let cause = format!(
        "there is no route {}; /openapi.json lists them",
        quoted(request.path())
    );
    refuse(&api, &request, payload, Code::NOT_FOUND, cause).await
}

/// Under `/api/`, even a refusal needs a key.
async fn refuse(
    api: &Api,
    request: &HttpRequest,
    payload: web::Payload,
    code: Code,
    cause: String,
) -> HttpResponse {
    let authenticated = match request.path().starts_with("/api/") {
        true => api
            .authenticate(request, payload, body::Limit::Ordinary)
            .await
            .map(drop),
        false => Ok(()),
    };
    answer::refusal(authenticated.err().unwrap_or(code.because(cause)), "")
}
