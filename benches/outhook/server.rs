//! The server under test, as a process of its own.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};

use crate::client::{API_KEY, API_SECRET, Connection, request};
use crate::load::{self, EVENT};
use crate::rig::Rig;

pub const WEBHOOKS: &str = "/api/v1/system/webhooks";
const BINARY: &str = env!("CARGO_BIN_EXE_outhook");
const MASTER_KEY: &str = "YSBtYXN0ZXIga2V5IGZvciB0aGUgYmVuY2htYXJrISE=";
/// The unit of the CPU times in `/proc`.
const CLOCK_TICK: Duration = Duration::from_millis(10);

/// Kills the process when dropped.
struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

pub struct Server {
    pub address: SocketAddr,
    /// From starting the process to the first success of `/readyz`.
    pub ready_after: Duration,
    process: Process,
    data: TempDir,
    _stdout: BufReader<ChildStdout>,
}

impl Server {
    pub async fn fresh(rig: &Rig) -> Result<Self> {
        Self::on(rig, rig.folder()?).await
    }

    pub async fn on(rig: &Rig, data: TempDir) -> Result<Self> {
        Self::start(rig, Command::new(BINARY), data).await
    }

    pub async fn node(rig: &Rig, database_url: &str, open_files: Option<u32>) -> Result<Self> {
        let mut command = Command::new(BINARY);
        if let Some(limit) = open_files {
            command = Command::new("prlimit");
            command.arg(format!("--nofile={limit}")).arg(BINARY);
        }
        command.env("OUTHOOK_DATABASE_URL", database_url);
        Self::start(rig, command, rig.folder()?).await
    }

    async fn start(rig: &Rig, mut command: Command, data: TempDir) -> Result<Self> {
        // The user's own settings may name a real database.
        for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("OUTHOOK_")) {
            if command.get_envs().all(|(set, _)| *set != *name) {
                command.env_remove(name);
            }
        }
        let log = NamedTempFile::new()?;
        command
            .arg("serve")
            .env("OUTHOOK_LISTEN", "127.0.0.1:0")
            .env("OUTHOOK_DATA_DIR", data.path())
            .env("OUTHOOK_MASTER_KEY", MASTER_KEY)
            .env("OUTHOOK_API_KEY", API_KEY)
            .env("OUTHOOK_API_SECRET", API_SECRET)
            .env("OUTHOOK_ALLOW_NETWORKS", "127.0.0.1/32")
            .env("OUTHOOK_TENANT_ALLOW_NETWORKS", "127.0.0.1/32")
            .env("OUTHOOK_NAMESERVERS", rig.nameserver.to_string())
            .env("OUTHOOK_CA_FILE", &rig.ca_file)
            .stdout(Stdio::piped())
            .stderr(log.reopen()?);
        let started = Instant::now();
        let mut process = Process(command.spawn().context("cannot start the server")?);
        let mut stdout = BufReader::new(process.0.stdout.take().context("no stdout")?);
        let announced = (&mut stdout)
            .lines()
            .map_while(Result::ok)
            .find_map(|line| {
                line.strip_prefix("Outhook is listening on http://")?
                    .parse()
                    .ok()
            });
        let Some(address) = announced else {
            bail!("the server did not start: {}", fs::read_to_string(&log)?);
        };
        let readyz = request("GET", "/readyz", "");
        until("the server is ready", async || {
            Ok(Connection::open(address).await?.send(&readyz).await.is_ok())
        })
        .await?;
        Ok(Self {
            address,
            ready_after: started.elapsed(),
            process,
            data,
            _stdout: stdout,
        })
    }

    /// The `data` of the answer.
    pub async fn call(&self, method: &str, path: &str, body: &str) -> Result<Value> {
        let mut connection = Connection::open(self.address).await?;
        let answer = connection.send(&request(method, path, body)).await;
        let answer = answer.with_context(|| format!("{method} {path}"))?;
        Ok(serde_json::from_str::<Value>(answer)?["data"].take())
    }

    /// Registers one endpoint, and gives its id.
    pub async fn register(&self, fields: Value) -> Result<String> {
        let created = self.call("POST", WEBHOOKS, &subscribed(fields)).await?;
        Ok(created["id"].as_str().context("no id")?.to_owned())
    }

    pub async fn register_many(&self, count: usize, fields: impl Fn(usize) -> Value) -> Result<()> {
        let requests = (0..count).map(|n| request("POST", WEBHOOKS, &subscribed(fields(n))));
        load::flat_out(self.address, requests.collect()).await?;
        Ok(())
    }

    pub async fn update(&self, endpoint: &str, fields: Value) -> Result<()> {
        let path = format!("{WEBHOOKS}/{endpoint}");
        self.call("PUT", &path, &fields.to_string()).await?;
        Ok(())
    }

    /// Waits until the result of every delivery is in the store.
    pub async fn all_recorded(&self) -> Result<()> {
        let pending = format!("{WEBHOOKS}/deliveries?status=pending&limit=1");
        until("every attempt is recorded", async || {
            Ok(self.call("GET", &pending, "").await?["items"] == json!([]))
        })
        .await
    }

    /// Stops with SIGTERM, and gives the data folder.
    pub fn stop(mut self) -> Result<TempDir> {
        let pid = self.process.0.id().to_string();
        Command::new("kill").arg(pid).status()?;
        let status = self.process.0.wait()?;
        ensure!(status.success(), "the server ended with {status}");
        Ok(self.data)
    }

    /// Stops with SIGKILL, and gives the data folder.
    pub fn kill(self) -> TempDir {
        self.data
    }

    pub fn peak_megabytes(&self) -> Result<f64> {
        let status = self.proc_file("status")?;
        let kibibytes = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"))
            .context("no VmHWM")?;
        Ok(kibibytes.trim().parse::<f64>()? * 1024.0 / 1e6)
    }

    /// User and system time so far.
    pub fn cpu_time(&self) -> Result<Duration> {
        let stat = self.proc_file("stat")?;
        let (_, after_name) = stat.rsplit_once(") ").context("an unreadable stat")?;
        let ticks = after_name
            .split(' ')
            .skip(11)
            .take(2)
            .map(str::parse::<u32>);
        Ok(CLOCK_TICK * ticks.sum::<Result<u32, _>>()?)
    }

    fn proc_file(&self, name: &str) -> Result<String> {
        let pid = self.process.0.id();
        Ok(fs::read_to_string(format!("/proc/{pid}/{name}"))?)
    }
}

fn subscribed(mut fields: Value) -> String {
    if fields["events"].is_null() {
        fields["events"] = json!([EVENT]);
    }
    fields.to_string()
}

pub async fn until(what: &str, holds: impl AsyncFn() -> Result<bool>) -> Result<()> {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds().await? {
        ensure!(Instant::now() < deadline, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    Ok(())
}
