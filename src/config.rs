//! The settings: a TOML file, overridden by the environment.

mod key_files;
mod source;

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use ipnet::IpNet;
use secrecy::SecretString;

pub use key_files::{ADMIN_KEY_FILE, AdminKey, MASTER_KEY_FILE, make_data_dir, master_key};

use crate::domain::catalog::{Builtin, check_name};
use crate::domain::profile::Profile;
use crate::domain::text::{choose, quoted};
use source::Source;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Clone)]
pub struct Config {
    pub listen: SocketAddr,
    pub tls_cert_file: Option<PathBuf>,
    pub tls_key_file: Option<PathBuf>,
    pub data_dir: PathBuf,
    pub database_url: Option<SecretString>,
    pub master_key: Option<SecretString>,
    pub api_key: Option<String>,
    pub api_secret: Option<SecretString>,
    pub allow_networks: Vec<IpNet>,
    pub tenant_allow_networks: Vec<IpNet>,
    pub deny_networks: Vec<IpNet>,
    pub proxy_url: Option<SecretString>,
    pub nameservers: Vec<SocketAddr>,
    pub ca_file: Option<PathBuf>,
    pub default_profile: Profile,
    pub builtin_events: Vec<Builtin>,
    pub audit_actions: HashMap<String, String>,
    pub resume_after_restart: bool,
    pub disable_after: Duration,
    pub require_idempotency_key: bool,
    pub tenant_hourly_write_limit: Option<i64>,
    pub max_event_bytes: usize,
    pub max_endpoints_per_tenant: i64,
    pub payload_retention: Duration,
    pub history_retention: Duration,
    pub pkcs11_module: Option<PathBuf>,
    pub pkcs11_token: Option<String>,
    pub pkcs11_pin: Option<SecretString>,
    pub log_format: LogFormat,
}

impl Default for Config {
    fn default() -> Config {
        Config::read(&mut Source::default()).expect("the defaults are valid")
    }
}

impl Config {
    pub fn load(file: Option<&Path>) -> Result<Config> {
        let mut source = Source::open(file)?;
        let config = Config::read(&mut source)?;
        source.refuse_unknown_keys()?;
        config.check_combinations()?;
        Ok(config)
    }

    fn read(source: &mut Source) -> Result<Config> {
        let days = |count: u64| Duration::from_secs(count * 86_400);
        let builtin_events = source.list("builtin_events", builtin_set)?;
        Ok(Config {
            listen: source
                .one("listen", listen_address)?
                .unwrap_or(([127, 0, 0, 1], 8470).into()),
            tls_cert_file: source.one("tls_cert_file", text)?,
            tls_key_file: source.one("tls_key_file", text)?,
            data_dir: source
                .one("data_dir", text)?
                .unwrap_or("./outhook-data".into()),
            database_url: source.one("database_url", text)?,
            master_key: source.one("master_key", text)?,
            api_key: source.one("api_key", text)?,
            api_secret: source.one("api_secret", text)?,
            allow_networks: source.list("allow_networks", network)?.unwrap_or_default(),
            tenant_allow_networks: source
                .list("tenant_allow_networks", network)?
                .unwrap_or_default(),
            deny_networks: source.list("deny_networks", network)?.unwrap_or_default(),
            proxy_url: source.one("proxy_url", text)?,
            nameservers: source.list("nameservers", nameserver)?.unwrap_or_default(),
            ca_file: source.one("ca_file", text)?,
            default_profile: source
                .one("default_profile", profile)?
                .unwrap_or(Profile::Whost),
            builtin_events: builtin_events.map_or(Builtin::ALL.into(), |sets| {
                sets.into_iter().flatten().collect()
            }),
            audit_actions: source
                .list("audit_actions", mapping)?
                .into_iter()
                .flatten()
                .collect(),
            resume_after_restart: source.one("resume_after_restart", boolean)?.unwrap_or(true),
            disable_after: source.one("disable_after", duration)?.unwrap_or(days(3)),
            require_idempotency_key: source
                .one("require_idempotency_key", boolean)?
                .unwrap_or(false),
            tenant_hourly_write_limit: source.one("tenant_hourly_write_limit", count)?,
            max_event_bytes: source.one("max_event_bytes", count)?.unwrap_or(1 << 20) as usize,
            max_endpoints_per_tenant: source.one("max_endpoints_per_tenant", count)?.unwrap_or(50),
            payload_retention: source
                .one("payload_retention", duration)?
                .unwrap_or(days(30)),
            history_retention: source
                .one("history_retention", duration)?
                .unwrap_or(days(90)),
            pkcs11_module: source.one("pkcs11_module", text)?,
            pkcs11_token: source.one("pkcs11_token", text)?,
            pkcs11_pin: source.one("pkcs11_pin", text)?,
            log_format: source
                .one("log_format", log_format)?
                .unwrap_or(LogFormat::Text),
        })
    }

