//! A webhook receiver on raw sockets, so that it can misbehave in any way.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::Value;

use super::{Identity, PATIENCE, wait_until, whost_signature};

#[derive(Clone, Debug)]
pub struct Request {
    /// Its place among all that this receiver got, from 0.
    pub index: usize,
    /// The place of the connection it came on, from 0.
    pub connection: usize,
    pub at: Instant,
    pub method: String,
    /// Path and query, as sent.
    pub target: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    /// The TLS server name.
    pub server_name: Option<String>,
}

impl Request {
    pub fn try_header(&self, name: &str) -> Option<&str> {
        let mut headers = self.headers.iter();
        let (_, value) = headers.find(|(key, _)| key.eq_ignore_ascii_case(name))?;
        Some(value)
    }

    #[track_caller]
    pub fn header(&self, name: &str) -> &str {
        let value = self.try_header(name);
        value.unwrap_or_else(|| panic!("no {name} among {:?}", self.headers))
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }

    /// The event's id, in any profile.
    pub fn event_id(&self) -> &str {
        self.try_header("webhook-id")
            .unwrap_or_else(|| self.header("x-whost-webhook-event-id"))
    }

    /// Whether the `whost` signature is this secret's.
    pub fn is_signed_with(&self, secret: &str) -> bool {
        let timestamp = self.header("x-whost-webhook-timestamp");
        self.header("x-whost-webhook-signature") == whost_signature(secret, timestamp, &self.body)
    }
}

/// What a receiver does with a request. To answer late, sleep or use a [`Gate`] first.
#[derive(Clone)]
pub enum Reply {
    /// Writes these bytes and waits for the next request.
    Raw(Vec<u8>),
    /// Writes these bytes and closes the connection.
    RawThenClose(Vec<u8>),
    /// Says nothing until the sender gives up.
    Hang,
    Close,
}

impl Reply {
    pub fn status(status: u16) -> Self {
        Self::with(status, &[], "")
    }

    pub fn with(status: u16, headers: &[(&str, &str)], body: impl AsRef<[u8]>) -> Self {
        let body = body.as_ref();
        let mut head = format!("HTTP/1.1 {status} Status\r\n");
        for (name, value) in headers {
            head += &format!("{name}: {value}\r\n");
        }
        head += &format!("Content-Length: {}\r\n\r\n", body.len());
        Self::Raw([head.as_bytes(), body].concat())
    }
}

type Script = Box<dyn Fn(&Request) -> Reply + Send + Sync>;

#[derive(Default)]
struct Record {
    requests: Mutex<Vec<Request>>,
    connections: AtomicUsize,
    open_connections: AtomicUsize,
    stopped: AtomicBool,
}

pub struct ReceiverBuilder {
    address: SocketAddr,
    tls: Option<Arc<ServerConfig>>,
}

impl ReceiverBuilder {
    /// A loopback address such as `127.0.0.2:0` or `[::1]:0`.
    pub fn at(mut self, address: impl ToString) -> Self {
        self.address = address.to_string().parse().unwrap();
        assert!(self.address.ip().is_loopback());
        self
    }

    pub fn tls(mut self, identity: &Identity) -> Self {
        self.tls = Some(identity.config.clone());
        self
    }

    /// Answers `status` until [`Receiver::answer`] changes it.
    pub fn answering(self, status: u16) -> Receiver {
        let status = Arc::new(AtomicU16::new(status));
        let current = status.clone();
        let mut receiver = self.start(move |_| Reply::status(current.load(SeqCst)));
        receiver.status = Some(status);
        receiver
    }

    /// `script` runs on a thread per connection, after the request is recorded.
    pub fn start(self, script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Receiver {
        let listener = listen(self.address);
        let receiver = Receiver {
            address: listener.local_addr().unwrap(),
            scheme: if self.tls.is_some() { "https" } else { "http" },
            record: Arc::default(),
            status: None,
        };
        let record = receiver.record.clone();
        let script: Arc<Script> = Arc::new(Box::new(script));
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                if record.stopped.load(SeqCst) {
                    return;
                }
                let connection = Connection {
                    index: record.connections.fetch_add(1, SeqCst),
                    record: record.clone(),
                    script: script.clone(),
                };
                let tls = self.tls.clone();
                std::thread::spawn(move || connection.run(socket, tls));
            }
        });
        receiver
    }
}

