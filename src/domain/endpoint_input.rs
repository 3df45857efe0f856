//! The fields of a create or update request, and how they change an endpoint.

use std::collections::{BTreeMap, HashSet};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::endpoint::{DEFAULT_MAX_IN_FLIGHT, Endpoint};
use super::error::{Result, invalid};
use super::json::Fields;
use super::profile::{PayloadKind, Profile};
use super::routing::{DisabledReason, Filter};
use super::secrets::is_masked;
use super::target::{Target, unmask};
use super::text::{check_description, choose, quoted};
use super::time::{self, Micros};

pub const MASKED_HEADER: &str = "********";

const MAX_RETRIES: usize = 50;
const MAX_WAIT_SECONDS: f64 = 365.0 * 86_400.0;
const MAX_HEADER_BYTES: usize = 16 * 1024;
const MAX_FILTER_PATHS: usize = 32;

/// A field that is null or absent changes nothing; `""`, `{}` or `0` clears an optional one.
#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct EndpointInput {
    /// Required on create.
    pub url: Option<String>,
    /// Catalog names, `account.*` or `*`. Required on create.
    pub events: Option<Vec<String>>,
    pub description: Option<String>,
    pub enabled: Option<bool>,
    /// Only on create; rotate changes it.
    pub secret: Option<String>,
    /// Only on create.
    #[schema(value_type = Option<Profile>)]
    pub profile: Option<String>,
    /// Only on create. `*` gets every tenant's events.
    pub tenant: Option<String>,
    #[schema(value_type = Option<String>)]
    pub muted_until: Option<Value>,
    pub paused: Option<bool>,
    pub ordered: Option<bool>,
    /// Seconds before each retry.
    #[schema(value_type = Option<Vec<f64>>)]
    pub retry_schedule: Option<Value>,
    #[schema(value_type = Option<f64>)]
    pub timeout_seconds: Option<Value>,
    #[schema(value_type = Option<u32>)]
    pub max_in_flight: Option<Value>,
    /// Requests a second.
    #[schema(value_type = Option<f64>)]
    pub rate_limit: Option<Value>,
    /// Dotted paths in `data`, each with a list of the values that it may hold.
    #[schema(value_type = Option<BTreeMap<String, Vec<Value>>>)]
    pub filter: Option<Value>,
    #[schema(value_type = Option<BTreeMap<String, String>>)]
    pub headers: Option<Value>,
    #[schema(value_type = Option<PayloadKind>)]
    pub payload: Option<Value>,
}

impl Fields for EndpointInput {
    const READ_ONLY: &[&str] = &[
        "id",
        "created_at",
        "updated_at",
        "disabled_reason",
        "public_key",
    ];
}

impl EndpointInput {
    pub fn profile(&self) -> Result<Option<Profile>> {
        let given = self.profile.as_deref().filter(|name| !name.is_empty());
        given
            .map(|name| choose("profile", name, &Profile::ALL, Profile::name))
            .transpose()
    }

