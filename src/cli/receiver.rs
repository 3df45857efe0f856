//! The verifying receiver behind `outhook listen` and `outhook demo`.

use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};

use actix_web::dev::ServerHandle;
use actix_web::http::StatusCode;
use actix_web::{App, HttpRequest, HttpResponse, HttpServer, web};
use anyhow::{Result, anyhow, ensure};
use serde::Serialize;
use tokio::sync::mpsc;

use super::client::http_client;
use super::json::Json;
use crate::signing::verify::{self, Envelope, Headers};

/// Far above the default `max_event_bytes`, since the server's may be raised.
const LARGEST_BODY: usize = 64 << 20;

/// What a receiver of each profile holds.
pub enum Verifier {
    Whost {
        secrets: Vec<String>,
    },
    Standard {
        secrets: Vec<String>,
    },
    Ed25519 {
        endpoint_id: String,
        public_keys: Vec<String>,
    },
    Es256 {
        key_set_url: String,
        ca_file: Option<PathBuf>,
    },
}

/// How many verified requests to fail, and with which status.
pub struct Failures {
    pub count: u64,
    pub status: StatusCode,
}

/// One request, and what was answered.
#[derive(Serialize)]
pub struct Arrival {
    pub verified: bool,
    pub answered: u16,
    #[serde(flatten)]
    content: Content,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content {
    Event {
        id: String,
        event: String,
        data: Option<Box<serde_json::value::RawValue>>,
    },
    Refused {
        error: String,
    },
}

impl Arrival {
    pub fn summary(&self) -> String {
        match &self.content {
            Content::Event { id, event, data } => format!(
                "verified  {event}  {id}  answered {}  {}",
                self.answered,
                data.as_ref().map_or("(thin)", |data| data.get())
            ),
            Content::Refused { error } => format!("REFUSED   answered {}  {error}", self.answered),
        }
    }
}

struct State {
    verifier: Verifier,
    failures: Failures,
    verified: AtomicU64,
    arrivals: mpsc::Sender<Arrival>,
}

pub struct Receiver {
    pub arrivals: mpsc::Receiver<Arrival>,
    server: ServerHandle,
}

impl Receiver {
    pub fn start(socket: TcpListener, verifier: Verifier, failures: Failures) -> Result<Self> {
        let (sender, arrivals) = mpsc::channel(64);
        let verified = AtomicU64::new(0);
        let state = web::Data::new(State {
            verifier,
            failures,
            verified,
            arrivals: sender,
        });
        let server = HttpServer::new(move || {
            App::new()
                .app_data(state.clone())
                .app_data(web::PayloadConfig::new(LARGEST_BODY))
                .default_service(web::to(receive))
        })
        .workers(1)
        .disable_signals()
        .listen(socket)?
        .run();
        let handle = server.handle();
        actix_rt::spawn(server);
        Ok(Self {
            arrivals,
            server: handle,
        })
    }

    pub async fn stop(self) {
        self.server.stop(false).await;
    }
}

async fn receive(request: HttpRequest, body: web::Bytes, state: web::Data<State>) -> HttpResponse {
    let (status, content) = match state.verifier.check(&request, &body).await {
        Ok(Envelope {
            id,
            event_type,
            data,
            ..
        }) => {
            let fail = state.verified.fetch_add(1, Ordering::Relaxed) < state.failures.count;
            let status = if fail {
                state.failures.status
            } else {
                StatusCode::OK
            };
            (
                status,
                Content::Event {
                    id,
                    event: event_type,
                    data,
                },
            )
        }
        Err(error) => (
            StatusCode::UNAUTHORIZED,
            Content::Refused {
                error: format!("{error:#}"),
            },
        ),
    };
    let (verified, answer) = match &content {
        Content::Event { .. } if status.is_success() => (true, "verified".into()),
        Content::Event { .. } => (true, "verified, but told to fail".into()),
        Content::Refused { error } => (false, error.clone()),
    };
    let arrival = Arrival {
        verified,
        answered: status.as_u16(),
        content,
    };
    match state.arrivals.send(arrival).await {
        Ok(()) => HttpResponse::build(status)
            .content_type("text/plain")
            .body(answer),
        Err(_) => HttpResponse::ServiceUnavailable().finish(),
    }
}

impl Verifier {
    async fn check(&self, request: &HttpRequest, body: &[u8]) -> Result<Envelope> {
        let header = |name: &str| {
            let value = request
                .headers()
                .get(name)
                .and_then(|value| value.to_str().ok());
            value.ok_or_else(|| {
                anyhow!("the header {name} is missing; is --profile the endpoint's?")
            })
        };
        let headers = || -> Result<Headers> {
            Ok(Headers {
                signature: header("webhook-signature")?,
                id: header("webhook-id")?,
                timestamp: header("webhook-timestamp")?,
            })
        };
        match self {
            Self::Whost { secrets } => {
                let signature = header("X-WHost-Webhook-Signature")?;
                let timestamp = header("X-WHost-Webhook-Timestamp")?;
                with_any(secrets, |secret| {
                    verify::whost(body, signature, timestamp, secret)
                })
            }
            Self::Standard { secrets } => {
                let headers = headers()?;
                with_any(secrets, |secret| verify::standard(body, headers, secret))
            }
            Self::Ed25519 {
                endpoint_id,
                public_keys,
            } => {
                let headers = headers()?;
                with_any(public_keys, |key| {
                    verify::ed25519(body, headers, endpoint_id, key)
                })
            }
            Self::Es256 {
                key_set_url,
                ca_file,
            } => {
                let headers = headers()?;
                // Fetched every time, which suits a tool for trying rotations out.
                let key_set = fetch_key_set(key_set_url, ca_file.as_deref()).await?;
                Ok(verify::es256(body, headers, key_set.raw())?)
            }
        }
    }
}

fn with_any(
    keys: &[String],
    check: impl Fn(&str) -> Result<Envelope, verify::Error>,
) -> Result<Envelope> {
    let mut verdicts = keys.iter().map(|key| check(key));
    let decisive = verdicts.find(|verdict| !matches!(verdict, Err(verify::Error::BadSignature)));
    Ok(decisive.unwrap_or(Err(verify::Error::BadSignature))?)
}

async fn fetch_key_set(url: &str, ca_file: Option<&std::path::Path>) -> Result<Json> {
    let failed = |cause: String| anyhow!("cannot fetch the key set at {url}: {cause}");
    let request = http_client(url, ca_file)?.get(url).force_close();
    let mut response = request
        .send()
        .await
        .map_err(|error| failed(error.to_string()))?;
    ensure!(
        response.status().is_success(),
        failed(response.status().to_string())
    );
    let body = response
        .body()
        .await
        .map_err(|error| failed(error.to_string()))?;
    serde_json::from_slice(&body).map_err(|error| failed(error.to_string()))
}
