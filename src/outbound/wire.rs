//! The stream that awc is given. It mends answers that awc would misread.
//!
//! awc takes any 1xx for the final answer, and then reads the real one as the next request's. It
//! also finds no body in an HTTP/1.1 answer that ends by closing. So each answer's head is looked
//! at here first.

use std::cell::Cell;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker, ready};
use std::{fmt, io};

use actix_rt::net::{ActixStream, Ready};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// The most that all the heads of one answer, interim ones included, may take.
const MAX_HEAD_BYTES: usize = 128 * 1024;
/// As many as awc takes.
const MAX_HEADERS: usize = 96;

pub trait Stream: AsyncRead + AsyncWrite + Unpin {}
impl<T: AsyncRead + AsyncWrite + Unpin> Stream for T {}

/// A TCP connection, perhaps tunnelled, perhaps under TLS.
pub type Socket = Box<dyn Stream>;

/// How far the current answer has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Progress {
    #[default]
    Nothing,
    Begun,
    Final(Head),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Head {
    pub status: u16,
    pub has_body: bool,
    /// Whether another request may follow once the body has been read.
    pub reusable: bool,
}

/// What the wire tells the owner of its awc client.
#[derive(Default)]
pub struct Report {
    pub progress: Cell<Progress>,
    pub closed: Cell<bool>,
}

pub struct Wire {
    socket: Socket,
    report: Rc<Report>,
    awaiting_head: bool,
    /// Bytes that were read but not yet passed on.
    held: Vec<u8>,
    skipped_bytes: usize,
    write_failed: bool,
}

enum Parsed {
    Partial,
    Interim { length: usize },
    Final { head: Head, ends_by_closing: bool },
}

impl Wire {
    pub fn new(socket: Socket, report: Rc<Report>) -> Wire {
        Wire {
            socket,
            report,
            awaiting_head: false,
            held: Vec::new(),
            skipped_bytes: 0,
            write_failed: false,
        }
    }

    /// Reads until `held` starts with a whole final head. `scratch` is left as it was.
    fn poll_head(
        &mut self,
        cx: &mut Context<'_>,
        scratch: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        while self.awaiting_head {
            let start = scratch.filled().len();
            ready!(Pin::new(&mut self.socket).poll_read(cx, scratch))?;
            if scratch.filled().len() == start {
                return Poll::Ready(Err(io::ErrorKind::UnexpectedEof.into()));
            }
            self.held.extend_from_slice(&scratch.filled()[start..]);
            scratch.set_filled(start);
            self.report.progress.set(Progress::Begun);
            self.examine_held()?;
        }
        Poll::Ready(Ok(()))
    }

    fn examine_held(&mut self) -> io::Result<()> {
        loop {
            match parse_head(&self.held)? {
                Parsed::Interim { length } => {
                    self.held.drain(..length);
                    self.skipped_bytes += length;
                }
                Parsed::Partial if self.skipped_bytes + self.held.len() > MAX_HEAD_BYTES => {
                    return Err(io::Error::other("it sent 128 KiB without a final status"));
                }
                Parsed::Partial => return Ok(()),
                Parsed::Final {
                    mut head,
                    ends_by_closing,
                } => {
                    if ends_by_closing && self.held.starts_with(b"HTTP/1.1") {
                        // Only for HTTP/1.0 does awc read a body up to the close.
                        self.held[..8].copy_from_slice(b"HTTP/1.0");
                    }
                    head.reusable &= !self.write_failed;
                    self.report.progress.set(Progress::Final(head));
                    self.awaiting_head = false;
                    return Ok(());
                }
            }
        }
    }
}

fn parse_head(bytes: &[u8]) -> io::Result<Parsed> {
    let mut headers = [const { std::mem::MaybeUninit::uninit() }; MAX_HEADERS];
    let mut answer = httparse::Response::new(&mut []);
    let parsed = httparse::ParserConfig::default()
        .allow_spaces_after_header_name_in_responses(true)
        .ignore_invalid_headers_in_responses(true)
        .parse_response_with_uninit_headers(&mut answer, bytes, &mut headers);
    let status = answer.code.unwrap_or(0);
    let is_interim = status == 100 || (102..200).contains(&status);
    match parsed {
        Ok(httparse::Status::Partial) => return Ok(Parsed::Partial),
        Ok(httparse::Status::Complete(length)) if is_interim => {
            return Ok(Parsed::Interim { length });
        }
        Ok(httparse::Status::Complete(_)) => {}
        // awc will refuse these headers too, but the status still decides.
        Err(httparse::Error::TooManyHeaders) if !is_interim => {}
        Err(error) => return Err(io::Error::other(format!("it is not HTTP ({error})"))),
    }

    let value = |name: &str| {
        let mut headers = answer.headers.iter();
        let header = headers.find(|header| header.name.eq_ignore_ascii_case(name))?;
        Some(header.value.trim_ascii())
    };
    let chunked = value("transfer-encoding").is_some_and(|te| te.eq_ignore_ascii_case(b"chunked"));
    let length = value("content-length");
    let announces_body = chunked || length.is_some_and(|length| length != b"0");
    let may_have_body = !matches!(status, 101 | 204 | 304);
    let ends_by_closing = may_have_body && !chunked && length.is_none();
    // Whatever follows such an answer would be read as the next one.
    let leaves_bytes = status == 101 || (announces_body && !may_have_body);
    Ok(Parsed::Final {
        head: Head {
            status,
            has_body: may_have_body && (announces_body || ends_by_closing),
            reusable: answer.version == Some(1) && !ends_by_closing && !leaves_bytes,
        },
        ends_by_closing,
    })
}

