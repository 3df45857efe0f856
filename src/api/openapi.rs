//! `/openapi.json`, from the route table and the operations' types.

use std::collections::BTreeMap;

use actix_web::http::Method;
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::public;
use super::route::Route;

/// The schemas that others refer to.
#[derive(Default)]
pub struct Components(BTreeMap<String, Value>);

impl Components {
    pub fn inline<T: ToSchema>(&mut self) -> Value {
        let mut referenced = Vec::new();
        T::schemas(&mut referenced);
        self.0.extend(
            referenced
                .into_iter()
                .map(|(name, schema)| (name, json!(schema))),
        );
        json!(T::schema())
    }
}

pub fn success_schema(data: Value) -> Value {
    json!({
        "type": "object",
        "required": ["status", "data"],
        "properties": { "status": { "const": "success" }, "data": data, "message": { "type": "string" } },
    })
}

fn operation(route: &Route, components: &mut Components) -> Value {
    let mut parameters = Vec::new();
    if route.path.contains("{id}") {
        parameters.push(
            json!({ "name": "id", "in": "path", "required": true, "schema": { "type": "string" } }),
        );
    }
    if route.method != Method::GET {
        parameters.push(json!({ "$ref": "#/components/parameters/IdempotencyKey" }));
    }
    let (media_type, schema) = (route.describe_output)(components);
    let mut operation = json!({
        "summary": route.summary,
        "description": format!("Needs {}. Bad input gets {}.", route.needs, route.validation),
        "parameters": parameters,
        "responses": {
            route.success.status.to_string(): {
                "description": "Success",
                "content": { media_type: { "schema": schema } },
            },
            "4XX": { "$ref": "#/components/responses/Error" },
            "503": { "$ref": "#/components/responses/Error" },
        },
    });
    (route.describe_input)(&mut operation, components);
    if !route.required.is_empty() {
        let body = &mut operation["requestBody"];
        body["required"] = true.into();
        body["content"]["application/json"]["schema"]["required"] = route.required.into();
    }
    operation
}

pub fn describe(routes: &[Route]) -> Value {
    let (mut paths, mut components) = (json!({}), Components::default());
    for route in routes {
        paths[route.path][route.method.as_str().to_lowercase()] = operation(route, &mut components);
    }
    for (path, summary, _) in public::ROUTES {
        paths[path]["get"] = json!({
            "summary": summary,
            "security": [],
            "responses": {
                "200": {
                    "description": "Success",
                    "content": { "application/json": { "schema": { "type": "object" } } },
                },
                "503": { "$ref": "#/components/responses/Error" },
            },
        });
    }
    let error = json!({
        "type": "object",
        "required": ["status", "code", "message"],
        "properties": {
            "status": { "const": "error" },
            "code": { "type": "string" },
            "message": { "type": "string" },
        },
    });
    json!({
        "openapi": "3.1.0",
        "info": { "title": "Outhook", "version": env!("CARGO_PKG_VERSION") },
        "security": [{ "bearer": [] }, { "signed": [] }],
        "paths": paths,
        "components": {
            "schemas": components.0,
            "parameters": {
                "IdempotencyKey": {
                    "name": "Idempotency-Key",
                    "in": "header",
                    "description": "A repeat within 24 hours gets the first answer.",
                    "schema": { "type": "string", "minLength": 8, "maxLength": 64 },
                },
            },
            "responses": {
                "Error": {
                    "description": "The message names the field, the cause and the way out.",
                    "content": { "application/json": { "schema": error } },
                },
            },
            "securitySchemes": {
                "bearer": { "type": "http", "scheme": "bearer" },
                "signed": {
                    "type": "apiKey",
                    "in": "header",
                    "name": "X-WHost-Key",
                    "description": "The key's id, with X-WHost-Timestamp, X-WHost-Nonce and \
                        X-WHost-Signature: the hex HMAC-SHA256 of method, path, timestamp, nonce \
                        and body, joined by line feeds.",
                },
            },
        },
    })
}
