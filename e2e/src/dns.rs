//! A DNS client.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream, UdpSocket};

use hickory_proto::op::{Message, Query};
use hickory_proto::rr::{Name, RecordType};

use crate::PATIENCE;

/// A client of one DNS server.
#[derive(Clone, Copy)]
pub struct Dns {
    server: SocketAddr,
    tcp: bool,
}

impl Dns {
    /// Asks `server` over UDP.
    pub fn udp(server: SocketAddr) -> Self {
        Self { server, tcp: false }
    }

    /// Asks the same server over TCP.
    #[must_use]
    pub fn over_tcp(self) -> Self {
        Self { tcp: true, ..self }
    }

    /// The sorted addresses of `name`.
    #[track_caller]
    pub fn a(self, name: &str) -> Vec<String> {
        self.answers(name, RecordType::A)
    }

    /// The sorted SRV records of `name`, each as `priority weight port target`.
    #[track_caller]
    pub fn srv(self, name: &str) -> Vec<String> {
        self.answers(name, RecordType::SRV)
    }

    /// The whole response to one question.
    pub fn query(self, name: &str, kind: RecordType) -> io::Result<Message> {
        let mut question = Message::query();
        question.metadata.recursion_desired = true;
        question.add_query(Query::query(Name::from_ascii(name).map_err(io::Error::other)?, kind));
        let question = question.to_vec().map_err(io::Error::other)?;
        let response = if self.tcp { self.exchange_tcp(&question) } else { self.exchange_udp(&question) };
        Message::from_vec(&response?).map_err(io::Error::other)
    }

    /// The sorted data of the answers to one question.
    #[track_caller]
    pub fn answers(self, name: &str, kind: RecordType) -> Vec<String> {
        let response = self.query(name, kind).expect("the DNS server answers");
        let mut answers: Vec<_> = response.answers.iter().map(|record| record.data.to_string()).collect();
        answers.sort();
        answers
    }

    fn exchange_udp(self, question: &[u8]) -> io::Result<Vec<u8>> {
        let local = if self.server.ip().is_loopback() { Ipv4Addr::LOCALHOST } else { Ipv4Addr::UNSPECIFIED };
        let socket = UdpSocket::bind((local, 0))?;
        socket.set_read_timeout(Some(PATIENCE))?;
        socket.connect(self.server)?;
        socket.send(question)?;
        let mut response = vec![0; usize::from(u16::MAX)];
        let length = socket.recv(&mut response)?;
        response.truncate(length);
        Ok(response)
    }

    fn exchange_tcp(self, question: &[u8]) -> io::Result<Vec<u8>> {
        let mut stream = TcpStream::connect(self.server)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        let mut length = u16::try_from(question.len()).map_err(io::Error::other)?.to_be_bytes();
        stream.write_all(&[&length, question].concat())?;
        stream.read_exact(&mut length)?;
        let mut response = vec![0; usize::from(u16::from_be_bytes(length))];
        stream.read_exact(&mut response)?;
        Ok(response)
    }
}
