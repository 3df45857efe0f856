//! What the browser keeps: its login, and a notice for the page after a form.

use actix_web::HttpRequest;
use actix_web::cookie::{Cookie, SameSite, time::Duration};
use aws_lc_rs::constant_time::verify_slices_are_equal;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};

use super::HOME;
use super::form::Form;
use crate::domain::error::{Code, Result};
use crate::signing::{Vault, hmac_sha256};

pub const LOGIN: &str = "outhook_login";
/// Stands in for a login's token on the sign-in form.
pub const VISITOR: &str = "outhook_visitor";
const NOTICE: &str = "outhook_notice";

/// `Lax`, since a portal link is followed from another site, and `Strict` would withhold the
/// new login from the redirect after it.
pub fn cookie(request: &HttpRequest, name: &'static str, value: String) -> Cookie<'static> {
    Cookie::build(name, value)
        .path(HOME)
        .http_only(true)
        .same_site(SameSite::Lax)
        .secure(request.connection_info().scheme() == "https")
        .finish()
}

pub fn removal(request: &HttpRequest, name: &'static str) -> Cookie<'static> {
    let mut cookie = cookie(request, name, String::new());
    cookie.make_removal();
    cookie
}

/// Other programs on the same host set cookies too, and theirs need not parse.
pub fn read(request: &HttpRequest, name: &str) -> Option<String> {
    let headers = request.headers().get_all("cookie");
    let pairs = headers.flat_map(|header| header.as_bytes().split(|byte| *byte == b';'));
    pairs
        .filter_map(|pair| Cookie::parse(str::from_utf8(pair).ok()?).ok())
        .find(|cookie| cookie.name() == name && !cookie.value().is_empty())
        .map(|cookie| cookie.value().to_owned())
}

pub fn csrf_token(cookie_value: &str) -> String {
    hex::encode(hmac_sha256(cookie_value.as_bytes(), &[b"csrf"]))
}

pub fn check_csrf(request: &HttpRequest, cookie_value: Option<&str>, form: &Form) -> Result<()> {
    let given = form.text("csrf").as_bytes();
    let matches = |value| verify_slices_are_equal(csrf_token(value).as_bytes(), given).is_ok();
    // A sibling subdomain can plant a cookie whose token it knows, but cannot fake this header.
    let site = request.headers().get("sec-fetch-site");
    if cookie_value.is_some_and(matches) && site.is_none_or(|site| site == "same-origin") {
        return Ok(());
    }
    Err(Code::FORBIDDEN.because(
        "This form is out of date or came from another site, so nothing was changed. \
         Load its page again, with cookies allowed.",
    ))
}

#[derive(Serialize, Deserialize)]
pub enum Notice {
    Done(String),
    /// Shown once, in a dialog.
    Secret {
        title: String,
        advice: String,
        value: String,
    },
}

fn vault(login_token: &str) -> Vault {
    Vault::new(&hmac_sha256(login_token.as_bytes(), &[b"notice"]))
}

impl Notice {
    pub fn done(message: impl Into<String>) -> Notice {
        Notice::Done(message.into())
    }

    pub fn secret(title: &str, advice: &str, value: String) -> Notice {
        let (title, advice) = (title.into(), advice.into());
        Notice::Secret {
            title,
            advice,
            value,
        }
    }

    /// Encrypted, so that only this login can read it and only on the page at `path`.
    pub fn seal(&self, request: &HttpRequest, login_token: &str, path: &str) -> Cookie<'static> {
        let plain = serde_json::to_vec(self).expect("strings serialize");
        let sealed = BASE64_URL_SAFE_NO_PAD.encode(vault(login_token).seal(path, &plain));
        let mut cookie = cookie(request, NOTICE, sealed);
        cookie.set_max_age(Duration::minutes(1));
        cookie
    }

    pub fn open(request: &HttpRequest, login_token: &str) -> Option<Notice> {
        let sealed = BASE64_URL_SAFE_NO_PAD.decode(read(request, NOTICE)?).ok()?;
        serde_json::from_slice(&vault(login_token).open(request.path(), &sealed).ok()?).ok()
    }

    pub fn removal(request: &HttpRequest) -> Cookie<'static> {
        removal(request, NOTICE)
    }
}
