//! A DNS server on loopback for which every name is 127.0.0.1.

use std::net::{SocketAddr, UdpSocket};

use anyhow::Result;

const HEADER_BYTES: usize = 12;
const TYPE_A: [u8; 2] = [0, 1];
/// The question's name, type A, class IN, 60 s, 127.0.0.1.
const LOOPBACK_RECORD: [u8; 16] = [0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 60, 0, 4, 127, 0, 0, 1];

pub fn start() -> Result<SocketAddr> {
    let socket = UdpSocket::bind("127.0.0.1:0")?;
    let address = socket.local_addr()?;
    std::thread::spawn(move || {
        let mut query = [0; 1500];
        while let Ok((length, client)) = socket.recv_from(&mut query) {
            if let Some(reply) = answer(&query[..length]) {
                socket.send_to(&reply, client).ok();
            }
        }
    });
    Ok(address)
}

fn answer(query: &[u8]) -> Option<Vec<u8>> {
    let rest = query.get(HEADER_BYTES..)?;
    let name_bytes = rest.iter().position(|&byte| byte == 0)? + 1;
    let question = rest.get(..name_bytes + 4)?;
    let records = u8::from(question[name_bytes..].starts_with(&TYPE_A));
    let mut reply = vec![query[0], query[1], 0x85, 0x80, 0, 1, 0, records, 0, 0, 0, 0];
    reply.extend(question);
    reply.extend(LOOPBACK_RECORD.repeat(records.into()));
    Some(reply)
}
