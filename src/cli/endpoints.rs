//! `outhook endpoints`.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use clap::Subcommand;
use serde::Serialize;
use serde_json::{Map, Number, Value, json};

use super::client::{Client, WEBHOOKS};
use super::exit::BadInput;
use super::json::Json;
use super::output::{self, Output};
use super::{deliveries, input};

#[derive(Subcommand)]
pub enum Command {
    /// List the endpoints
    List {
        /// Only this tenant's
        #[arg(long)]
        tenant: Option<String>,
    },
    /// Register a URL, and show its secret once
    #[command(mut_arg("events", |events| events.required(true)))]
    Add(New),
    /// Show an endpoint's settings and health
    Show(Id),
    /// Change the settings that are given; '' or 0 clears one
    Edit {
        #[command(flatten)]
        id: Id,
        #[command(flatten)]
        changes: Changes,
    },
    /// Drop the endpoint's events for a while; only a replay sends them later
    Mute {
        #[command(flatten)]
        id: Id,
        /// A time, or a duration from now: 2026-05-23T10:00, 2h
        #[arg(long, visible_alias = "for", value_name = "TIME", value_parser = input::future_time)]
        until: String,
    },
    /// End a mute now
    Unmute(Id),
    /// Queue the endpoint's events and send nothing
    Pause(Id),
    /// End a pause, and send what was queued
    Resume(Id),
    /// Replace the secret, and show the new one once
    Rotate {
        #[command(flatten)]
        id: Id,
        #[command(flatten)]
        rotation: Rotation,
    },
    /// Send a test event, and fail unless the receiver takes it
    Test {
        #[command(flatten)]
        id: Id,
        /// Queue it, and do not wait for the result
        #[arg(long)]
        no_wait: bool,
    },
    /// Delete the endpoint; its queued deliveries become dead letters
    Remove(Id),
}

#[derive(clap::Args)]
pub struct Id {
    #[arg(value_parser = input::id)]
    endpoint_id: String,
}

impl Id {
    fn path(&self) -> String {
        format!("{WEBHOOKS}/{}", self.endpoint_id)
    }
}

#[derive(clap::Args, Serialize)]
pub struct New {
    /// Where the events are posted
    #[arg(id = "receiver_url", value_name = "URL")]
    url: String,
    /// whost, standard, standard-ed25519 or hadi [default: the server's default_profile]
    #[arg(long, value_parser = input::word)]
    profile: Option<String>,
    /// Whose events it gets; '*' is everyone's
    #[arg(long)]
    tenant: Option<String>,
    /// The signing secret [default: a new one]
    #[arg(long, allow_hyphen_values = true)]
    secret: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    settings: Settings,
}

#[derive(clap::Args, Serialize)]
pub struct Changes {
    /// Where the events are posted (--url names the Outhook server)
    #[arg(id = "receiver_url", long = "receiver-url", value_name = "URL")]
    url: Option<String>,
    /// With false, queued deliveries become dead letters and new events are dropped
    #[arg(long, value_name = "BOOL", ignore_case = true)]
    enabled: Option<bool>,
    #[command(flatten)]
    #[serde(flatten)]
    settings: Settings,
}

#[derive(clap::Args, Serialize)]
struct Settings {
    /// Event names with commas between; 'account.*' and '*' match many
    #[arg(long, alias = "event", value_name = "NAMES", value_delimiter = ',', value_parser = trimmed)]
    events: Option<Vec<String>>,
    /// A note for people
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    /// Seconds before each retry, such as 1,10,60; '' is one attempt
    #[arg(long, value_name = "SECONDS", value_parser = schedule)]
    retry_schedule: Option<Value>,
    /// How long one attempt may take, 1 to 60
    #[arg(long, value_name = "N", value_parser = number)]
    timeout_seconds: Option<Number>,
    /// Requests at once
    #[arg(long, value_name = "N", value_parser = number)]
    max_in_flight: Option<Number>,
    /// Requests a second
    #[arg(long, value_name = "N", value_parser = number)]
    rate_limit: Option<Number>,
    /// One at a time, in the order of publishing
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true", ignore_case = true)]
    ordered: Option<bool>,
    /// Only events whose data matches, such as '{"extra.plan":["pro"]}'
    #[arg(long, value_name = "JSON", value_parser = filter)]
    filter: Option<Json>,
    /// An extra request header, 'Name: value'; repeat it for more. They replace the old ones
    #[arg(long = "header", value_name = "HEADER")]
    #[serde(serialize_with = "header_object")]
    headers: Option<Vec<String>>,
    /// full, or thin to leave the data out
    #[arg(long, value_parser = input::word)]
    payload: Option<String>,
}

