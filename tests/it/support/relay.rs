use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};

use super::{Reply, Request};

/// Passes a request on unchanged and gives the answer, as a reverse proxy does.
pub fn relay(request: &Request, to: SocketAddr) -> Reply {
    let mut head = format!("{} {} HTTP/1.1\r\n", request.method, request.target);
    for (name, value) in &request.headers {
        if !name.eq_ignore_ascii_case("connection") {
            head += &format!("{name}: {value}\r\n");
        }
    }
    head += "Connection: close\r\n\r\n";
    let mut socket = TcpStream::connect(to).unwrap();
    socket
        .write_all(&[head.as_bytes(), &request.body].concat())
        .unwrap();
    let mut answer = Vec::new();
    socket.read_to_end(&mut answer).unwrap();
    Reply::RawThenClose(answer)
}
