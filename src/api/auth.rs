//! Who sent a request: a signed one, or one with a bearer secret.

use std::sync::Arc;

use actix_web::http::Method;
use actix_web::{HttpRequest, web};
use aws_lc_rs::constant_time::verify_slices_are_equal;
use secrecy::ExposeSecret;

use super::Api;
use super::body::{Body, Limit, discard};
use crate::domain::access::Caller;
use crate::domain::error::{Code, Error, Result};
use crate::domain::receipt::{CLOCK_TOLERANCE_SECONDS, Receipt, digest, nonce_reused};
use crate::domain::time::{self, SECOND};
use crate::signing::request_signature;
use crate::store::ApiKey;

struct Signed<'a> {
    timestamp: &'a str,
    nonce: &'a str,
    signature: &'a str,
}

fn unauthorized(message: impl Into<String>) -> Error {
    Code::UNAUTHORIZED.because(message)
}

fn header<'a>(request: &'a HttpRequest, name: &str) -> Option<&'a str> {
    request
        .headers()
        .get(name)?
        .to_str()
        .ok()
        .filter(|value| !value.is_empty())
}

pub fn full_path(request: &HttpRequest) -> &str {
    request
        .uri()
        .path_and_query()
        .map_or("/", |path| path.as_str())
}

impl Signed<'_> {
    fn read(request: &HttpRequest) -> Result<Signed<'_>> {
        let required = |name| {
            header(request, name)
                .ok_or_else(|| unauthorized(format!("{name}: is missing from the signed request")))
        };
        let timestamp = required("X-WHost-Timestamp")?;
        let now = time::now() / SECOND;
        if !timestamp
            .parse()
            .is_ok_and(|time| now.abs_diff(time) <= CLOCK_TOLERANCE_SECONDS as u64)
        {
            return Err(unauthorized(format!(
                "X-WHost-Timestamp: must be Unix seconds within {CLOCK_TOLERANCE_SECONDS} s of \
                 the server's clock, which reads {now}"
            )));
        }
        Ok(Signed {
            timestamp,
            nonce: required("X-WHost-Nonce")?,
            signature: required("X-WHost-Signature")?,
        })
    }

    fn verify(&self, request: &HttpRequest, key: &ApiKey, body: &[u8]) -> Result<()> {
        let given = hex::decode(self.signature).unwrap_or_default();
        let signs = |path| {
            let (secret, method) = (key.secret.expose_secret(), request.method().as_str());
            let expected =
                request_signature(secret, method, path, self.timestamp, self.nonce, body);
            verify_slices_are_equal(&expected, &given).is_ok()
        };
        if signs(full_path(request))
            || (request.method() == Method::GET && signs(request.uri().path()))
        {
            return Ok(());
        }
        Err(unauthorized(
            "X-WHost-Signature: does not match; sign method, path, timestamp, nonce and body, \
             joined by line feeds with none at the end",
        ))
    }
}

impl Api {
    /// Everything that can be checked before the body is read.
    async fn identify<'a>(
        &self,
        request: &'a HttpRequest,
    ) -> Result<(Arc<ApiKey>, Option<Signed<'a>>)> {
        if let Some(id) = header(request, "x-whost-key") {
            let signed = Signed::read(request)?;
            let unknown =
                || unauthorized("X-WHost-Key: no key has this id; it may have been revoked");
            return Ok((
                self.service.key_with_id(id).await?.ok_or_else(unknown)?,
                Some(signed),
            ));
        }
        let bearer = header(request, "authorization").and_then(|value| value.split_once(' '));
        let Some((_, secret)) = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        else {
            return Err(unauthorized(
                "this route needs an API key; send Authorization: Bearer <secret>, \
                 or sign the request with X-WHost-Key",
            ));
        };
        let unknown =
            || unauthorized("Authorization: no key has this secret; it may have been revoked");
        Ok((
            self.service
                .key_with_secret(secret.trim())
                .await?
                .ok_or_else(unknown)?,
            None,
        ))
    }

    /// A write's nonce is in the caller's receipt, for the store to spend.
    pub(super) async fn authenticate(
        &self,
        request: &HttpRequest,
        payload: web::Payload,
        limit: Limit,
    ) -> Result<(Caller, Body<'_>)> {
        let (key, signed) = match self.identify(request).await {
            Ok(identity) => identity,
            Err(refusal) => {
                discard(payload).await;
                return Err(refusal);
            }
        };
        let body = self
            .body_budget
            .read(request, payload, limit, &self.service.config)
            .await?;
        let mut receipt = Receipt::default();
        if let Some(signed) = &signed {
            signed.verify(request, &key, &body.bytes)?;
            let nonce = digest(&[key.id.as_bytes(), signed.nonce.as_bytes()]) as i64;
            let nonces = &self.service.store().nonces;
            let is_new = match *request.method() {
                Method::GET => nonces.spend(nonce),
                _ => !nonces.is_spent(nonce),
            };
            if !is_new {
                return Err(nonce_reused());
            }
            receipt.nonce = Some(nonce);
        }
        let caller = Caller {
            key_id: key.id.clone(),
            scope: key.scope,
            tenant: key.tenant.clone(),
            via: if signed.is_some() { "hmac" } else { "bearer" },
            address: request.peer_addr().map(|peer| peer.ip()),
            receipt,
        };
        Ok((caller, body))
    }
}