    /// What only a server needs; the command line's clients read the same settings.
    pub fn check_for_serving(&self) -> Result<()> {
        if self.database_url.is_some() {
            ensure!(
                self.master_key.is_some(),
                "master_key is required with database_url, and must be the same on every node; \
                 `openssl rand -base64 32` makes one"
            );
            ensure!(
                self.resume_after_restart,
                "resume_after_restart = false works only with SQLite; remove it or database_url"
            );
        }
        Ok(())
    }

    fn check_combinations(&self) -> Result<()> {
        ensure!(
            self.tls_cert_file.is_some() == self.tls_key_file.is_some(),
            "tls_cert_file and tls_key_file go together; set both or neither"
        );
        ensure!(
            self.pkcs11_module.is_none() || self.pkcs11_pin.is_some(),
            "pkcs11_module needs pkcs11_pin; set that too"
        );
        Ok(())
    }
}

fn text<T: for<'a> From<&'a str>>(value: &str) -> Result<T> {
    Ok(value.into())
}

fn expected(value: &str, what: &str) -> anyhow::Error {
    anyhow!("{} is not {what}", quoted(value))
}

fn listen_address(value: &str) -> Result<SocketAddr> {
    let address = value
        .to_ascii_lowercase()
        .replacen("localhost:", "127.0.0.1:", 1)
        .parse();
    address.map_err(|_| expected(value, "an address and port like 127.0.0.1:8470"))
}

fn nameserver(value: &str) -> Result<SocketAddr> {
    let address = value
        .parse()
        .or_else(|_| value.parse().map(|ip: IpAddr| (ip, 53).into()));
    address.map_err(|_| expected(value, "an address and port like 192.0.2.53:53"))
}

fn network(value: &str) -> Result<IpNet> {
    let network = value
        .parse()
        .or_else(|_| value.parse::<IpAddr>().map(IpNet::from));
    network.map_err(|_| expected(value, "a network like 10.1.0.0/16"))
}

fn profile(value: &str) -> Result<Profile> {
    Ok(choose("profile", value, &Profile::ALL, Profile::name)?)
}

fn builtin_set(value: &str) -> Result<Option<Builtin>> {
    let choices = [Some(Builtin::Whost), Some(Builtin::Hadi), None];
    Ok(choose("set", value, &choices, |set| {
        set.map_or("none", Builtin::name)
    })?)
}

fn log_format(value: &str) -> Result<LogFormat> {
    match value.to_ascii_lowercase().as_str() {
        "text" => Ok(LogFormat::Text),
        "json" => Ok(LogFormat::Json),
        _ => Err(expected(value, "text or json")),
    }
}

fn boolean(value: &str) -> Result<bool> {
    match value.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err(expected(value, "true or false")),
    }
}

fn count(value: &str) -> Result<i64> {
    let count = value.parse().ok().filter(|count| *count > 0);
    count.ok_or_else(|| expected(value, "a whole number above 0"))
}

fn duration(value: &str) -> Result<Duration> {
    let span = value.to_ascii_lowercase().parse::<jiff::Span>();
    let span = span.and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()));
    let duration = span
        .ok()
        .filter(|span| span.is_positive())
        .map(|span| span.unsigned_abs());
    duration.ok_or_else(|| expected(value, "a duration like 90s, 72h or 30d"))
}

fn mapping(value: &str) -> Result<(String, String)> {
    let Some((action, event)) = value.rsplit_once('=') else {
        bail!(expected(
            value,
            "a pair like user_suspend=account.suspended"
        ));
    };
    check_name(action.trim(), event.trim())?;
    Ok((action.trim().to_owned(), event.trim().to_owned()))
}
