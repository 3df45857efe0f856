//! The command line. Client commands go through the HTTP API, as anyone's script would.

mod client;
mod deliveries;
mod demo;
mod endpoints;
mod event_file;
mod exit;
mod input;
mod inquiries;
mod json;
mod keys;
mod listen;
mod output;
mod receiver;
mod send;
mod serve;
mod storage;
mod tail;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use url::Url;

use crate::config::Config;
use client::Client;
use output::Output;

const AFTER_HELP: &str = "\
New here? `outhook demo` needs nothing and takes a few seconds.

Exit codes: 0 done, 1 failed, 2 bad input, 3 server unavailable, 4 key refused, 5 not found.";

/// A webhook dispatcher in one binary and one file
#[derive(Parser)]
#[command(name = "outhook", version, after_help = AFTER_HELP)]
struct Cli {
    #[command(flatten, next_help_heading = "Global options")]
    global: Global,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Args)]
struct Global {
    /// A TOML settings file; OUTHOOK_<NAME> in the environment overrides it
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The server to talk to [default: the `listen` setting]
    #[arg(long, global = true, env = "OUTHOOK_URL", value_parser = input::server_url)]
    url: Option<Url>,
    /// Print JSON for scripts
    #[arg(long, global = true)]
    json: bool,
}

impl Global {
    fn config(&self) -> Result<Config> {
        Config::load(self.config.as_deref())
    }

    fn client(&self) -> Result<Client> {
        Client::from_settings(&self.config()?, self.url.as_ref())
    }
}

#[derive(Subcommand)]
enum Command {
    /// Run the server
    Serve,
    /// Watch a delivery and a retry on a throw-away server
    Demo,
    /// Run a local receiver that verifies and prints what arrives
    Listen(listen::Args),
    /// Publish one event, or a file of them
    Send(send::Args),
    /// Manage the URLs that receive events
    #[command(subcommand)]
    Endpoints(endpoints::Command),
    /// Read the history of deliveries, follow it, retry one
    #[command(subcommand)]
    Deliveries(deliveries::Command),
    /// Queue again what an endpoint missed or failed to take
    Replay(deliveries::Replay),
    /// Say why an event did or did not reach each endpoint
    Explain(inquiries::Explain),
    /// Check an endpoint's receiver with test events
    Doctor {
        #[arg(value_parser = input::id)]
        endpoint_id: String,
    },
    /// Manage API keys
    #[command(subcommand)]
    Keys(keys::Command),
    /// Show a cluster's nodes and their shares
    Nodes,
    /// Copy the SQLite database to a new file, while the server runs or not
    Backup { file: PathBuf },
    /// Copy a stopped SQLite installation into an empty PostgreSQL database
    CopyTo { postgres_url: String },
    /// Print a completion script for a shell
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
}

/// Runs the command that the process's arguments name.
pub fn run() -> ExitCode {
    let Cli { global, command } = Cli::parse();
    let system = actix_rt::System::new();
    let result = system.block_on(dispatch(command, &global));
    // A database connection that an unfinished task holds panics if dropped outside the runtime.
    let runtime = system.runtime().tokio_runtime().handle().clone();
    let _inside = runtime.enter();
    drop(system);
    exit::report(result)
}

async fn dispatch(command: Command, global: &Global) -> Result<()> {
    let out = Output { json: global.json };
    match command {
        Command::Serve => serve::run(global.config()?).await,
        Command::Demo => demo::run().await,
        Command::Listen(args) => listen::run(args, global, out).await,
        Command::Send(args) => send::run(args, global, out).await,
        Command::Endpoints(command) => endpoints::run(command, &global.client()?, out).await,
        Command::Deliveries(command) => deliveries::run(command, &global.client()?, out).await,
        Command::Replay(args) => deliveries::replay(args, &global.client()?, out).await,
        Command::Explain(args) => inquiries::explain(args, &global.client()?, out).await,
        Command::Doctor { endpoint_id } => {
            inquiries::doctor(&endpoint_id, &global.client()?, out).await
        }
        Command::Keys(command) => keys::run(command, &global.client()?, out).await,
        Command::Nodes => inquiries::nodes(global, out).await,
        Command::Backup { file } => storage::backup(&global.config()?, &file, out).await,
        Command::CopyTo { postgres_url } => {
            storage::copy_to(&global.config()?, &postgres_url, out).await
        }
        Command::Completions { shell } => {
            // Through a buffer, because the generator panics on a closed pipe.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "outhook", &mut script);
            output::write(&script)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_arguments_of_a_command_clash() {
        Cli::command().debug_assert();
    }
}
