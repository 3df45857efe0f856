//! An HTTP client for the API that costs almost nothing: requests are built once, as bytes.

use std::fmt;
use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use uuid::Uuid;

pub const API_KEY: &str = "benchmark";
pub const API_SECRET: &str = "a-secret-for-the-benchmark-alone-0123456789";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct EventId(pub u128);

impl EventId {
    /// Reads the id that `text` starts with.
    pub fn parse(text: &str) -> Result<Self> {
        let digits = text.get(4..36).context("a short event id")?;
        Ok(Self(u128::from_str_radix(digits, 16)?))
    }

    pub fn all_in(answer: &str) -> impl Iterator<Item = Result<Self>> {
        let starts = answer.match_indices(r#""id":"evt_"#);
        starts.map(|(at, field)| Self::parse(&answer[at + field.len() - "evt_".len()..]))
    }
}

impl fmt::Display for EventId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "evt_{:032x}", self.0)
    }
}

pub fn request(method: &str, path: &str, body: &str) -> Bytes {
    let authorization = format!("authorization: Bearer {API_SECRET}\r\n");
    assemble(method, path, &authorization, body)
}

/// A POST with a signature, a nonce and an idempotency key.
pub fn signed_post(path: &str, body: &str) -> Bytes {
    let timestamp = jiff::Timestamp::now().as_second();
    // Random, as most clients make them: the costly case for an index.
    let [nonce, key] = [(); 2].map(|()| Uuid::from_u128(rand::random()));
    let signature = hmac_hex(&format!("POST\n{path}\n{timestamp}\n{nonce}\n{body}"));
    let headers = format!(
        "x-whost-key: {API_KEY}\r\nx-whost-timestamp: {timestamp}\r\nx-whost-nonce: {nonce}\r\n\
         x-whost-signature: {signature}\r\nidempotency-key: {key}\r\n"
    );
    assemble("POST", path, &headers, body)
}

pub fn hmac_hex(content: &str) -> String {
    let mac = Hmac::<Sha256>::new_from_slice(API_SECRET.as_bytes()).expect("any key length works");
    hex::encode(mac.chain_update(content).finalize().into_bytes())
}

fn assemble(method: &str, path: &str, headers: &str, body: &str) -> Bytes {
    Bytes::from(format!(
        "{method} {path} HTTP/1.1\r\nhost: 127.0.0.1\r\n{headers}\
         content-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    ))
}

pub struct Connection {
    stream: TcpStream,
    buffer: Vec<u8>,
}

impl Connection {
    pub async fn open(address: SocketAddr) -> Result<Self> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let buffer = Vec::with_capacity(4096);
        Ok(Self { stream, buffer })
    }

    /// The answer's body. Any status but 2xx is an error.
    pub async fn send(&mut self, request: &[u8]) -> Result<&str> {
        self.stream.write_all(request).await?;
        self.buffer.clear();
        let (status, head) = loop {
            let read = self.stream.read_buf(&mut self.buffer).await?;
            ensure!(read > 0, "the server closed the connection");
            let mut headers = [httparse::EMPTY_HEADER; 16];
            let mut response = httparse::Response::new(&mut headers);
            if let httparse::Status::Complete(head) = response.parse(&self.buffer)?
                && self.buffer.len() >= head + content_length(response.headers)?
            {
                break (response.code.unwrap_or_default(), head);
            }
        };
        let body = str::from_utf8(&self.buffer[head..])?;
        ensure!(status / 100 == 2, "the server answered {status}: {body}");
        Ok(body)
    }
}

pub fn header<'a>(headers: &[httparse::Header<'a>], name: &str) -> Option<&'a str> {
    let found = headers.iter().find(|h| h.name.eq_ignore_ascii_case(name))?;
    str::from_utf8(found.value).ok()
}

pub fn content_length(headers: &[httparse::Header<'_>]) -> Result<usize> {
    let length = header(headers, "content-length").context("no content-length")?;
    Ok(length.parse()?)
}