impl AsyncRead for Wire {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        ready!(this.poll_head(cx, buf))?;
        if this.held.is_empty() {
            return Pin::new(&mut this.socket).poll_read(cx, buf);
        }
        let length = this.held.len().min(buf.remaining());
        buf.put_slice(&this.held[..length]);
        this.held.drain(..length);
        Poll::Ready(Ok(()))
    }
}

/// A receiver may answer, say 413, and close without reading the request. A failed write is
/// therefore not reported: the read that follows finds either that answer or the closed socket.
impl AsyncWrite for Wire {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        let this = self.get_mut();
        // awc writes the whole request before it reads.
        this.awaiting_head = true;
        this.skipped_bytes = 0;
        if !this.write_failed {
            match ready!(Pin::new(&mut this.socket).poll_write(cx, buf)) {
                Ok(written) => return Poll::Ready(Ok(written)),
                Err(_) => this.write_failed = true,
            }
        }
        Poll::Ready(Ok(buf.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        if !this.write_failed {
            this.write_failed = ready!(Pin::new(&mut this.socket).poll_flush(cx)).is_err();
        }
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.get_mut().socket).poll_shutdown(cx)
    }
}

/// awc demands this trait but asks for readiness only when it does TLS itself.
impl ActixStream for Wire {
    fn poll_read_ready(&self, _: &mut Context<'_>) -> Poll<io::Result<Ready>> {
        Poll::Ready(Ok(Ready::READABLE))
    }

    fn poll_write_ready(&self, _: &mut Context<'_>) -> Poll<io::Result<Ready>> {
        Poll::Ready(Ok(Ready::WRITABLE))
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        self.report.closed.set(true);
        // One try at TLS's goodbye, without which receivers log an error. It never waits.
        let _ = Pin::new(&mut self.socket).poll_shutdown(&mut Context::from_waker(Waker::noop()));
    }
}

impl fmt::Debug for Wire {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Wire").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    /// What awc would read of `answer` when it arrives `step` bytes at a time.
    fn pass(answer: &str, step: usize) -> (io::Result<String>, Progress) {
        let mut reader: Box<dyn AsyncRead + Unpin> = Box::new(tokio::io::empty());
        for piece in answer.as_bytes().chunks(step) {
            reader = Box::new(reader.chain(io::Cursor::new(piece.to_vec())));
        }
        let report = Rc::new(Report::default());
        let socket = Box::new(tokio::io::join(reader, tokio::io::sink()));
        let mut wire = Wire::new(socket, report.clone());
        let exchange = async {
            let mut passed = String::new();
            wire.write_all(b"POST").await?;
            wire.read_to_string(&mut passed).await?;
            Ok(passed)
        };
        (exchange.now_or_never().unwrap(), report.progress.get())
    }

    #[test]
    fn only_a_framed_http_1_1_answer_leaves_the_connection_reusable() {
        for (head, has_body, reusable) in [
            ("HTTP/1.1 200 OK\r\nContent-Length: 2", true, true),
            ("HTTP/1.1 200 OK\r\nContent-Length: 0", false, true),
            ("HTTP/1.1 200 OK\r\ntransfer-encoding: Chunked", true, true),
            ("HTTP/1.1 204 No Content", false, true),
            ("HTTP/1.1 204 No Content\r\nContent-Length: 2", false, false),
            ("HTTP/1.1 200 OK", true, false),
            ("HTTP/1.0 200 OK\r\nContent-Length: 0", false, false),
            ("HTTP/1.1 101 Switching Protocols", false, false),
        ] {
            let expected = Progress::Final(Head {
                status: head[9..12].parse().unwrap(),
                has_body,
                reusable,
            });
            assert_eq!(pass(&format!("{head}\r\n\r\n"), 7).1, expected, "{head}");
        }
    }

    #[test]
    fn endless_interim_answers_are_cut_off() {
        let (passed, progress) = pass(&"HTTP/1.1 100 Continue\r\n\r\n".repeat(6000), 4096);
        assert!(passed.unwrap_err().to_string().contains("final status"));
        assert_eq!(progress, Progress::Begun);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(5),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn interim_answers_vanish_however_the_bytes_are_split(
            interim in "(HTTP/1\\.1 10[023] Wait\r\n(Link: </a>\r\n)?\r\n){0,4}",
            status in 200..600u16,
            step in 1..200usize,
        ) {
            let body = "HTTP/1.1 100 Continue\r\n\r\n";
            let last = format!("HTTP/1.1 {status} X\r\nContent-Length: 25\r\n\r\n{body}");
            prop_assert_eq!(pass(&format!("{interim}{last}"), step).0.unwrap(), last);
        }
    }
}
