//! Reading a request's body within limits of size, time and memory.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use actix_web::http::header::CONTENT_LENGTH;
use actix_web::{HttpRequest, web};
use futures_util::StreamExt;
use tokio::time::{Instant, timeout, timeout_at};

use crate::config::Config;
use crate::domain::error::{Code, Error, Result};

const ORDINARY_BYTES: usize = 64 * 1024;
const BATCH_BYTES: usize = 8 << 20;
/// For all the large bodies that are being read or worked on.
const BUDGET_BYTES: usize = 32 << 20;
const STALL: Duration = Duration::from_secs(10);
/// A body may take `STALL` and then a second for each of these, so that it cannot trickle forever.
const SLOWEST_BYTES_A_SECOND: usize = 16 * 1024;

#[derive(Clone, Copy)]
pub enum Limit {
    Ordinary,
    Event,
    Batch,
}

impl Limit {
    fn bytes(self, config: &Config) -> usize {
        match self {
            Limit::Ordinary => ORDINARY_BYTES,
            Limit::Event => config.max_event_bytes,
            Limit::Batch => BATCH_BYTES,
        }
    }

    fn exceeded(self, config: &Config) -> Error {
        let way_out = match self {
            Limit::Ordinary => "send less",
            Limit::Event => "send less data, or raise max_event_bytes",
            Limit::Batch => "split the batch",
        };
        Code::TOO_LARGE.because(format!(
            "the body is larger than {} bytes; {way_out}",
            self.bytes(config)
        ))
    }
}

#[derive(Default)]
pub struct Budget(AtomicUsize);

/// A body, charged to the budget until its request is answered.
pub struct Body<'a> {
    pub bytes: Vec<u8>,
    budget: &'a Budget,
    charged: usize,
}

impl Body<'_> {
    /// Small bodies are bounded by the number of connections, and always get through.
    fn make_room(&mut self, size: usize) -> Result<()> {
        if size > ORDINARY_BYTES && size > self.charged {
            let others = self.budget.0.fetch_add(size - self.charged, Relaxed) - self.charged;
            self.charged = size;
            if others > 0 && others + size > BUDGET_BYTES {
                return Err(Error::Unavailable(
                    "too many large requests wait for the disk".into(),
                ));
            }
        }
        self.bytes.reserve(size - self.bytes.len());
        Ok(())
    }
}

impl Drop for Body<'_> {
    fn drop(&mut self) {
        if self.charged > 0 {
            self.budget.0.fetch_sub(self.charged, Relaxed);
        }
    }
}

impl Budget {
    pub async fn read(
        &self,
        request: &HttpRequest,
        mut payload: web::Payload,
        limit: Limit,
        config: &Config,
    ) -> Result<Body<'_>> {
        let announced = request.headers().get(CONTENT_LENGTH);
        let announced = announced
            .and_then(|length| length.to_str().ok()?.parse().ok())
            .unwrap_or(0);
        let mut body = Body {
            bytes: Vec::new(),
            budget: self,
            charged: 0,
        };
        let (mut chunk, started) = (web::Bytes::new(), Instant::now());
        loop {
            let size = (body.bytes.len() + chunk.len()).max(announced);
            let fits = if size > limit.bytes(config) {
                Err(limit.exceeded(config))
            } else {
                body.make_room(size)
            };
            if let Err(refusal) = fits {
                drop(body);
                if size <= 2 * BATCH_BYTES {
                    discard(payload).await;
                }
                return Err(refusal);
            }
            body.bytes.extend_from_slice(&chunk);
            let earned = Duration::from_secs((body.bytes.len() / SLOWEST_BYTES_A_SECOND) as u64);
            let deadline = (started + earned).min(Instant::now()) + STALL;
            chunk = match timeout_at(deadline, payload.next()).await {
                Ok(None) => return Ok(body),
                Ok(Some(Ok(chunk))) => chunk,
                Ok(Some(Err(error))) => {
                    return Err(Error::Invalid(format!("the body is broken: {error}")));
                }
                Err(_) => {
                    return Err(
                        Code::REQUEST_TIMEOUT.because("the body stalled; send it without pauses")
                    );
                }
            };
        }
    }
}

/// Many clients read no answer until they have sent everything, and would see only a reset.
pub async fn discard(mut payload: web::Payload) {
    let until_quiet = async {
        while let Ok(Some(Ok(_))) = timeout(Duration::from_millis(250), payload.next()).await {}
    };
    drop(timeout(Duration::from_secs(2), until_quiet).await);
}
