//! `outhook listen`.

use std::net::{IpAddr, SocketAddr, TcpListener};
use std::pin::pin;

use actix_web::http::StatusCode;
use anyhow::{Context, Result};
use clap::ValueEnum;
use url::Url;

use super::client::{local_url, server_url};
use super::exit::BadInput;
use super::json::Json;
use super::output::{self, Output};
use super::receiver::{Failures, Receiver, Verifier};
use super::serve::stop_signal;
use super::{Global, input};
use crate::signing::verify::{self, Headers};

#[derive(clap::Args)]
pub struct Args {
    /// The port; 0 takes a free one
    #[arg(long, default_value = "9000")]
    port: u16,
    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1")]
    host: IpAddr,
    /// How deliveries are signed [default: what the given key suggests, else whost]
    #[arg(long, ignore_case = true)]
    profile: Option<Profile>,
    /// The endpoint's secret; repeat it during a rotation [default: a new one, which is printed]
    #[arg(
        long,
        env = "WEBHOOK_SECRET",
        hide_env_values = true,
        allow_hyphen_values = true
    )]
    secret: Vec<String>,
    /// For standard-ed25519: the endpoint's whpk_ key; repeat it during a rotation
    #[arg(long, value_name = "KEY", requires = "endpoint")]
    public_key: Vec<String>,
    /// For standard-ed25519: the endpoint's id, which the signature covers
    #[arg(long, value_name = "ENDPOINT_ID", value_parser = input::id, requires = "public_key")]
    endpoint: Option<String>,
    /// For hadi: the key set's URL [default: the server's /jwks.json]
    #[arg(long, value_name = "URL", value_parser = input::server_url)]
    jwks: Option<Url>,
    /// Fail the first N verified requests, or all of them when N is left out
    #[arg(long, value_name = "N")]
    fail: Option<Option<u64>>,
    /// The status to fail with
    #[arg(long, default_value = "500", requires = "fail")]
    #[arg(value_parser = clap::value_parser!(u16).range(300..600))]
    status: u16,
}

#[derive(Clone, Copy, ValueEnum)]
enum Profile {
    Whost,
    Standard,
    StandardEd25519,
    Hadi,
}

pub async fn run(mut args: Args, global: &Global, out: Output) -> Result<()> {
    let mut stop = pin!(stop_signal()?);
    let profile = args.profile.unwrap_or_else(|| suggested_profile(&args));
    let new_secret = new_secret(profile).filter(|_| args.secret.is_empty());
    args.secret.extend(new_secret.clone());
    let failures = Failures {
        count: args.fail.map_or(0, |count| count.unwrap_or(u64::MAX)),
        status: StatusCode::from_u16(args.status)?,
    };
    let address = SocketAddr::new(args.host, args.port);
    let verifier = verifier(profile, args, global)?;

    let socket = TcpListener::bind(address)
        .with_context(|| format!("cannot listen on {address} (--port takes another)"))?;
    let url = local_url(socket.local_addr()?, false);
    let mut receiver = Receiver::start(socket, verifier, failures)?;
    let profile = profile.to_possible_value().expect("no profile is hidden");
    let profile = profile.get_name();
    output::note(format!("Verifying {profile} deliveries at {url}"));
    if let Some(secret) = new_secret {
        output::note(format!(
            "Register it with a server that has OUTHOOK_ALLOW_NETWORKS=127.0.0.1/32:\n  \
             outhook endpoints add {url} --events '*' --profile {profile} --secret {secret}"
        ));
    }

    loop {
        tokio::select! {
            biased;
            Some(arrival) = receiver.arrivals.recv() => {
                let time = jiff::Timestamp::now().strftime("%H:%M:%SZ");
                out.say(&Json::of(&arrival), format!("{time}  {}", arrival.summary()))?;
            }
            () = &mut stop => break,
        }
    }
    receiver.stop().await;
    Ok(())
}

fn suggested_profile(args: &Args) -> Profile {
    if !args.public_key.is_empty() {
        Profile::StandardEd25519
    } else if args.jwks.is_some() {
        Profile::Hadi
    } else if args
        .secret
        .iter()
        .any(|secret| secret.starts_with("whsec_"))
    {
        Profile::Standard
    } else {
        Profile::Whost
    }
}

fn new_secret(profile: Profile) -> Option<String> {
    // 48 hex digits are also the base64 of 36 bytes.
    let digits = hex::encode(rand::random::<[u8; 24]>());
    match profile {
        Profile::Whost => Some(digits),
        Profile::Standard => Some(format!("whsec_{digits}")),
        Profile::StandardEd25519 | Profile::Hadi => None,
    }
}

fn verifier(profile: Profile, args: Args, global: &Global) -> Result<Verifier> {
    // A key that can never work is refused now, not at the first delivery.
    let nothing = Headers {
        id: "",
        timestamp: "",
        signature: "",
    };
    let usable = |keys: Vec<String>, try_key: &dyn Fn(&str) -> Option<verify::Error>| {
        for key in &keys {
            if let Some(error @ verify::Error::BadKey(_)) = try_key(key) {
                return Err(BadInput(error.to_string()));
            }
        }
        Ok(keys)
    };
    Ok(match profile {
        Profile::Whost => Verifier::Whost {
            secrets: usable(args.secret, &|secret| {
                verify::whost(b"", "", "", secret).err()
            })?,
        },
        Profile::Standard => Verifier::Standard {
            secrets: usable(args.secret, &|secret| {
                verify::standard(b"", nothing, secret).err()
            })?,
        },
        Profile::StandardEd25519 => {
            let advice = "standard-ed25519 needs --public-key and --endpoint, \
                          as `outhook endpoints show` prints them";
            Verifier::Ed25519 {
                endpoint_id: args.endpoint.ok_or(BadInput(advice.into()))?,
                public_keys: usable(args.public_key, &|key| {
                    verify::ed25519(b"", nothing, "", key).err()
                })?,
            }
        }
        Profile::Hadi => {
            let config = global.config()?;
            let key_set_url = match args.jwks {
                Some(url) => url.into(),
                None => server_url(&config, global.url.as_ref())? + "/jwks.json",
            };
            Verifier::Es256 {
                key_set_url,
                ca_file: config.ca_file,
            }
        }
    })
}
