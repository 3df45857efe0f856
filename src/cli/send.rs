//! `outhook send`.

use std::collections::{HashSet, VecDeque};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Serialize;

use super::client::{Client, EVENTS, Refusal, WEBHOOKS};
use super::event_file::{self, Event, Line, Rules};
use super::exit::BadInput;
use super::json::Json;
use super::output::{self, Output};
use super::{Global, input};

#[derive(clap::Args)]
pub struct Args {
    /// The event's name, such as account.created
    #[arg(required_unless_present = "file")]
    event: Option<String>,
    /// The event's data
    #[arg(value_name = "JSON", default_value = "{}", value_parser = input::json)]
    #[arg(allow_negative_numbers = true)]
    data: Json,
    /// Whose event it is
    #[arg(long)]
    tenant: Option<String>,
    /// A JSON Lines file of {"event","data","tenant"}, or - for standard input. Running it again
    /// within 24 hours sends only what is left
    #[arg(long, conflicts_with_all = ["event", "data", "tenant"])]
    file: Option<PathBuf>,
    /// Send the file anew under this name, though it was sent before
    #[arg(long, conflicts_with = "event")]
    label: Option<String>,
}

#[derive(Default, Serialize)]
struct Totals {
    sent: u64,
    already_sent: u64,
}

pub async fn run(args: Args, global: &Global, out: Output) -> Result<()> {
    let config = global.config()?;
    let client = Client::from_settings(&config, global.url.as_ref())?;
    let Some(file) = args.file else {
        let event = args.event.context("name an event")?;
        let event = Event {
            event,
            data: args.data,
            tenant: args.tenant,
        };
        let accepted = client.post(EVENTS, &event).await?;
        return out.say(
            &accepted,
            format!("Accepted {} as {}.", event.event, accepted.get("id")),
        );
    };

    let name = file.display();
    let bytes = read(&file).map_err(|error| BadInput(format!("cannot read {name}: {error}")))?;
    let rules = Rules {
        catalog: catalog(&client).await?,
        max_event_bytes: config.max_event_bytes,
    };
    let lines = event_file::parse(&bytes, &rules).map_err(|problems| {
        BadInput(format!("nothing was sent, because of {name}:\n{problems}"))
    })?;
    let totals = publish(&lines, &args.label.unwrap_or_default(), &client).await?;

    out.show(&Json::of(&totals), || {
        output::line(format!("Sent {}.", output::count(totals.sent, "event")))?;
        match totals.already_sent {
            0 => Ok(()),
            earlier => output::line(format!(
                "An earlier run had sent {earlier}. To send them anew, add --label with a new name."
            )),
        }
    })
}

fn read(file: &Path) -> io::Result<Vec<u8>> {
    if file != "-" {
        return std::fs::read(file);
    }
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    Ok(bytes)
}

async fn catalog(client: &Client) -> Result<Option<HashSet<String>>> {
    match client.get(&format!("{WEBHOOKS}/events")).await {
        Ok(types) => Ok(Some(
            types
                .items()
                .iter()
                .map(|it| it.get("name").to_string())
                .collect(),
        )),
        Err(error) if matches!(error.downcast_ref(), Some(Refusal { status: 403, .. })) => {
            output::note(
                "This key may not read the catalog, so names are checked only as they are sent.",
            );
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

async fn publish(lines: &[Line], label: &str, client: &Client) -> Result<Totals> {
    let path = format!("{EVENTS}/batch");
    let bar = output::progress(lines.len() as u64, "events");
    let mut totals = Totals::default();
    let mut waiting = VecDeque::from(event_file::batches(lines, label));
    while let Some(batch) = waiting.pop_front() {
        let size = batch.lines.len() as u64;
        match client
            .post_once(&path, batch.body(), &batch.idempotency_key)
            .await
        {
            Ok(answer) if answer.replayed => totals.already_sent += size,
            Ok(_) => totals.sent += size,
            Err(error) if size > 1 && error.downcast_ref().is_some_and(halves_would_fit) => {
                let [first, second] = batch.halves();
                waiting.push_front(second);
                waiting.push_front(first);
            }
            Err(error) => {
                return Err(error.context(format!(
                    "stopped after {} of {} events, at the batch from line {} (run the same command \
                     again to send the rest)",
                    bar.position(),
                    lines.len(),
                    batch.lines[0].number,
                )));
            }
        }
        bar.set_position(totals.sent + totals.already_sent);
    }
    Ok(totals)
}

/// Halving around one oversized event would send its neighbours, and again once it is mended.
fn halves_would_fit(refusal: &Refusal) -> bool {
    refusal.status == 413 && !refusal.message.contains("max_event_bytes")
}
