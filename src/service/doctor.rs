//! Checks a subscriber's receiver with test events.

use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::json;
use utoipa::ToSchema;

use super::Service;
use crate::dispatch::Probe;
use crate::domain::access::{Allowed, Manage};
use crate::domain::endpoint::Endpoint;
use crate::domain::error::{Error, Result};
use crate::domain::event::NewEvent;
use crate::domain::time::{self, HOUR};
use crate::store::Tx;

const PROMPT: Duration = Duration::from_secs(5);
const UNKNOWN_TYPE: &str = "outhook.doctor_unknown_type";

#[derive(Serialize, ToSchema)]
pub struct Diagnosis {
    pub passed: bool,
    pub checks: Vec<Check>,
}

#[derive(Serialize, ToSchema)]
pub struct Check {
    pub name: &'static str,
    pub passed: bool,
    /// What the receiver did.
    pub detail: String,
    /// What to change, if the check failed.
    pub advice: Option<&'static str>,
}

/// A status or the reason that there was none, and how long that took.
struct Reply(Result<u16, String>, Duration);

impl Reply {
    fn accepted(&self) -> bool {
        matches!(self.0, Ok(200..300))
    }

    fn rejected(&self) -> bool {
        matches!(self.0, Ok(300..))
    }

    fn check(&self, name: &'static str, passed: bool, advice: &'static str) -> Check {
        let detail = self
            .0
            .clone()
            .map_or_else(|cause| cause, |status| format!("HTTP {status}"));
        Check {
            name,
            passed,
            detail,
            advice: (!passed).then_some(advice),
        }
    }
}

impl Service {
    pub async fn doctor(&self, caller: &Allowed<Manage>, id: &str) -> Result<Diagnosis> {
        let endpoint = self.visible_endpoint(caller, id).await?;
        let audit = caller.did_to("webhook.receiver_checked", &endpoint, json!({}));
        let begin = async move |tx: &mut Tx| {
            tx.audit(&audit);
            Ok(())
        };
        self.store()
            .write(&caller.receipt.without_key(), begin)
            .await?;
        let checks = self.examine(&endpoint).await?;
        let diagnosis = Diagnosis {
            passed: checks.iter().all(|check| check.passed),
            checks,
        };
        self.store()
            .write(&caller.receipt.without_quota(), async |_| Ok(diagnosis))
            .await
    }

    async fn examine(&self, endpoint: &Endpoint) -> Result<Vec<Check>> {
        let (name, created_at) = (self.test_name(endpoint).await?, time::now());
        let event = |name: &str| NewEvent::test(name, None, &endpoint.id);
        let send = async |event: &NewEvent, age, forged| {
            let probe = Probe {
                event,
                created_at,
                signed_at: time::now() - age,
                forged,
            };
            let started = Instant::now();
            let status = match self.dispatcher.shared.probe(endpoint, probe).await {
                Ok(exchange) => exchange
                    .outcome
                    .map(|it| it.status)
                    .map_err(|it| it.message),
                Err(Error::Invalid(refusal)) => Err(refusal),
                Err(error) => return Err(error),
            };
            Ok(Reply(status, started.elapsed()))
        };

        let first = event(&name);
        let good = send(&first, 0, false).await?;
        if good.0.is_err() {
            let advice = "Make the URL reachable from this server, and answer within 5 s.";
            return Ok(vec![good.check("accepts a good signature", false, advice)]);
        }
        let forged = send(&event(&name), 0, true).await?;
        let old = send(&event(&name), HOUR, false).await?;
        let repeated = send(&first, 0, false).await?;
        let unknown = send(&event(UNKNOWN_TYPE), 0, false).await?;
        let slowest = [&good, &forged, &old, &repeated, &unknown]
            .map(|it| it.1)
            .into_iter()
            .max();
        let slowest = slowest.unwrap_or_default();
        Ok(vec![
            good.check(
                "accepts a good signature",
                good.accepted(),
                "Verify the raw bytes of the body, with this endpoint's current secret or key.",
            ),
            forged.check(
                "rejects a bad signature",
                forged.rejected(),
                "Verify every request's signature, and answer 401 if it does not match.",
            ),
            old.check(
                "rejects an old timestamp",
                old.rejected(),
                "Answer 401 if the signed timestamp is more than 300 s off.",
            ),
            repeated.check(
                "accepts a repeated id",
                repeated.accepted(),
                "Answer 2xx to an event id that you have seen, and skip its work.",
            ),
            unknown.check(
                "accepts an unknown type",
                unknown.accepted(),
                "Answer 2xx to event types that you do not handle; new ones get added.",
            ),
            Check {
                name: "answers within 5 s",
                passed: slowest <= PROMPT,
                detail: format!("the slowest answer took {} ms", slowest.as_millis()),
                advice: (slowest > PROMPT)
                    .then_some("Store the event, answer, and do the work afterwards."),
            },
        ])
    }
}