/// The standard library's backlog of 128 would drop a burst of connections.
fn listen(address: SocketAddr) -> TcpListener {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_io()
        .build()
        .unwrap();
    let _context = runtime.enter();
    let listener = bind(address).listen(4096).unwrap().into_std().unwrap();
    listener.set_nonblocking(false).unwrap();
    listener
}

fn bind(address: SocketAddr) -> tokio::net::TcpSocket {
    let socket = match address {
        SocketAddr::V4(_) => tokio::net::TcpSocket::new_v4().unwrap(),
        SocketAddr::V6(_) => tokio::net::TcpSocket::new_v6().unwrap(),
    };
    socket.set_reuseaddr(true).unwrap();
    socket.bind(address).unwrap();
    socket
}

pub struct Receiver {
    address: SocketAddr,
    scheme: &'static str,
    record: Arc<Record>,
    status: Option<Arc<AtomicU16>>,
}

impl Receiver {
    pub fn builder() -> ReceiverBuilder {
        ReceiverBuilder {
            address: ([127, 0, 0, 1], 0).into(),
            tls: None,
        }
    }

    pub fn ok() -> Self {
        Self::answering(200)
    }

    pub fn answering(status: u16) -> Self {
        Self::builder().answering(status)
    }

    /// Answers 500 to the first `failures` requests and 200 to the rest.
    pub fn failing_first(failures: usize) -> Self {
        Self::start(move |request| Reply::status(if request.index < failures { 500 } else { 200 }))
    }

    pub fn start(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self::builder().start(script)
    }

    /// Changes the status of a receiver made by `ok` or `answering`.
    pub fn answer(&self, status: u16) {
        let current = self.status.as_ref().expect("this receiver has a script");
        current.store(status, SeqCst);
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn port(&self) -> u16 {
        self.address.port()
    }

    pub fn url(&self) -> String {
        format!("{}://{}/hook", self.scheme, self.address)
    }

    /// The URL with a host name in place of the address.
    pub fn url_on(&self, host: &str) -> String {
        format!("{}://{host}:{}/hook", self.scheme, self.port())
    }

    pub fn requests(&self) -> Vec<Request> {
        self.record.requests.lock().clone()
    }

    pub fn count(&self) -> usize {
        self.record.requests.lock().len()
    }

    /// The event id of each request, in order of arrival.
    pub fn event_ids(&self) -> Vec<String> {
        let requests = self.record.requests.lock();
        requests.iter().map(|r| r.event_id().into()).collect()
    }

    /// Connections accepted so far.
    pub fn connections(&self) -> usize {
        self.record.connections.load(SeqCst)
    }

    pub fn open_connections(&self) -> usize {
        self.record.open_connections.load(SeqCst)
    }

    /// Waits for at least `count` requests and gives all that have come.
    #[track_caller]
    pub fn wait_for(&self, count: usize) -> Vec<Request> {
        wait_until(&format!("{count} requests"), || self.count() >= count);
        self.requests()
    }

    /// Waits for the first request.
    #[track_caller]
    pub fn first(&self) -> Request {
        self.wait_for(1).swap_remove(0)
    }

    /// Waits for the first request that carries this event.
    #[track_caller]
    pub fn wait_for_event(&self, event_id: &str) -> Request {
        super::eventually(&format!("{event_id} to arrive"), || {
            let requests = self.record.requests.lock();
            requests.iter().find(|r| r.event_id() == event_id).cloned()
        })
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        self.record.stopped.store(true, SeqCst);
        // Wakes the accepting thread, so that it ends.
        let _ = TcpStream::connect_timeout(&self.address, Duration::from_secs(1));
    }
}

struct Connection {
    index: usize,
    record: Arc<Record>,
    script: Arc<Script>,
}

impl Connection {
    fn run(self, socket: TcpStream, tls: Option<Arc<ServerConfig>>) {
        self.record.open_connections.fetch_add(1, SeqCst);
        // A sender may go away at any moment; that only ends the connection.
        let _ = self.open(socket, tls);
        self.record.open_connections.fetch_sub(1, SeqCst);
    }

