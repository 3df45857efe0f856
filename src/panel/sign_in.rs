//! The ways in and out: the sign-in form, portal links, and signing out.

use actix_web::http::Method;
use actix_web::{HttpRequest, HttpResponse, web};
use askama::Template;
use url::form_urlencoded::byte_serialize;

use super::cookies::{self, LOGIN, VISITOR};
use super::form::Form;
use super::visit::Visit;
use super::{HOME, Panel, respond, show};
use crate::domain::error::{Code, Error, Result};
use crate::domain::ids::random_token;

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignIn<'a> {
    csrf: String,
    next: &'a str,
    refusal: Option<String>,
}

/// The page to go on to, which is never outside the panel.
fn next(form: &Form) -> &str {
    let next = form.text("next");
    let is_ours = next.starts_with("/admin/") && next.bytes().all(|byte| byte.is_ascii_graphic());
    if is_ours { next } else { HOME }
}

fn form_page(request: &HttpRequest, form: &Form, refusal: Option<&Error>) -> HttpResponse {
    let visitor = cookies::read(request, VISITOR);
    let visitor = visitor.filter(|value| value.bytes().all(|byte| byte.is_ascii_graphic()));
    let visitor = visitor.unwrap_or_else(random_token);
    let page = SignIn {
        csrf: cookies::csrf_token(&visitor),
        next: next(form),
        refusal: refusal.map(show::sentence),
    };
    let mut response = respond::html_after(refusal, page);
    let cookie = cookies::cookie(request, VISITOR, visitor);
    response
        .add_cookie(&cookie)
        .expect("the value is header text");
    response
}

/// The answer to a visitor without a login.
pub fn ask(request: &HttpRequest, form: &Form) -> HttpResponse {
    if request.method() == Method::POST {
        let ended = "Your login has ended, so nothing was changed. Sign in again.";
        return form_page(request, form, Some(&Code::UNAUTHORIZED.because(ended)));
    }
    if request.path() == HOME {
        return form_page(request, form, None);
    }
    let wanted = request
        .uri()
        .path_and_query()
        .map_or(HOME, |it| it.as_str());
    let wanted: String = byte_serialize(wanted.as_bytes()).collect();
    respond::redirect(&format!("{HOME}?next={wanted}"), None)
}

pub async fn sign_in(
    panel: web::Data<Panel>,
    request: HttpRequest,
    payload: web::Payload,
) -> HttpResponse {
    let form = match Form::read(&panel, &request, payload).await {
        Ok(form) => form,
        Err(error) => return respond::problem(&error),
    };
    let signed_in = async {
        cookies::check_csrf(&request, cookies::read(&request, VISITOR).as_deref(), &form)?;
        panel.service.sign_in(form.text("secret")).await
    };
    match signed_in.await {
        Ok(token) => respond::redirect(next(&form), Some(cookies::cookie(&request, LOGIN, token))),
        Err(error @ Error::Unavailable(_)) => respond::problem(&error),
        Err(refusal) => form_page(&request, &form, Some(&refusal)),
    }
}

pub async fn sign_out(v: &Visit) -> Result<HttpResponse> {
    v.service().sign_out(&v.token).await?;
    Ok(respond::redirect(
        HOME,
        Some(cookies::removal(&v.request, LOGIN)),
    ))
}

pub async fn open_portal_link(
    panel: web::Data<Panel>,
    request: HttpRequest,
    link: web::Path<String>,
) -> HttpResponse {
    // Mail scanners and link previews ask this way.
    if request.method() == Method::HEAD {
        return HttpResponse::Ok().finish();
    }
    match panel.service.open_portal_link(&link).await {
        Ok(Some(token)) => {
            let cookie = cookies::cookie(&request, LOGIN, token);
            respond::redirect(&format!("{HOME}/webhooks"), Some(cookie))
        }
        Ok(None) => respond::problem(&Code(410, "GONE").because(
            "A portal link works once, within 15 minutes. Get a new one where you got this one.",
        )),
        Err(error) => respond::problem(&error),
    }
}
