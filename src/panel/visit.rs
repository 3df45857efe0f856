//! What every page behind the sign-in goes through, and what its handler and template are given.

use std::cell::OnceCell;

use actix_web::http::Method;
use actix_web::{HttpRequest, HttpResponse, web};
use askama::Template;

use super::cookies::{self, LOGIN, Notice};
use super::form::Form;
use super::{HOME, Handler, Panel, respond, show, sign_in};
use crate::domain::access::{Allowed, Caller, Inspect, Manage, Operate, Permission};
use crate::domain::error::{Error, Result};
use crate::domain::receipt::Receipt;
use crate::service::{Login, Service};

pub struct Visit {
    panel: web::Data<Panel>,
    pub request: HttpRequest,
    pub token: String,
    pub login: Login,
    pub caller: Caller,
    pub form: Form,
    pub notice: Option<Notice>,
    refusal: OnceCell<Error>,
}

pub(super) async fn serve(
    panel: web::Data<Panel>,
    request: HttpRequest,
    payload: web::Payload,
    handler: impl Handler,
) -> HttpResponse {
    let result = async {
        let form = Form::read(&panel, &request, payload).await?;
        let token = cookies::read(&request, LOGIN).unwrap_or_default();
        let Some(login) = panel.service.login(&token).await? else {
            return Ok(sign_in::ask(&request, &form));
        };
        if request.method() == Method::POST {
            cookies::check_csrf(&request, Some(&token), &form)?;
        }
        handler(&Visit::new(panel, request, token, login, form)).await
    };
    result
        .await
        .unwrap_or_else(|error| respond::problem(&error))
}

impl Visit {
    fn new(
        panel: web::Data<Panel>,
        request: HttpRequest,
        token: String,
        login: Login,
        form: Form,
    ) -> Visit {
        let mut caller = Caller {
            key_id: login.key.id.clone(),
            scope: login.key.scope,
            tenant: login.portal_tenant.clone().or(login.key.tenant.clone()),
            via: "panel",
            address: request.peer_addr().map(|peer| peer.ip()),
            receipt: Receipt::default(),
        };
        caller.receipt.quota = panel.service.quota_for(&caller);
        Visit {
            notice: Notice::open(&request, &token),
            refusal: OnceCell::new(),
            panel,
            request,
            token,
            login,
            caller,
            form,
        }
    }

    pub fn service(&self) -> &Service {
        &self.panel.service
    }

    pub fn allowed<P: Permission>(&self) -> Result<Allowed<P>> {
        self.caller.allowed()
    }

    /// The `{id}` of the path. No id holds a NUL, and PostgreSQL would refuse to look for one.
    pub fn id(&self) -> String {
        let id = self.request.match_info().get("id");
        id.unwrap_or_default().replace('\0', "\u{fffd}")
    }

    /// The value, or else nothing, and the page that is rendered next shows why.
    pub fn accepted<T>(&self, result: Result<T>) -> Option<T> {
        result.map_err(|refusal| self.refusal.set(refusal)).ok()
    }

    pub fn render(&self, page: impl Template) -> Result<HttpResponse> {
        let mut response = respond::html_after(self.refusal.get(), page);
        if self.notice.is_some() {
            let removal = Notice::removal(&self.request);
            response
                .add_cookie(&removal)
                .expect("an empty cookie is header text");
        }
        Ok(response)
    }

    /// Ends a form with a redirect, so that reloading does not repeat it.
    pub fn go_to(&self, path: &str, notice: Notice) -> Result<HttpResponse> {
        let path = format!("{HOME}{path}");
        let cookie = notice.seal(&self.request, &self.token, &path);
        Ok(respond::redirect(&path, Some(cookie)))
    }
}

/// For templates.
impl Visit {
    pub fn csrf(&self) -> String {
        cookies::csrf_token(&self.token)
    }

    pub fn refusal(&self) -> Option<String> {
        self.refusal.get().map(show::sentence)
    }

    /// Refusals begin with the field that they are about.
    pub fn blames(&self, field: &str) -> bool {
        let blames = |error: &Error| error.to_string().split(':').next() == Some(field);
        self.refusal.get().is_some_and(blames)
    }

    /// The first step of the path after `/admin`.
    pub fn section(&self) -> &str {
        self.request.path().split('/').nth(2).unwrap_or_default()
    }

    /// Whether this page answers the form whose address ends so.
    pub fn answers(&self, action: &str) -> bool {
        self.request.path().rsplit('/').next() == Some(action)
    }

    pub fn may_manage(&self) -> bool {
        self.caller.may::<Manage>()
    }

    pub fn may_inspect(&self) -> bool {
        self.caller.may::<Inspect>()
    }

    pub fn may_operate(&self) -> bool {
        self.caller.may::<Operate>()
    }
}
