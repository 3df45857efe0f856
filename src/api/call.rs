//! What every route goes through, idempotency included.

use std::rc::Rc;

use actix_web::http::Method;
use actix_web::{HttpRequest, HttpResponse, web};

use super::auth::full_path;
use super::input::Request;
use super::route::Route;
use super::{Api, answer};
use crate::domain::access::Caller;
use crate::domain::error::{Code, Error, Result};
use crate::domain::receipt::{IdempotencyKey, digest, in_progress};

pub async fn serve(
    api: web::Data<Api>,
    route: Rc<Route>,
    request: HttpRequest,
    payload: web::Payload,
) -> HttpResponse {
    let result = async {
        let (mut caller, body) = api.authenticate(&request, payload, route.limit).await?;
        let result = api
            .perform(&route, &request, &body.bytes, &mut caller)
            .await;
        match result {
            Err(refusal) if route.method != Method::GET => Err(api.settle(&caller, refusal).await),
            result => result,
        }
    };
    result
        .await
        .unwrap_or_else(|error| answer::refusal(error, route.validation))
}

/// Marks an idempotency key as running for as long as it lives.
struct Running<'a>(&'a Api, String);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.running_keys.lock().remove(&self.1);
    }
}

impl Api {
    async fn perform(
        &self,
        route: &Route,
        request: &HttpRequest,
        body: &[u8],
        caller: &mut Caller,
    ) -> Result<HttpResponse> {
        let store = self.service.store();
        (route.check_permission)(caller)?;
        let mut _running = None;
        if route.method != Method::GET {
            if let Some(key) = self.idempotency_key(route, request, body, caller)? {
                if !self.running_keys.lock().insert(key.hash.clone()) {
                    store.check_unanswered(&key).await?;
                    return Err(in_progress());
                }
                _running = Some(Running(self, key.hash.clone()));
                // Publishing leaves this to the writer, which checks many at once.
                // Other operations may call a receiver before they write.
                if !route.publishes {
                    store.check_unanswered(&key).await?;
                }
                caller.receipt.key = Some(key);
            }
            if !route.publishes {
                caller.receipt.quota = self.service.quota_for(caller);
            }
        }
        // No id holds a NUL, and PostgreSQL would refuse to look for one.
        let id = request
            .match_info()
            .get("id")
            .unwrap_or_default()
            .replace('\0', "\u{fffd}");
        let request = Request {
            id: &id,
            query: request.query_string(),
            body,
            http: request,
        };
        (route.handler)(&self.service, caller, request, route.success).await
    }

    fn idempotency_key(
        &self,
        route: &Route,
        request: &HttpRequest,
        body: &[u8],
        caller: &Caller,
    ) -> Result<Option<IdempotencyKey>> {
        let Some(key) = request.headers().get("idempotency-key") else {
            return match self.service.config.require_idempotency_key {
                true => Err(Code::IDEMPOTENCY_KEY_REQUIRED.because(
                    "Idempotency-Key: this server needs one on every write; send a new UUID",
                )),
                false => Ok(None),
            };
        };
        let length = String::from_utf8_lossy(key.as_bytes()).chars().count();
        if !(8..=64).contains(&length) {
            let cause = format!("Idempotency-Key: has {length} characters; use 8 to 64");
            return Err(Code::IDEMPOTENCY_KEY_INVALID.because(cause));
        }
        let hash = digest(&[caller.key_id.as_bytes(), key.as_bytes()]);
        let fingerprint = digest(&[
            route.method.as_str().as_bytes(),
            full_path(request).as_bytes(),
            body,
        ]);
        Ok(Some(IdempotencyKey {
            hash: format!("{hash:032x}"),
            slot: hash as i64,
            fingerprint: format!("{fingerprint:032x}"),
            success: route.success,
        }))
    }

    /// A write that was refused before it reached the store still spends its nonce,
    /// and its idempotency key may have an earlier answer that takes the refusal's place.
    async fn settle(&self, caller: &Caller, refusal: Error) -> Error {
        if !caller.receipt.is_unchecked() || matches!(refusal, Error::Unavailable(_)) {
            return refusal;
        }
        let (receipt, again) = (caller.receipt.without_quota(), refusal.clone());
        match self
            .service
            .store()
            .write::<()>(&receipt, async |_| Err(again))
            .await
        {
            Ok(()) | Err(Error::Unavailable(_)) => refusal,
            Err(verdict) => verdict,
        }
    }
}
