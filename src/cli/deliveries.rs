//! `outhook deliveries` and `outhook replay`.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::Subcommand;
use serde::Serialize;

use super::client::{Client, DELIVERIES, Filter, WEBHOOKS};
use super::json::Json;
use super::output::{self, Output};
use super::{input, tail};

/// The longest time-out of an attempt, and a little more.
const LONGEST_WAIT: Duration = Duration::from_secs(65);

#[derive(Subcommand)]
pub enum Command {
    /// List deliveries, newest first
    List {
        #[command(flatten)]
        selection: Selection,
        /// From this time, or this long ago: 2026-05-23T10:00, 2h
        #[arg(long, value_name = "TIME", value_parser = input::past_time)]
        since: Option<String>,
        /// Up to this time, or this long ago
        #[arg(long, value_name = "TIME", value_parser = input::past_time)]
        until: Option<String>,
        /// Show at most this many
        #[arg(long, default_value = "50")]
        limit: std::num::NonZeroUsize,
    },
    /// Show one delivery with its payload and every attempt
    Show {
        #[arg(value_parser = input::id)]
        delivery_id: String,
    },
    /// Send a delivery's event to its endpoint again
    Retry {
        #[arg(value_parser = input::id)]
        delivery_id: String,
    },
    /// Print the latest deliveries, then each new one and each change, until Ctrl-C
    Tail(Selection),
}

#[derive(clap::Args)]
pub struct Selection {
    /// Only to this endpoint
    #[arg(long, value_name = "ENDPOINT_ID", value_parser = input::id)]
    endpoint: Option<String>,
    /// pending, success, failed or dead_letter
    #[arg(long, value_parser = status)]
    pub status: Option<String>,
    /// Only events of this name
    #[arg(long, value_name = "NAME")]
    event_type: Option<String>,
    /// Only this event
    #[arg(long, value_parser = input::id)]
    event_id: Option<String>,
    /// Only this tenant's
    #[arg(long)]
    tenant: Option<String>,
}

fn status(text: &str) -> Result<String, &'static str> {
    input::word(&text.replace('-', "_"))
}

impl Selection {
    pub fn filters<'a>(&'a self, status: Option<&'a str>) -> Vec<Filter<'a>> {
        vec![
            ("endpoint_id", self.endpoint.as_deref()),
            ("event_type", self.event_type.as_deref()),
            ("event_id", self.event_id.as_deref()),
            ("tenant", self.tenant.as_deref()),
            ("status", status),
        ]
    }
}

pub async fn run(command: Command, client: &Client, out: Output) -> Result<()> {
    match command {
        Command::List {
            selection,
            since,
            until,
            limit,
        } => {
            let mut filters = selection.filters(selection.status.as_deref());
            filters.extend([("since", since.as_deref()), ("until", until.as_deref())]);
            out.list(
                &client.list(DELIVERIES, &filters, limit.get()).await?,
                "No deliveries match.",
                [
                    "CREATED",
                    "ID",
                    "EVENT",
                    "ENDPOINT",
                    "STATUS",
                    "ATTEMPTS",
                    "LAST RESULT",
                ],
                |delivery| {
                    [
                        output::time(&delivery.get("created_at")),
                        delivery.get("delivery_id").to_string(),
                        delivery.get("event_type").to_string(),
                        delivery.get("endpoint_id").to_string(),
                        delivery.get("status").to_string(),
                        delivery.get("attempts").to_string(),
                        result(delivery),
                    ]
                },
            )
        }
        Command::Show { delivery_id } => {
            let delivery = client.get(&format!("{DELIVERIES}/{delivery_id}")).await?;
            out.show(&delivery, || describe(&delivery))
        }
        Command::Retry { delivery_id } => {
            let queued = client
                .trigger(&format!("{DELIVERIES}/{delivery_id}/retry"))
                .await?;
            let (event, delivery) = (queued.get("event_id"), queued.get("delivery_id"));
            out.say(&queued, format!("Queued {event} again as {delivery}."))
        }
        Command::Tail(selection) => tail::run(&selection, client, out).await,
    }
}

/// Fetches a delivery until `is_ready` says so.
pub async fn wait(client: &Client, id: &Json, is_ready: fn(&Json) -> bool) -> Result<Json> {
    let started = Instant::now();
    loop {
        let delivery = client.get(&format!("{DELIVERIES}/{id}")).await?;
        if is_ready(&delivery) {
            return Ok(delivery);
        }
        ensure!(
            started.elapsed() < LONGEST_WAIT,
            "{id} is still waiting; look again with: outhook deliveries show {id}"
        );
        actix_rt::time::sleep(Duration::from_millis(100)).await;
    }
}

/// What came of a delivery's last attempt, or of one attempt.
pub fn result(record: &Json) -> String {
    match record.get("error").read() {
        Some(error) => error,
        None => match record.get("response_status").read::<u16>() {
            Some(status) => format!("HTTP {status}"),
            None => "-".into(),
        },
    }
}

fn describe(delivery: &Json) -> Result<()> {
    let names = "delivery_id endpoint_id event_id event_type status attempts next_attempt_at \
                 response_status error retry_of created_at updated_at payload";
    output::fields(delivery, names)?;
    output::line("")?;
    Output { json: false }.list(
        &delivery.get("attempt_log").items(),
        "No attempt was made.",
        ["#", "AT", "ADDRESS", "TOOK", "RESULT", "ANSWER"],
        |attempt| {
            [
                attempt.get("attempt").to_string(),
                output::time(&attempt.get("at")),
                attempt.get("address").to_string(),
                format!("{} ms", attempt.get("duration_ms")),
                result(attempt),
                attempt.get("response_excerpt").to_string(),
            ]
        },
    )
}

#[derive(clap::Args, Serialize)]
pub struct Replay {
    #[arg(value_parser = input::id)]
    #[serde(skip)]
    endpoint_id: String,
    /// From this time, or this long ago: 2026-05-23T10:00, 2h
    #[arg(long, value_name = "TIME", value_parser = input::past_time)]
    since: String,
    /// Up to this time, or this long ago [default: now]
    #[arg(long, value_name = "TIME", value_parser = input::past_time)]
    #[serde(skip_serializing_if = "Option::is_none")]
    until: Option<String>,
    /// dead_letter, missed, or both with a comma [default: both]
    #[arg(long, value_name = "KINDS", value_delimiter = ',', value_parser = status)]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    include: Vec<String>,
    /// Count, and queue nothing
    #[arg(long)]
    dry_run: bool,
}

pub async fn replay(args: Replay, client: &Client, out: Output) -> Result<()> {
    let path = format!("{WEBHOOKS}/{}/replay", args.endpoint_id);
    let counts = client.post(&path, &args).await?;
    let number = |field| counts.get(field).read().unwrap_or(0);
    out.show(&counts, || {
        let verb = if args.dry_run {
            "Would queue"
        } else {
            "Queued"
        };
        output::line(format!(
            "{verb} {}.",
            output::count(number("queued"), "event")
        ))?;
        match number("payload_missing") {
            0 => Ok(()),
            missing => output::line(format!("{missing} cannot be sent: the payload is gone.")),
        }
    })
}
