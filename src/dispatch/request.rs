//! Building a signed request, for deliveries and for tests that are sent on the spot.

use std::sync::Arc;

use awc::http::header::{HeaderName, HeaderValue};
use bytes::Bytes;

use super::Shared;
use crate::domain::endpoint::Endpoint;
use crate::domain::error::{Error, Result, invalid};
use crate::domain::event::{Envelope, NewEvent};
use crate::domain::ids::new_id;
use crate::domain::profile::Profile;
use crate::domain::target::Target;
use crate::domain::time::{self, Micros, SECOND};
use crate::outbound::{Addresses, Exchange, LocalFault, Refusal};
use crate::signing::{Message, Scheme};

/// A test event for one request outside the queue.
pub struct Probe<'a> {
    pub event: &'a NewEvent,
    pub created_at: Micros,
    pub signed_at: Micros,
    /// The signature is of another body.
    pub forged: bool,
}

impl Shared {
    /// Fails when the HSM is away.
    pub(super) async fn headers(
        &self,
        endpoint: &Endpoint,
        secret_version: i64,
        message: &Message<'_>,
    ) -> Result<Vec<(HeaderName, HeaderValue)>, String> {
        let secrets = &endpoint.private.secrets;
        let overlapping;
        let scheme = match endpoint.profile {
            Profile::Whost => Scheme::Whost {
                secret: secrets
                    .bound(secret_version)
                    .ok_or("the endpoint has no secret")?,
            },
            Profile::Standard => {
                overlapping = secrets.overlapping(secret_version, time::now());
                Scheme::Standard {
                    secrets: &overlapping,
                }
            }
            Profile::StandardEd25519 => Scheme::Ed25519,
            Profile::Hadi => Scheme::Es256,
        };
        let mut headers = self.signer.sign(scheme, message).await?;
        for (name, value) in &endpoint.private.headers {
            let name = HeaderName::try_from(name).map_err(|error| error.to_string())?;
            let value =
                HeaderValue::from_bytes(value.as_bytes()).map_err(|error| error.to_string())?;
            // Only `User-Agent` can be there already.
            headers.retain(|(other, _)| *other != name);
            headers.push((name, value));
        }
        Ok(headers)
    }

    pub(super) async fn approve(
        &self,
        endpoint: &Endpoint,
        target: &Target,
    ) -> Result<Addresses, Refusal> {
        self.outbound
            .approve(target, endpoint.owner(), endpoint.profile.rules().vets_url)
            .await
    }

    /// Puts an endpoint's URL through the guard, for someone who is waiting for the answer.
    pub async fn check_url(&self, endpoint: &Endpoint) -> Result<Addresses> {
        self.approve(endpoint, &endpoint.target()?)
            .await
            .map_err(|refusal| match refusal {
                Refusal::Local(cause) => Error::Unavailable(cause),
                refusal => invalid("url", refusal),
            })
    }

    pub async fn probe(&self, endpoint: &Endpoint, probe: Probe<'_>) -> Result<Exchange> {
        let addresses = self.check_url(endpoint).await?;
        let NewEvent { id, name, data, .. } = probe.event;
        let envelope = Envelope {
            id,
            name,
            created_at: probe.created_at,
            data,
        };
        let body = Bytes::from(envelope.render(endpoint.profile, endpoint.payload));
        let message = Message {
            endpoint_id: &endpoint.id,
            event_id: id,
            event_type: name,
            delivery_id: &new_id("dlv"),
            timestamp: probe.signed_at / SECOND,
            body: if probe.forged { b"{}" } else { &body },
        };
        let secret_version = endpoint.private.secrets.current_version();
        let headers = self
            .headers(endpoint, secret_version, &message)
            .await
            .map_err(Error::Unavailable)?;
        let mut line = self
            .outbound
            .line(&Arc::new(endpoint.target()?), &addresses);
        let exchange = line.post(&headers, body, endpoint.timeout()).await;
        exchange.map_err(|LocalFault(cause)| Error::Unavailable(cause))
    }
}
