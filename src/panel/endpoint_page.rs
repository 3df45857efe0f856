//! One endpoint's page, and the buttons on it.

use actix_web::HttpResponse;
use askama::Template;

use super::chart::Chart;
use super::cookies::Notice;
use super::deliveries::await_first_attempt;
use super::endpoint_form::{filter_text, schedule_text};
use super::visit::Visit;
use super::{HOME, respond, show};
use crate::domain::delivery::Status;
use crate::domain::endpoint_input::EndpointInput;
use crate::domain::error::{Result, invalid};
use crate::domain::paging::Paging;
use crate::domain::profile::Profile;
use crate::domain::text::choose;
use crate::domain::time::{self, DAY, Iso, MINUTE};
use crate::service::{DeliveryFilter, Diagnosis, EndpointView, ReplayInput, RotateInput};
use crate::store::{DeliveryDetail, DeliveryRecord, EndpointStats, ReplayCount};

const RECENT_DELIVERIES: i64 = 8;

/// What a button found out, shown above the rest.
enum Finding {
    Nothing,
    Test(Box<DeliveryDetail>),
    Diagnosis(Diagnosis),
    DryRun(ReplayCount),
}

#[derive(Template)]
#[template(path = "endpoint.html")]
struct EndpointPage<'a> {
    v: &'a Visit,
    endpoint: EndpointView,
    stats: EndpointStats,
    chart: Chart,
    recent: Vec<DeliveryRecord>,
    finding: Finding,
}

impl EndpointPage<'_> {
    /// Whether it takes tests and replays.
    fn is_open(&self) -> bool {
        self.endpoint.enabled && self.endpoint.muted_until.is_none()
    }

    fn replay_since(&self) -> String {
        let a_day_ago = Iso((time::now() - DAY) / MINUTE * MINUTE);
        self.v
            .form
            .given("since")
            .unwrap_or(show::field_time(a_day_ago))
    }

    fn replays(&self, kind: &str) -> bool {
        !self.v.answers("replay") || self.v.form.has("include", kind)
    }
}

async fn page(v: &Visit, finding: Finding) -> Result<HttpResponse> {
    let (service, reader, id) = (v.service(), v.allowed()?, v.id());
    let endpoint = service.endpoint(&reader, &id).await?;
    let stats = service.stats(&reader, &id).await?;
    let filter = DeliveryFilter {
        endpoint_id: Some(id),
        ..DeliveryFilter::default()
    };
    let few = Paging {
        limit: RECENT_DELIVERIES,
        ..Paging::default()
    };
    v.render(EndpointPage {
        v,
        endpoint,
        chart: Chart::of(&stats.hours),
        stats,
        recent: service.deliveries(&reader, filter, few).await?.items,
        finding,
    })
}

/// Back to the page: with the notice, or with the refusal and what was typed.
async fn conclude(v: &Visit, result: Result<Notice>) -> Result<HttpResponse> {
    match v.accepted(result) {
        Some(notice) => v.go_to(&format!("/webhooks/{}", v.id()), notice),
        None => page(v, Finding::Nothing).await,
    }
}

pub async fn show(v: &Visit) -> Result<HttpResponse> {
    let test = match v.form.given("test") {
        Some(id) => v.accepted(v.service().delivery(&v.allowed()?, &id).await),
        None => None,
    };
    let test = test.filter(|test| test.record.endpoint_id == v.id());
    page(
        v,
        test.map(Box::new).map_or(Finding::Nothing, Finding::Test),
    )
    .await
}

fn mute_end(v: &Visit) -> Result<String> {
    let until = v.form.given("muted_until");
    let until =
        until.ok_or_else(|| invalid("muted_until", "is empty; choose when the mute ends"))?;
    let now = time::now();
    if time::parse("muted_until", &until)? <= now {
        let cause = format!("has passed; it is now {} UTC", show::exact(Iso(now)));
        return Err(invalid("muted_until", cause));
    }
    Ok(until)
}

pub async fn change_state(v: &Visit) -> Result<HttpResponse> {
    let manager = v.allowed()?;
    let changed = async {
        let mut input = EndpointInput::default();
        let states = [
            "paused", "resumed", "disabled", "enabled", "muted", "unmuted",
        ];
        let state = choose("state", v.form.text("state"), &states, |it| it)?;
        match state {
            "paused" | "resumed" => input.paused = Some(state == "paused"),
            "disabled" | "enabled" => input.enabled = Some(state == "enabled"),
            "muted" => input.muted_until = Some(mute_end(v)?.into()),
            _ => input.muted_until = Some("".into()),
        }
        v.service().update(&manager, &v.id(), input).await?;
        Ok(Notice::done(format!("The endpoint was {state}.")))
    };
    conclude(v, changed.await).await
}

pub async fn rotate(v: &Visit) -> Result<HttpResponse> {
    let manager = v.allowed()?;
    let rotated = async {
        let input = RotateInput {
            secret: v.form.given("secret"),
            overlap_seconds: v.form.number("overlap_seconds")?,
        };
        let secret = v.service().rotate(&manager, &v.id(), input).await?.secret;
        let advice = "Give it to your receiver now: new deliveries are signed with it.";
        Ok(Notice::secret("Webhook secret rotated", advice, secret))
    };
    conclude(v, rotated.await).await
}

pub async fn test(v: &Visit) -> Result<HttpResponse> {
    let Some(queued) = v.accepted(v.service().fire_test(&v.allowed()?, &v.id()).await) else {
        return page(v, Finding::Nothing).await;
    };
    await_first_attempt(v, queued.delivery_id).await?;
    let result = format!("{HOME}/webhooks/{}?test={}", v.id(), queued.delivery_id);
    Ok(respond::redirect(&result, None))
}

pub async fn doctor(v: &Visit) -> Result<HttpResponse> {
    let diagnosis = v.accepted(v.service().doctor(&v.allowed()?, &v.id()).await);
    page(v, diagnosis.map_or(Finding::Nothing, Finding::Diagnosis)).await
}

/// Only counts, until the form that shows the count is sent.
pub async fn replay(v: &Visit) -> Result<HttpResponse> {
    let is_confirmed = v.form.has("confirmed", "true");
    let input = ReplayInput {
        since: v.form.text("since").into(),
        until: v.form.given("until"),
        include: Some(
            v.form
                .all("include")
                .into_iter()
                .map(String::from)
                .collect(),
        ),
        dry_run: Some(!is_confirmed),
    };
    match v.service().replay(&v.allowed()?, &v.id(), input).await {
        Ok(count) if !is_confirmed => page(v, Finding::DryRun(count)).await,
        result => {
            let queued = result.map(|count| show::counted(count.queued, "event", "events"));
            conclude(
                v,
                queued.map(|events| Notice::done(format!("The replay queued {events}."))),
            )
            .await
        }
    }
}

pub async fn delete(v: &Visit) -> Result<HttpResponse> {
    match v.accepted(v.service().delete(&v.allowed()?, &v.id()).await) {
        Some(_) => v.go_to(
            "/webhooks",
            Notice::done("The endpoint was deleted. Its history stays."),
        ),
        None => page(v, Finding::Nothing).await,
    }
}
