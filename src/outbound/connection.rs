//! One open socket, and the awc client that speaks HTTP/1.1 over it.
//!
//! awc's own pool is keyed by host name and would ignore the approved address, so each socket has
//! a client to itself, whose connector hands over that socket once and can open no other.

use std::cell::Cell;
use std::future::ready;
use std::io;
use std::net::IpAddr;
use std::rc::Rc;
use std::time::Duration;

use actix_tls::connect::{ConnectError, ConnectInfo, Connection as Connected};
use awc::error::SendRequestError;
use awc::http::Uri;
use awc::http::header::{
    AUTHORIZATION, CONTENT_TYPE, EXPECT, HOST, HeaderName, HeaderValue, RETRY_AFTER,
};
use bytes::Bytes;
use futures_util::StreamExt;
use tokio::time::{Instant, timeout_at};

use super::wire::{Progress, Report, Socket, Wire};
use crate::domain::target::Target;

const EXCERPT_CHARACTERS: usize = 512;
const EXCERPT_BYTES: usize = 4 * EXCERPT_CHARACTERS;
/// A longer body is not worth reading just to keep the connection.
const MAX_BODY_BYTES: usize = 64 * 1024;
/// The status has decided by now, so a slow body may not hold the attempt for long.
const BODY_TIMEOUT: Duration = Duration::from_secs(2);
/// Routers silently forget connections that are idle for long.
const MAX_IDLE: Duration = Duration::from_secs(60);
const MAX_AGE: Duration = Duration::from_secs(3600);

static JSON: HeaderValue = HeaderValue::from_static("application/json");

#[derive(Clone, Debug)]
pub struct Response {
    pub status: u16,
    pub retry_after: Option<String>,
    /// The body's first 512 characters. Invalid bytes and NUL are U+FFFD.
    pub excerpt: String,
}

pub enum Unanswered {
    TimedOut,
    /// The connection ended before any byte of an answer.
    Closed,
    Broken(String),
}

pub struct Connection {
    client: awc::Client,
    uri: Uri,
    report: Rc<Report>,
    address: IpAddr,
    reusable: bool,
}

impl Connection {
    pub fn new(socket: Socket, address: IpAddr, target: &Target) -> Connection {
        let report = Rc::new(Report::default());
        let wire = Rc::new(Cell::new(Some(Wire::new(socket, report.clone()))));
        let hand_over = actix_service::fn_service(move |info: ConnectInfo<Uri>| {
            ready(match wire.take() {
                Some(wire) => Ok(Connected::new(info.request().clone(), wire)),
                None => Err(ConnectError::Io(io::ErrorKind::NotConnected.into())),
            })
        });
        let connector = awc::Connector::new()
            .connector(hand_over)
            .conn_keep_alive(MAX_IDLE)
            .conn_lifetime(MAX_AGE);
        let client = awc::Client::builder()
            .connector(connector)
            .disable_redirects()
            .disable_timeout()
            .no_default_headers()
            .finish();
        // TLS is already done and `Host` is explicit, so only the path and query matter.
        let uri = format!("http://receiver{}", target.path_and_query());
        Connection {
            client,
            uri: uri.parse().expect("a target's path is checked on parsing"),
            report,
            address,
            reusable: false,
        }
    }

    pub fn address(&self) -> IpAddr {
        self.address
    }

    /// Whether the last answer ended cleanly and left the socket open.
    pub fn is_reusable(&self) -> bool {
        self.reusable && !self.report.closed.get()
    }

    pub async fn post(
        &mut self,
        target: &Target,
        headers: &[(HeaderName, HeaderValue)],
        body: Bytes,
        deadline: Instant,
    ) -> Result<Response, Unanswered> {
        self.reusable = false;
        self.report.progress.set(Progress::Nothing);
        let sending = self.request(target, headers).send_body(body);
        let sent = timeout_at(deadline, sending).await;

        let (mut answer, head) = match (sent, self.report.progress.get()) {
            (Ok(Ok(answer)), Progress::Final(head)) => (answer, head),
            // awc refuses headers such as a repeated length, but the status decides.
            (_, Progress::Final(head)) => {
                return Ok(Response {
                    status: head.status,
                    retry_after: None,
                    excerpt: String::new(),
                });
            }
            (Err(_), _) => return Err(Unanswered::TimedOut),
            (Ok(sent), progress) => return Err(unanswered(sent.err(), progress)),
        };

        let retry_after = answer.headers().get(RETRY_AFTER);
        let retry_after = retry_after.and_then(|value| Some(value.to_str().ok()?.to_owned()));
        let mut start = Vec::new();
        let ended = !head.has_body || {
            let until = deadline.min(Instant::now() + BODY_TIMEOUT);
            timeout_at(until, read_body(&mut answer, &mut start)).await == Ok(true)
        };
        self.reusable = head.reusable && ended;
        Ok(Response {
            status: head.status,
            retry_after,
            excerpt: excerpt(&start),
        })
    }

    fn request(
        &self,
        target: &Target,
        headers: &[(HeaderName, HeaderValue)],
    ) -> awc::ClientRequest {
        let mut request = self.client.post(self.uri.clone()).no_decompress();
        let map = request.headers_mut();
        map.reserve(headers.len() + 3);
        if let Some(credentials) = target.authorization() {
            map.insert(AUTHORIZATION, credentials.clone());
        }
        // With `Expect`, awc would wait for a 100 that the wire never passes on.
        for (name, value) in headers.iter().filter(|(name, _)| name != EXPECT) {
            map.insert(name.clone(), value.clone());
        }
        map.insert(HOST, target.host_header().clone());
        map.insert(CONTENT_TYPE, JSON.clone());
        request
    }
}

fn unanswered(error: Option<SendRequestError>, progress: Progress) -> Unanswered {
    use awc::error::ConnectError::Io;
    let cause = match error {
        Some(SendRequestError::Response(actix_web::error::ParseError::Io(cause)))
        | Some(SendRequestError::Connect(Io(cause)) | SendRequestError::Send(cause)) => cause,
        Some(other) => io::Error::other(other.to_string()),
        None => io::Error::other("it has no status"),
    };
    use io::ErrorKind::{InvalidData, UnexpectedEof};
    Unanswered::Broken(match (progress, cause.kind()) {
        // A TLS alert, such as the demand for a client certificate.
        (Progress::Nothing, InvalidData) => format!("the connection failed: {cause}"),
        (Progress::Nothing, _) => return Unanswered::Closed,
        (_, UnexpectedEof) => "the receiver closed the connection within its answer".into(),
        _ => format!("the receiver's answer cannot be read: {cause}"),
    })
}

/// Keeps the start of the body, and returns whether its end was reached.
async fn read_body<E>(
    body: &mut (impl futures_util::Stream<Item = Result<Bytes, E>> + Unpin),
    start: &mut Vec<u8>,
) -> bool {
    let mut read = 0;
    while read <= MAX_BODY_BYTES {
        match body.next().await {
            Some(Ok(chunk)) => {
                read += chunk.len();
                start.extend_from_slice(&chunk[..chunk.len().min(EXCERPT_BYTES - start.len())]);
            }
            Some(Err(_)) => return false,
            None => return true,
        }
    }
    false
}

fn excerpt(start: &[u8]) -> String {
    // PostgreSQL cannot store NUL in text.
    let storable = |c| match c {
        '\0' => char::REPLACEMENT_CHARACTER,
        other => other,
    };
    let text = String::from_utf8_lossy(start);
    text.chars()
        .take(EXCERPT_CHARACTERS)
        .map(storable)
        .collect()
}
