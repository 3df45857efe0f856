//! A route as a value. Its permission, input and output all come from the operation's types.

use std::any::TypeId;
use std::rc::Rc;

use actix_web::HttpResponse;
use actix_web::http::Method;
use futures_util::future::LocalBoxFuture;
use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::answer::respond;
use super::body::Limit;
use super::input::{Input, Request};
use super::openapi::Components;
use crate::domain::access::{Allowed, Caller, Permission, Publish};
use crate::domain::error::Result;
use crate::domain::receipt::Success;
use crate::service::Service;

type Handler = Box<
    dyn for<'a> Fn(
        &'a Service,
        &'a Caller,
        Request<'a>,
        Success,
    ) -> LocalBoxFuture<'a, Result<HttpResponse>>,
>;

pub struct Route {
    pub method: Method,
    pub path: &'static str,
    pub summary: &'static str,
    pub success: Success,
    /// The error code for bad input.
    pub validation: &'static str,
    pub limit: Limit,
    /// Fields of the body that its type leaves optional, because an update shares it.
    pub required: &'static [&'static str],
    pub publishes: bool,
    pub needs: &'static str,
    pub check_permission: fn(&Caller) -> Result<()>,
    pub handler: Handler,
    pub describe_input: fn(&mut Value, &mut Components),
    /// The media type and schema of a success.
    pub describe_output: fn(&mut Components) -> (&'static str, Value),
}

pub trait Output: 'static {
    fn respond(self, success: Success) -> HttpResponse;
    fn describe(components: &mut Components) -> (&'static str, Value);
}

impl<T: Serialize + ToSchema + 'static> Output for T {
    fn respond(self, success: Success) -> HttpResponse {
        respond(success.answer(&self))
    }

    fn describe(components: &mut Components) -> (&'static str, Value) {
        (
            "application/json",
            super::openapi::success_schema(components.inline::<T>()),
        )
    }
}

pub struct OpenMetrics(pub String);

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

impl Output for OpenMetrics {
    fn respond(self, _: Success) -> HttpResponse {
        HttpResponse::Ok().content_type(OPEN_METRICS).body(self.0)
    }

    fn describe(_: &mut Components) -> (&'static str, Value) {
        (OPEN_METRICS, serde_json::json!({ "type": "string" }))
    }
}

/// `line` reads like `POST /api/v1/events`. The operation gets the path's `{id}` and the input.
pub fn route<P: Permission, I: Input, O: Output>(
    line: &'static str,
    summary: &'static str,
    operation: impl AsyncFn(&Service, &Allowed<P>, &str, I) -> Result<O> + 'static,
) -> Route {
    let (method, path) = line.split_once(' ').expect("a method and a path");
    let operation = Rc::new(operation);
    Route {
        method: method.parse().expect("an HTTP method"),
        path,
        summary,
        success: Success {
            status: 200,
            message: None,
        },
        validation: "",
        limit: Limit::Ordinary,
        required: &[],
        publishes: TypeId::of::<P>() == TypeId::of::<Publish>(),
        needs: P::NEEDS,
        check_permission: Caller::require::<P>,
        handler: Box::new(move |service, caller, request, success| {
            let operation = operation.clone();
            Box::pin(async move {
                let (caller, input) = (caller.allowed()?, I::read(request)?);
                Ok(operation(service, &caller, request.id, input)
                    .await?
                    .respond(success))
            })
        }),
        describe_input: I::describe,
        describe_output: O::describe,
    }
}

impl Route {
    pub fn status(mut self, status: u16) -> Route {
        self.success.status = status;
        self
    }

    pub fn message(mut self, message: &'static str) -> Route {
        self.success.message = Some(message);
        self
    }

    pub fn requiring(self, required: &'static [&'static str]) -> Route {
        Route { required, ..self }
    }

    pub fn limit(self, limit: Limit) -> Route {
        Route { limit, ..self }
    }
}
