//! Between an endpoint's settings and the text in its form.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::form::{Form, number};
use crate::domain::catalog::{EventType, is_operational};
use crate::domain::endpoint_input::EndpointInput;
use crate::domain::error::{Result, invalid};
use crate::domain::text::quoted;
use crate::service::EndpointView;

/// An empty field means the profile's schedule, so an empty schedule needs a word.
const NO_RETRIES: &str = "none";

pub struct EventGroup {
    /// The names' first word.
    pub name: String,
    /// Like `account.*`, if that takes in all of them.
    pub wildcard: Option<String>,
    pub events: Vec<EventType>,
}

/// The catalog by first word, with any pattern in the form that it does not offer.
pub fn event_groups(mut catalog: Vec<EventType>, form: &Form, is_tenant: bool) -> Vec<EventGroup> {
    let first_word = |name: &str| name.split('.').next().unwrap_or_default().to_owned();
    // Outhook's own events have no tenant, so they never reach a tenant's endpoint.
    catalog.retain(|it| !(is_tenant && is_operational(&it.name)));
    for pattern in form.all("events") {
        let is_offered =
            |it: &EventType| it.name == pattern || format!("{}.*", first_word(&it.name)) == pattern;
        if pattern != "*" && !catalog.iter().any(is_offered) {
            let (name, description) = (pattern.to_owned(), String::new());
            catalog.push(EventType { name, description });
        }
    }
    let mut groups: BTreeMap<String, Vec<EventType>> = BTreeMap::new();
    for event in catalog {
        groups
            .entry(first_word(&event.name))
            .or_default()
            .push(event);
    }
    let group = |(name, events): (String, Vec<EventType>)| EventGroup {
        wildcard: events
            .iter()
            .any(|it| it.name != name)
            .then(|| format!("{name}.*")),
        name,
        events,
    };
    groups.into_iter().map(group).collect()
}

pub fn schedule_text(endpoint: &EndpointView) -> String {
    let waits: Vec<_> = endpoint
        .retry_schedule
        .iter()
        .map(|it| it.0.to_string())
        .collect();
    if waits.is_empty() {
        NO_RETRIES.into()
    } else {
        waits.join(", ")
    }
}

pub fn filter_text(endpoint: &EndpointView) -> Option<String> {
    endpoint
        .filter
        .as_ref()
        .map(|filter| json!(filter).to_string())
}

pub fn filled_in(endpoint: &EndpointView) -> Form {
    let mut form = Form::default();
    let headers = endpoint.headers.iter().flatten();
    let headers: String = headers
        .map(|(name, value)| format!("{name}: {value}\n"))
        .collect();
    form.add("url", &endpoint.url);
    form.add("description", &endpoint.description);
    form.add("retry_schedule", schedule_text(endpoint));
    form.add("timeout_seconds", endpoint.timeout_seconds.0.to_string());
    form.add("max_in_flight", endpoint.max_in_flight.to_string());
    form.add(
        "rate_limit",
        endpoint
            .rate_limit
            .map(|it| it.0.to_string())
            .unwrap_or_default(),
    );
    form.add("payload", endpoint.payload.name());
    form.add("ordered", if endpoint.ordered { "true" } else { "" });
    form.add("filter", filter_text(endpoint).unwrap_or_default());
    form.add("headers", headers);
    for pattern in &endpoint.events {
        form.add("events", pattern);
    }
    form
}

/// Only the fields that differ, so that the audit log names what was really changed.
pub fn changes(before: &Form, after: &Form) -> Result<EndpointInput> {
    let changed = |name| Some(after.text(name).to_owned()).filter(|text| text != before.text(name));
    // The operation takes an empty value to mean "back to the default".
    let parsed = |name, parse: fn(&str, &str) -> Result<Value>| {
        let parse = |text: String| {
            if text.is_empty() {
                Ok(json!(""))
            } else {
                parse(name, &text)
            }
        };
        changed(name).map(parse).transpose()
    };
    let numeric = |name| parsed(name, |name, text| number(name, text).map(Value::from));
    // The first name is that of test events, so those that stay keep their order.
    let (old, mut events) = (before.all("events"), after.all("events"));
    events.sort_by_key(|name| old.iter().position(|it| it == name).unwrap_or(old.len()));
    Ok(EndpointInput {
        url: changed("url"),
        events: (events != old).then(|| events.into_iter().map(String::from).collect()),
        description: changed("description"),
        secret: after.given("secret"),
        profile: after.given("profile"),
        tenant: after.given("tenant"),
        ordered: changed("ordered").map(|text| !text.is_empty()),
        retry_schedule: parsed("retry_schedule", schedule)?,
        timeout_seconds: numeric("timeout_seconds")?,
        max_in_flight: numeric("max_in_flight")?,
        rate_limit: numeric("rate_limit")?,
        filter: parsed("filter", filter)?,
        headers: parsed("headers", headers)?,
        payload: changed("payload").map(Value::from),
        ..EndpointInput::default()
    })
}

fn schedule(field: &str, text: &str) -> Result<Value> {
    if text.eq_ignore_ascii_case(NO_RETRIES) {
        return Ok(json!([]));
    }
    let waits = text
        .split([',', ' ', '[', ']'])
        .filter(|wait| !wait.is_empty());
    waits.map(|wait| number(field, wait)).collect()
}

fn filter(field: &str, text: &str) -> Result<Value> {
    let example = r#"{"extra.plan":["pro"]}"#;
    serde_json::from_str(text).map_err(|cause| {
        invalid(
            field,
            format!("is not JSON ({cause}); write it like {example}"),
        )
    })
}

fn headers(field: &str, text: &str) -> Result<Value> {
    let mut headers = Map::new();
    for (line, number) in text
        .lines()
        .zip(1..)
        .filter(|(line, _)| !line.trim().is_empty())
    {
        let no_colon = || {
            invalid(
                field,
                format!("line {number} has no colon; write Name: value"),
            )
        };
        let (name, value) = line.split_once(':').ok_or_else(no_colon)?;
        if headers
            .insert(name.trim().into(), value.trim().into())
            .is_some()
        {
            return Err(invalid(
                field,
                format!("{} is given twice; keep one", quoted(name)),
            ));
        }
    }
    Ok(headers.into())
}
