//! Requests written byte by byte, for what a client library hides.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;

use legation_e2e::{Node, PATIENCE, port};

/// A request that has been sent, on a connection of its own.
pub(super) struct Sent(TcpStream);

/// A whole response.
#[derive(Debug)]
pub(super) struct Received {
    pub(super) status: u16,
    pub(super) body: String,
    head: String,
}

impl Sent {
    pub(super) fn get(edge: &Node, path: &str) -> Self {
        Self::new(edge, &format!("GET {path}"), "", b"")
    }

    /// Each of `headers` ends with its CRLF.
    pub(super) fn new(edge: &Node, method_and_path: &str, headers: &str, body: &[u8]) -> Self {
        let mut stream = TcpStream::connect(edge.at(port::HTTP)).unwrap();
        let head = format!("{method_and_path} HTTP/1.1\r\nHost: test\r\nConnection: close\r\n{headers}\r\n");
        stream.write_all(&[head.as_bytes(), body].concat()).unwrap();
        Self(stream)
    }

    pub(super) fn is_unanswered(&self) -> bool {
        self.0.set_nonblocking(true).unwrap();
        self.0.peek(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }

    pub(super) fn receive(mut self) -> Received {
        self.0.set_nonblocking(false).unwrap();
        self.0.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut response = String::new();
        self.0.read_to_string(&mut response).unwrap();
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        Received { status: head.split(' ').nth(1).unwrap().parse().unwrap(), body: body.into(), head: head.into() }
    }
}

impl Received {
    pub(super) fn header(&self, name: &str) -> Option<&str> {
        self.head
            .lines()
            .filter_map(|line| line.split_once(": "))
            .find(|(key, _)| key.eq_ignore_ascii_case(name))
            .map(|(_, value)| value)
    }

    pub(super) fn index(&self) -> u64 {
        self.header("x-consul-index").unwrap().parse().unwrap()
    }

    pub(super) fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.body).unwrap()
    }
}
