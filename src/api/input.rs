//! What a route reads from its request, and how that is described.

use actix_web::HttpRequest;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use super::openapi::Components;
use crate::domain::error::{Error, Result, invalid};
use crate::domain::json::{Fields, parse_fields, read_fields};
use crate::domain::paging::Paging;
use crate::domain::text::quoted;

/// The field that gathers query parameters of this form.
const DATA_SEARCH: &str = "data.<path>";

#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// The `{id}` of the path, if it has one.
    pub id: &'a str,
    pub query: &'a str,
    pub body: &'a [u8],
    pub http: &'a HttpRequest,
}

pub trait Input: Sized + 'static {
    fn read(request: Request) -> Result<Self>;
    /// Adds its parameters or body to an OpenAPI operation.
    fn describe(operation: &mut Value, components: &mut Components);
}

/// A JSON object as the body. An empty body is one without fields.
pub struct Json<T>(pub T);

/// A list's filters and paging, from the query.
pub struct List<F>(pub F, pub Paging);

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NoFields {}

impl Fields for NoFields {}

/// The scheme and host that the client used, as a reverse proxy passes them on.
pub fn origin(request: &HttpRequest) -> String {
    let connection = request.connection_info();
    format!("{}://{}", connection.scheme(), connection.host())
}

/// The request's origin, and another input.
pub struct At<I>(pub String, pub I);

impl<I: Input> Input for At<I> {
    fn read(request: Request) -> Result<Self> {
        Ok(At(origin(request.http), I::read(request)?))
    }

    fn describe(operation: &mut Value, components: &mut Components) {
        I::describe(operation, components);
    }
}

impl Input for () {
    fn read(request: Request) -> Result<()> {
        Json::<NoFields>::read(request).map(drop)
    }

    fn describe(_: &mut Value, _: &mut Components) {}
}

impl<T: Fields + ToSchema + 'static> Input for Json<T> {
    fn read(request: Request) -> Result<Self> {
        if let Some((name, _)) = url::form_urlencoded::parse(request.query.as_bytes()).next() {
            let cause = format!(
                "unknown query parameter {}; this route takes none",
                quoted(&name)
            );
            return Err(Error::Invalid(cause));
        }
        let body = request
            .body
            .strip_prefix("\u{feff}".as_bytes())
            .unwrap_or(request.body);
        parse_fields(if body.trim_ascii().is_empty() {
            b"{}"
        } else {
            body
        })
        .map(Json)
    }

    fn describe(operation: &mut Value, components: &mut Components) {
        let schema = components.inline::<T>();
        operation["requestBody"] = json!({
            "required": schema.get("required").is_some(),
            "content": { "application/json": { "schema": schema } },
        });
    }
}

impl<F: DeserializeOwned + ToSchema + 'static> Input for List<F> {
    fn read(request: Request) -> Result<Self> {
        let (mut fields, mut search) = (Map::new(), Vec::new());
        for (name, value) in url::form_urlencoded::parse(request.query.as_bytes()) {
            if let Some(path) = name.strip_prefix("data.") {
                search.push(json!([path, value]));
            } else if value.contains('\0') {
                return Err(invalid(&quoted(&name), "holds a NUL character; remove it"));
            } else {
                // Forms send their empty fields too.
                let value = if value.is_empty() {
                    Value::Null
                } else {
                    value.into()
                };
                if fields.insert(name.to_string(), value).is_some() {
                    return Err(invalid(&quoted(&name), "is given twice; keep one"));
                }
            }
        }
        if !search.is_empty() {
            fields.insert(DATA_SEARCH.into(), search.into());
        }
        let paging = ["limit", "offset", "cursor"].map(|name| fields.remove(name));
        let [limit, offset, cursor] = paging.each_ref().map(|value| value.as_ref()?.as_str());
        let paging = Paging::parse(limit, offset, cursor)?;
        let filter = read_fields(Value::Object(fields)).map_err(|error| error.within("query"))?;
        Ok(List(filter, paging))
    }

    fn describe(operation: &mut Value, components: &mut Components) {
        let mut schemas = components.inline::<F>()["properties"]
            .as_object()
            .cloned()
            .unwrap_or_default();
        for schema in schemas.values_mut() {
            // A parameter is absent, never null.
            let alternatives = schema["oneOf"].as_array().into_iter().flatten();
            let reference = alternatives
                .into_iter()
                .find(|it| it.get("$ref").is_some())
                .cloned();
            *schema = reference.unwrap_or(json!({ "type": "string" }));
        }
        schemas.insert(
            "limit".into(),
            json!({ "type": "integer", "minimum": 1, "maximum": 500, "default": 50 }),
        );
        schemas.insert(
            "offset".into(),
            json!({ "type": "integer", "minimum": 0, "default": 0 }),
        );
        schemas.insert("cursor".into(), json!({ "type": "string" }));
        let parameters = operation["parameters"]
            .as_array_mut()
            .expect("operations have parameters");
        parameters.extend(
            schemas
                .into_iter()
                .map(|(name, schema)| json!({ "name": name, "in": "query", "schema": schema })),
        );
    }
}
