//! A line to one receiver: at most one socket, kept alive from post to post.

use std::cell::RefCell;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use awc::http::header::{HeaderName, HeaderValue};
use bytes::Bytes;
use tokio::time::Instant;

use super::Addresses;
use super::connection::{Connection, Response, Unanswered};
use super::dial::{DialError, Dialer};
use crate::domain::target::Target;

/// Our own machinery failed (no descriptors left, the proxy is down). It spends no attempt.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct LocalFault(pub String);

#[derive(Debug)]
pub struct Exchange {
    /// The address that answered, or that was tried last.
    pub address: Option<IpAddr>,
    pub outcome: Result<Response, Failure>,
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub timed_out: bool,
    /// For people. It holds no credentials and no control characters.
    pub message: String,
}

/// Dropping a line, or the future of its `post`, closes the socket at once.
pub struct Line {
    dialer: Arc<Dialer>,
    target: Arc<Target>,
    addresses: RefCell<Addresses>,
    idle: Option<Box<Connection>>,
}

impl Line {
    pub(super) fn new(dialer: Arc<Dialer>, target: Arc<Target>, addresses: Addresses) -> Line {
        Line {
            dialer,
            target,
            addresses: RefCell::new(addresses),
            idle: None,
        }
    }

    /// Whether the next post may use this line. An open socket serves any list that holds its
    /// address, so round-robin DNS does not churn connections. The line then takes that list as
    /// its own: should the socket prove stale, it dials only what this delivery was approved for.
    pub fn serves(&self, target: &Arc<Target>, addresses: &Addresses) -> bool {
        if !Arc::ptr_eq(&self.target, target) {
            return false;
        }
        if *self.addresses.borrow() == *addresses {
            return true;
        }
        let connected = self.idle.as_ref().map(|connection| connection.address());
        let serves = connected.is_some_and(|address| addresses.contains(&address));
        if serves {
            self.addresses.replace(addresses.clone());
        }
        serves
    }

    /// Makes one attempt, all of it within `timeout`. `Host`, `Content-Type`, `Content-Length` and
    /// the URL's Basic auth are added; an `Authorization` among `headers` replaces the last.
    pub async fn post(
        &mut self,
        headers: &[(HeaderName, HeaderValue)],
        body: Bytes,
        timeout: Duration,
    ) -> Result<Exchange, LocalFault> {
        let deadline = Instant::now() + timeout;
        loop {
            let reused = self.idle.is_some();
            // The connection lives in this future, so that dropping the future closes it.
            let mut connection = match self.idle.take() {
                Some(connection) => connection,
                // Boxed, since a TLS handshake would make every post's future large.
                None => match Box::pin(self.connect(deadline, timeout)).await? {
                    Ok(connection) => connection,
                    Err(failed) => return Ok(failed),
                },
            };
            let posted = connection.post(&self.target, headers, body.clone(), deadline);
            let outcome = match posted.await {
                Ok(response) => Ok(response),
                // The receiver had closed the idle socket: once more, on a new one.
                Err(Unanswered::Closed) if reused => continue,
                Err(Unanswered::Closed) => Err(Failure::new(
                    "the receiver closed the connection without answering",
                )),
                Err(Unanswered::Broken(cause)) => Err(Failure::new(&cause)),
                Err(Unanswered::TimedOut) => {
                    Err(Failure::timeout(timeout, "the receiver did not answer"))
                }
            };
            let address = Some(connection.address());
            self.idle = connection.is_reusable().then_some(connection);
            return Ok(Exchange { address, outcome });
        }
    }

    /// A new connection, or the exchange that ended for want of one.
    async fn connect(
        &mut self,
        deadline: Instant,
        timeout: Duration,
    ) -> Result<Result<Box<Connection>, Exchange>, LocalFault> {
        let addresses = self.addresses.get_mut();
        let (address, failure) = match self.dialer.dial(&self.target, addresses, deadline).await {
            Ok((address, socket)) => {
                return Ok(Ok(Box::new(Connection::new(socket, address, &self.target))));
            }
            Err((_, DialError::Local(cause))) => return Err(LocalFault(cause)),
            Err((address, DialError::TimedOut(stage))) => {
                (address, Failure::timeout(timeout, &stage))
            }
            Err((address, DialError::Failed(cause))) => (address, Failure::new(&cause)),
        };
        Ok(Err(Exchange {
            address,
            outcome: Err(failure),
        }))
    }
}

impl Failure {
    fn new(cause: &str) -> Failure {
        // A cause can quote the peer, such as the names on its certificate.
        let printable = cause.chars().filter(|c| !c.is_control());
        Failure {
            timed_out: false,
            message: printable.take(512).collect(),
        }
    }

    fn timeout(limit: Duration, stage: &str) -> Failure {
        Failure {
            timed_out: true,
            message: format!("timeout after {} s: {stage}", limit.as_secs_f64()),
        }
    }
}