    /// The names of the fields given, for the audit log.
    pub fn given(&self) -> Vec<String> {
        let Ok(Value::Object(fields)) = serde_json::to_value(self) else {
            return Vec::new();
        };
        fields
            .into_iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(name, _)| name)
            .collect()
    }

    /// An update may repeat what was fixed at creation, but not change it.
    pub fn check_fixed_fields(&self, endpoint: &Endpoint) -> Result<()> {
        let fixed = "is fixed at creation; register a new endpoint to change it";
        if self
            .profile()?
            .is_some_and(|profile| profile != endpoint.profile)
        {
            return Err(invalid("profile", fixed));
        }
        let tenant = endpoint.tenant.as_deref().unwrap_or("");
        if self.tenant.as_deref().is_some_and(|given| given != tenant) {
            return Err(invalid("tenant", fixed));
        }
        let current = endpoint.private.secrets.current().unwrap_or("");
        if self
            .secret
            .as_deref()
            .is_some_and(|given| !is_masked(given) && given != current)
        {
            return Err(invalid(
                "secret",
                "cannot be edited; POST to /rotate to change it",
            ));
        }
        Ok(())
    }

    pub fn apply(&self, endpoint: &mut Endpoint, now: Micros) -> Result<()> {
        if let Some(url) = &self.url {
            set_url(endpoint, url.trim())?;
        }
        if let Some(description) = &self.description {
            check_description(description)?;
            endpoint.description.clone_from(description);
        }
        if let Some(value) = &self.headers {
            let given = read(
                "headers",
                value,
                "an object of header names and text values",
            )?;
            endpoint.private.headers = headers(given.unwrap_or_default(), endpoint)?;
        }
        let (was_silent, sending_since) =
            (endpoint.silent_until() > now, endpoint.sending_since(now));
        self.apply_routing(endpoint)?;
        self.apply_sending(endpoint)?;
        endpoint.enabled_at = if was_silent { now } else { sending_since };
        endpoint.updated_at = now;
        Ok(())
    }

    fn apply_routing(&self, endpoint: &mut Endpoint) -> Result<()> {
        let routing = &mut endpoint.routing;
        if let Some(events) = &self.events {
            let mut seen = HashSet::new();
            let distinct = events.iter().filter(|pattern| seen.insert(*pattern));
            routing.events = distinct.cloned().collect();
            routing.events.shrink_to_fit();
        }
        if routing.events.is_empty() {
            return Err(invalid(
                "events",
                "needs at least one name from the catalog, or \"*\"",
            ));
        }
        match (self.enabled, routing.disabled) {
            (Some(true), _) => routing.disabled = None,
            (Some(false), None) => routing.disabled = Some(DisabledReason::Operator),
            _ => {}
        }
        if let Some(value) = &self.muted_until {
            let text: Option<String> =
                read("muted_until", value, "a time, or \"\" to end the mute")?;
            routing.muted_until = text
                .map(|text| time::parse("muted_until", &text))
                .transpose()?;
        }
        if let Some(value) = &self.filter {
            let shape = r#"an object of dotted paths and lists, like {"extra.plan":["pro"]}"#;
            routing.filter = read("filter", value, shape)?.unwrap_or_default();
            check_filter(&routing.filter)?;
        }
        Ok(())
    }

    fn apply_sending(&self, endpoint: &mut Endpoint) -> Result<()> {
        let rules = endpoint.profile.rules();
        endpoint.paused = self.paused.unwrap_or(endpoint.paused);
        endpoint.ordered = self.ordered.unwrap_or(endpoint.ordered);
        if let Some(value) = &self.retry_schedule {
            let shape = format!(
                "a list of at most {MAX_RETRIES} waits, each 0 to {MAX_WAIT_SECONDS} seconds"
            );
            let waits: Option<Vec<f64>> = read("retry_schedule", value, &shape)?;
            let in_range = |wait: &f64| (0.0..=MAX_WAIT_SECONDS).contains(wait);
            if waits
                .as_ref()
                .is_some_and(|w| w.len() > MAX_RETRIES || !w.iter().all(in_range))
            {
                return Err(invalid("retry_schedule", format!("must be {shape}")));
            }
            // A fetched endpoint shows the default; sent back, that keeps its jitter.
            endpoint.retry_schedule = waits.filter(|waits| waits != rules.waits);
        }
        if let Some(value) = &self.timeout_seconds {
            endpoint.timeout_seconds = number("timeout_seconds", value, 1.0, 60.0)?;
        }
        if let Some(value) = &self.rate_limit {
            endpoint.rate_limit = number("rate_limit", value, 0.0001, 1_000_000.0)?;
        }
        if let Some(value) = &self.max_in_flight {
            endpoint.max_in_flight = match number("max_in_flight", value, 1.0, 1024.0)? {
                Some(count) if count.fract() == 0.0 => count as usize,
                Some(_) => return Err(invalid("max_in_flight", "must be a whole number")),
                None => DEFAULT_MAX_IN_FLIGHT,
            };
        }
        if let Some(value) = &self.payload {
            endpoint.payload = match read::<String>("payload", value, "\"full\" or \"thin\"")? {
                Some(name) => choose("payload", &name, &PayloadKind::ALL, PayloadKind::name)?,
                None => rules.payload,
            };
            if endpoint.payload == PayloadKind::Full && rules.payload == PayloadKind::Thin {
                let profile = endpoint.profile.name();
                return Err(invalid(
                    "payload",
                    format!("the {profile} profile is always thin"),
                ));
            }
        }
        Ok(())
    }
}