    fn open(&self, mut socket: TcpStream, tls: Option<Arc<ServerConfig>>) -> io::Result<()> {
        socket.set_nodelay(true)?;
        let Some(config) = tls else {
            return self.serve(socket, None);
        };
        let mut session = ServerConnection::new(config).unwrap();
        session.complete_io(&mut socket)?;
        let server_name = session.server_name().map(String::from);
        self.serve(StreamOwned::new(session, socket), server_name)
    }

    fn serve(&self, stream: impl Read + Write, server_name: Option<String>) -> io::Result<()> {
        let mut stream = BufReader::new(stream);
        loop {
            let mut request = read_request(&mut stream)?;
            if self.record.stopped.load(SeqCst) {
                return Ok(());
            }
            request.connection = self.index;
            request.server_name = server_name.clone();
            {
                let mut requests = self.record.requests.lock();
                request.index = requests.len();
                requests.push(request.clone());
            }
            let mut send = |bytes: &[u8]| {
                stream.get_mut().write_all(bytes)?;
                stream.get_mut().flush()
            };
            match (self.script)(&request) {
                Reply::Raw(bytes) => send(&bytes)?,
                Reply::RawThenClose(bytes) => return send(&bytes),
                Reply::Hang => return io::copy(&mut stream, &mut io::sink()).map(drop),
                Reply::Close => return Ok(()),
            }
        }
    }
}

fn read_request(stream: &mut impl BufRead) -> io::Result<Request> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        if stream.read_until(b'\n', &mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let mut headers = [httparse::EMPTY_HEADER; 100];
    let mut parsed = httparse::Request::new(&mut headers);
    parsed.parse(&head).map_err(io::Error::other)?;
    let headers = parsed.headers.iter();
    let mut request = Request {
        index: 0,
        connection: 0,
        at: Instant::now(),
        method: parsed.method.unwrap().into(),
        target: parsed.path.unwrap().into(),
        headers: headers
            .map(|h| (h.name.into(), String::from_utf8_lossy(h.value).into()))
            .collect(),
        body: Vec::new(),
        server_name: None,
    };
    let length = request.try_header("content-length").unwrap_or("0");
    request.body = vec![0; length.parse().unwrap()];
    stream.read_exact(&mut request.body)?;
    Ok(request)
}

/// A port that refuses connections and that no other test is given.
/// A [`Receiver`] can still be started `at` its address.
pub struct ClosedPort(tokio::net::TcpSocket);

impl ClosedPort {
    pub fn new() -> Self {
        Self::at("127.0.0.1:0")
    }

    pub fn at(address: impl ToString) -> Self {
        Self(bind(address.to_string().parse().unwrap()))
    }

    pub fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap()
    }

    pub fn url(&self) -> String {
        format!("http://{}/hook", self.address())
    }
}

/// Holds a receiver's answer back until the test opens it.
#[derive(Clone, Default)]
pub struct Gate(Arc<(Mutex<bool>, Condvar)>);

impl Gate {
    pub fn open(&self) {
        *self.0.0.lock() = true;
        self.0.1.notify_all();
    }

    pub fn wait(&self) {
        let (open, opened) = &*self.0;
        opened.wait_while_for(&mut open.lock(), |open| !*open, PATIENCE);
    }

    /// A receiver that answers `status` once this gate is open.
    pub fn receiver(&self, status: u16) -> Receiver {
        let gate = self.clone();
        Receiver::start(move |_| {
            gate.wait();
            Reply::status(status)
        })
    }
}