#[derive(clap::Args, Serialize)]
pub struct Rotation {
    /// The new secret [default: a random one]
    #[arg(long, allow_hyphen_values = true)]
    secret: Option<String>,
    /// How long the old secret signs too; not for whost [default: a day]
    #[arg(long, value_name = "N")]
    overlap_seconds: Option<u64>,
}

fn trimmed(text: &str) -> Result<String, &'static str> {
    Ok(text.trim().into())
}

fn number(text: &str) -> Result<Number, &'static str> {
    match text.trim() {
        "" => Ok(0.into()),
        digits => digits
            .parse()
            .map_err(|_| "give a number, such as 20 or 0.5"),
    }
}

fn schedule(text: &str) -> Result<Value, &'static str> {
    serde_json::from_str(&format!("[{}]", text.trim_matches(['[', ']'])))
        .map_err(|_| "give seconds with commas between, such as 1,10,60")
}

fn filter(text: &str) -> Result<Json, String> {
    input::json(if text.is_empty() { "{}" } else { text })
}

fn header_object<S: serde::Serializer>(
    lines: &Option<Vec<String>>,
    to: S,
) -> Result<S::Ok, S::Error> {
    let pair = |line: &String| {
        let (name, value) = line.split_once(':')?;
        Some((name.trim().into(), value.trim().into()))
    };
    let headers = lines.as_ref().map(|lines| {
        let given = lines.iter().filter(|line| !line.is_empty());
        given.map(pair).collect::<Option<Map<_, _>>>()
    });
    match headers {
        // The line is not quoted, since it may hold a token.
        Some(None) => Err(serde::ser::Error::custom("write --header as 'Name: value'")),
        headers => headers.serialize(to),
    }
}

/// The options that were given, as a request body.
fn given(options: &impl Serialize) -> Result<BTreeMap<String, Json>> {
    let all = serde_json::to_string(options).map_err(|error| BadInput(error.to_string()))?;
    let mut fields: BTreeMap<String, Json> = serde_json::from_str(&all)?;
    fields.retain(|_, value| !value.is_null());
    Ok(fields)
}

pub async fn run(command: Command, client: &Client, out: Output) -> Result<()> {
    let change = async |id: Id, changes: Value| {
        let endpoint = client.put(&id.path(), &changes).await?;
        out.say(
            &endpoint,
            format!("{} is {}.", id.endpoint_id, state(&endpoint)),
        )
    };
    match command {
        Command::List { tenant } => list(tenant.as_deref(), client, out).await,
        Command::Add(new) => {
            let endpoint = client.post(WEBHOOKS, &given(&new)?).await?;
            out.show(&endpoint, || {
                output::fields(&endpoint, "id url events profile tenant secret public_key")?;
                if endpoint.get("secret").is_null() {
                    return Ok(());
                }
                output::write(b"\nSave the secret: it is not shown again.\n")
            })
        }
        Command::Show(id) => show(&id, client, out).await,
        Command::Edit { id, changes } => {
            let changes = given(&changes)?;
            let advice = "nothing to change: give an option. \
                          The receiver's URL is --receiver-url; --url names the Outhook server";
            ensure!(!changes.is_empty(), BadInput(advice.into()));
            let endpoint = client.put(&id.path(), &changes).await?;
            out.show(&endpoint, || output::fields(&endpoint, SETTINGS))
        }
        Command::Mute { id, until } => change(id, json!({"muted_until": until})).await,
        Command::Unmute(id) => change(id, json!({"muted_until": ""})).await,
        Command::Pause(id) => change(id, json!({"paused": true})).await,
        Command::Resume(id) => change(id, json!({"paused": false})).await,
        Command::Rotate { id, rotation } => {
            let rotated = client
                .post(&(id.path() + "/rotate"), &given(&rotation)?)
                .await?;
            out.show(&rotated, || {
                output::fields(&rotated, "endpoint_id secret")?;
                output::write(b"\nGive the receiver this secret now: it is not shown again.\n")
            })
        }
        Command::Test { id, no_wait } => test(&id, no_wait, client, out).await,
        Command::Remove(id) => {
            let removed = client.delete(&id.path()).await?;
            out.say(
                &removed,
                format!("Removed {}. Its history stays.", id.endpoint_id),
            )
        }
    }
}

