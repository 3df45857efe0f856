//! The kinds of answer: a page, a redirect, an asset, or a page about what went wrong.

use actix_web::HttpResponse;
use actix_web::cookie::Cookie;
use actix_web::http::StatusCode;
use actix_web::http::header::{CACHE_CONTROL, ContentType, LOCATION};
use askama::Template;

use crate::domain::error::Error;

pub fn html(page: impl Template) -> HttpResponse {
    let page = page.render().expect("templates call nothing that fails");
    HttpResponse::Ok()
        .content_type(ContentType::html())
        .body(page)
}

/// The page with the status of its refusal, if it shows one.
pub fn html_after(refusal: Option<&Error>, page: impl Template) -> HttpResponse {
    let mut response = html(page);
    if let Some(Ok(status)) = refusal.map(|error| StatusCode::from_u16(error.code("").0)) {
        *response.status_mut() = status;
    }
    response
}

pub fn redirect(to: &str, cookie: Option<Cookie>) -> HttpResponse {
    let mut response = HttpResponse::SeeOther();
    if let Some(cookie) = cookie {
        response.cookie(cookie);
    }
    response.insert_header((LOCATION, to)).finish()
}

pub fn asset(media_type: &'static str, content: &'static str) -> HttpResponse {
    HttpResponse::Ok()
        .content_type(media_type)
        .insert_header((CACHE_CONTROL, "public, max-age=600"))
        .body(content)
}

#[derive(Template)]
#[template(path = "problem.html")]
struct Problem {
    title: &'static str,
    message: String,
}

pub fn problem(error: &Error) -> HttpResponse {
    let (title, message) = match error.code("").0 {
        403 => ("Not allowed", None),
        404 => (
            "Not found",
            Some("There is nothing at this address. It may have been deleted."),
        ),
        410 => ("This link no longer works", None),
        // The cause is for the operator, and this visitor may be anyone.
        503 => {
            tracing::warn!(%error, "a page of the panel failed");
            (
                "Not available",
                Some("The store is not available. Try again shortly."),
            )
        }
        _ => ("That did not work", None),
    };
    let message = message.map_or_else(|| super::show::sentence(error), String::from);
    html_after(Some(error), Problem { title, message })
}
