//! The two shapes of an answer.

use actix_web::HttpResponse;
use actix_web::http::StatusCode;
use actix_web::http::header::{
    CONTENT_TYPE, HeaderName, HeaderValue, RETRY_AFTER, WWW_AUTHENTICATE,
};
use serde_json::json;

use crate::domain::error::{Code, Error};
use crate::domain::receipt::Answer;

pub fn respond(answer: Answer) -> HttpResponse {
    let status = StatusCode::from_u16(answer.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let json = (CONTENT_TYPE, HeaderValue::from_static("application/json"));
    HttpResponse::build(status)
        .insert_header(json)
        .body(answer.body)
}

/// `validation` is the route's code for bad input.
pub fn refusal(error: Error, validation: &'static str) -> HttpResponse {
    let code = error.code(validation);
    let (header, message) = match &error {
        Error::Answered(answer) => {
            let mut response = respond(answer.clone());
            let replayed = HeaderName::from_static("idempotent-replayed");
            response
                .headers_mut()
                .insert(replayed, HeaderValue::from_static("true"));
            return response;
        }
        Error::RateLimited { retry_after } => (
            Some((RETRY_AFTER, (*retry_after).into())),
            error.to_string(),
        ),
        Error::Unavailable(cause) => (
            Some((RETRY_AFTER, 1.into())),
            format!("{cause}; try again shortly"),
        ),
        _ if code == Code::UNAUTHORIZED => (
            Some((WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
            error.to_string(),
        ),
        _ => (None, error.to_string()),
    };
    let body = json!({ "status": "error", "code": code.1, "message": message });
    let mut response = respond(Answer {
        status: code.0,
        body: body.to_string().into(),
    });
    if let Some((name, value)) = header {
        response.headers_mut().insert(name, value);
    }
    response
}