const SETTINGS: &str = "id url description events profile tenant secret public_key enabled \
    disabled_reason paused muted_until retry_schedule timeout_seconds max_in_flight rate_limit \
    ordered filter headers payload created_at updated_at";

async fn list(tenant: Option<&str>, client: &Client, out: Output) -> Result<()> {
    out.list(
        &client
            .list(WEBHOOKS, &[("tenant", tenant)], usize::MAX)
            .await?,
        "No endpoints. Add one with: outhook endpoints add URL --events '*'",
        [
            "ID",
            "URL",
            "EVENTS",
            "PROFILE",
            "TENANT",
            "STATE",
            "DESCRIPTION",
        ],
        |endpoint| {
            let events = match endpoint
                .get("events")
                .read::<Vec<String>>()
                .unwrap_or_default()
            {
                many if many.len() > 3 => format!("{} and {} more", many[0], many.len() - 1),
                few => few.join(","),
            };
            [
                endpoint.get("id").to_string(),
                endpoint.get("url").to_string(),
                events,
                endpoint.get("profile").to_string(),
                endpoint.get("tenant").to_string(),
                state(endpoint),
                endpoint.get("description").to_string(),
            ]
        },
    )
}

fn state(endpoint: &Json) -> String {
    let muted_until = endpoint.get("muted_until");
    let reasons = [
        (!endpoint.get("enabled").is_true())
            .then(|| format!("disabled ({})", endpoint.get("disabled_reason"))),
        (!muted_until.is_null()).then(|| format!("muted until {}", output::time(&muted_until))),
        endpoint.get("paused").is_true().then(|| "paused".into()),
    ];
    match Vec::from_iter(reasons.into_iter().flatten()) {
        none if none.is_empty() => "active".into(),
        reasons => reasons.join(", "),
    }
}

async fn show(id: &Id, client: &Client, out: Output) -> Result<()> {
    let endpoint = client.get(&id.path()).await?;
    if out.json {
        return out.say(&endpoint, "");
    }
    let stats = client.get(&(id.path() + "/stats")).await?;
    output::fields(&endpoint, SETTINGS)?;
    output::line("")?;
    output::fields(
        &stats,
        "backlog oldest_waiting_at waiting_on last_success_at failing_since",
    )
}

async fn test(id: &Id, no_wait: bool, client: &Client, out: Output) -> Result<()> {
    let queued = client.trigger(&(id.path() + "/test")).await?;
    let delivery_id = queued.get("delivery_id");
    if no_wait {
        return out.say(&queued, format!("Queued {delivery_id}."));
    }
    if client.get(&id.path()).await?.get("paused").is_true() {
        bail!("the endpoint is paused, so {delivery_id} waits until it is resumed");
    }
    let is_tried = |delivery: &Json| delivery.get("status").to_string() != "pending";
    let delivery = deliveries::wait(client, &delivery_id, is_tried).await?;
    let (status, result) = (
        delivery.get("status").to_string(),
        deliveries::result(&delivery),
    );
    let printed = out.say(&delivery, format!("{delivery_id}  {status}  {result}"));
    ensure!(
        status == "success",
        "the receiver did not take the test event"
    );
    printed
}