/// Reads an optional field; an empty value is `None`.
fn read<T: DeserializeOwned>(field: &str, value: &Value, shape: &str) -> Result<Option<T>> {
    let is_empty_object = value.as_object().is_some_and(|object| object.is_empty());
    if value == "" || value.as_f64() == Some(0.0) || is_empty_object {
        return Ok(None);
    }
    T::deserialize(value)
        .map(Some)
        .map_err(|_| invalid(field, format!("must be {shape}")))
}

fn number(field: &str, value: &Value, least: f64, most: f64) -> Result<Option<f64>> {
    let shape = format!("a number from {least} to {most}, or 0 for the default");
    match read(field, value, &shape)? {
        Some(number) if !(least..=most).contains(&number) => {
            Err(invalid(field, format!("must be {shape}")))
        }
        number => Ok(number),
    }
}

fn set_url(endpoint: &mut Endpoint, url: &str) -> Result<()> {
    let url = &*unmask(url, &endpoint.private.url);
    if url == endpoint.private.url && !url.is_empty() {
        return Ok(());
    }
    let target = Target::parse(url).map_err(|cause| invalid("url", cause))?;
    if target.masked() == url && url.contains("****@") {
        return Err(invalid(
            "url",
            "holds masked credentials; write them out when the scheme, user, host or port changes",
        ));
    }
    endpoint.private.url = url.to_owned();
    endpoint.url_version += 1;
    Ok(())
}

fn check_filter(filter: &Filter) -> Result<()> {
    if filter.len() > MAX_FILTER_PATHS {
        return Err(invalid(
            "filter",
            format!("may have at most {MAX_FILTER_PATHS} paths"),
        ));
    }
    for (path, values) in filter {
        let cause = if path.split('.').any(str::is_empty) {
            "is not a dotted path like extra.plan"
        } else if values.is_empty() {
            "lists no values, so nothing could pass; add one"
        } else if values
            .iter()
            .any(|value| value.is_array() || value.is_object())
        {
            "may list only strings, numbers, booleans and null"
        } else if values.iter().any(is_rounded) {
            "lists a number too large to compare exactly; publish such ids as strings"
        } else {
            continue;
        };
        return Err(invalid("filter", format!("{} {cause}", quoted(path))));
    }
    Ok(())
}

fn is_rounded(value: &Value) -> bool {
    value.is_f64() && value.as_f64().is_some_and(|it| it.abs() >= 2f64.powi(53))
}

fn is_reserved_header(lower_case: &str) -> bool {
    const EXACT: &str = "host connection content-length content-type content-encoding expect \
        keep-alive proxy-connection te trailer transfer-encoding upgrade \
        webhook-id webhook-timestamp webhook-signature webhook-key-id";
    EXACT.split(' ').any(|name| name == lower_case) || lower_case.starts_with("x-whost-webhook-")
}

fn headers(
    given: BTreeMap<String, String>,
    endpoint: &Endpoint,
) -> Result<BTreeMap<String, String>> {
    let is_token = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
    let find = |headers: &BTreeMap<String, String>, name: &str| {
        let mut headers = headers.iter();
        headers
            .find(|(other, _)| other.eq_ignore_ascii_case(name))
            .map(|(_, value)| value.clone())
    };
    if given
        .iter()
        .map(|(name, value)| name.len() + value.len())
        .sum::<usize>()
        > MAX_HEADER_BYTES
    {
        return Err(invalid(
            "headers",
            format!("may have {MAX_HEADER_BYTES} bytes in all"),
        ));
    }
    let mut checked = BTreeMap::new();
    for (name, value) in given {
        let refuse = |cause| invalid("headers", format!("{} {cause}", quoted(&name)));
        if name.is_empty() || !name.bytes().all(is_token) {
            return Err(refuse(
                "is not a header name; use letters, digits and dashes",
            ));
        } else if is_reserved_header(&name.to_ascii_lowercase()) {
            return Err(refuse("is set by Outhook itself; remove it"));
        } else if value.chars().any(|c| c.is_control() && c != '\t') {
            return Err(refuse(
                "has a line break or control character in its value; remove it",
            ));
        } else if find(&checked, &name).is_some() {
            return Err(refuse("is given twice; keep one"));
        }
        let value = match value.as_str() {
            MASKED_HEADER => find(&endpoint.private.headers, &name)
                .ok_or_else(|| refuse("is masked but has no stored value; write it out"))?,
            _ => value,
        };
        checked.insert(name, value);
    }
    Ok(checked)
}
