//! `outhook keys`: API keys.

use anyhow::Result;
use clap::Subcommand;
use serde::Serialize;

use super::client::Client;
use super::input;
use super::output::{self, Output};

const KEYS: &str = "/api/v1/system/api-keys";

#[derive(Subcommand)]
pub enum Command {
    /// List the keys
    List,
    /// Make a key, and show its secret once
    #[command(alias = "create")]
    Add(NewKey),
    /// Revoke a key, at once
    #[command(alias = "revoke")]
    Remove {
        #[arg(value_parser = input::id)]
        key_id: String,
    },
}

#[derive(clap::Args, Serialize)]
pub struct NewKey {
    /// What or whom the key is for
    name: String,
    /// read, publish or admin
    #[arg(long, value_parser = input::word)]
    scope: String,
    /// Confine the key to one tenant
    #[arg(long)]
    #[serde(skip_serializing_if = "Option::is_none")]
    tenant: Option<String>,
}

pub async fn run(command: Command, client: &Client, out: Output) -> Result<()> {
    match command {
        Command::List => out.list(
            &client.list(KEYS, &[], usize::MAX).await?,
            "No keys beside the admin key. Make one with: outhook keys add NAME --scope publish",
            ["ID", "NAME", "SCOPE", "TENANT"],
            |key| ["id", "name", "scope", "tenant"].map(|field| key.get(field).to_string()),
        ),
        Command::Add(new) => {
            let key = client.post(KEYS, &new).await?;
            out.show(&key, || {
                output::fields(&key, "id name scope tenant secret")?;
                output::write(b"\nSave the secret: it is not shown again.\n")
            })
        }
        Command::Remove { key_id } => {
            let removed = client.delete(&format!("{KEYS}/{key_id}")).await?;
            out.say(&removed, format!("Revoked {key_id}."))
        }
    }
}
