//! Requests to toy applications, on connections that the test controls.

use std::collections::BTreeSet;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};

use crate::PATIENCE;

/// Enough requests to reach every instance behind a balancer.
const SAMPLE: usize = 20;

/// One connection to an [`App`](crate::App), which is never reopened.
pub struct Connection<S = TcpStream>(BufReader<S>);

impl Connection {
    /// Connects in plain text.
    pub fn open(address: SocketAddr) -> io::Result<Self> {
        connect(address).map(Self::over)
    }
}

impl<S: Read + Write> Connection<S> {
    pub(crate) fn over(stream: S) -> Self {
        Self(BufReader::new(stream))
    }

    /// Gets `path`, and returns the id of the application that answered.
    pub fn ask(&mut self, path: &str) -> io::Result<String> {
        self.0.get_mut().write_all(format!("GET {path} HTTP/1.1\r\nhost: app\r\n\r\n").as_bytes())?;
        let head = read_head(&mut self.0)?;
        if !head.starts_with("HTTP/1.1 200") {
            return Err(io::Error::other(head));
        }
        let mut id = String::new();
        self.0.read_line(&mut id)?;
        Ok(id.trim_end().into())
    }
}

/// The id of the application that answers one request on a new connection, if any does.
pub fn ask(address: SocketAddr) -> Option<String> {
    Connection::open(address).and_then(|mut connection| connection.ask("/")).ok()
}

/// Who answers a number of requests, in order of id. `"nobody"` stands for those that failed.
pub fn answerers(address: SocketAddr) -> Vec<String> {
    let ids: BTreeSet<_> = (0..SAMPLE).map(|_| ask(address).unwrap_or_else(|| "nobody".into())).collect();
    ids.into_iter().collect()
}

/// Whether `address` takes connections and closes each unanswered, which is how an intention denies.
pub fn is_denied(address: SocketAddr) -> bool {
    let closed = |error: io::Error| {
        matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe)
    };
    (0..SAMPLE).all(|_| Connection::open(address).is_ok_and(|mut connection| connection.ask("/").is_err_and(closed)))
}

pub(crate) fn connect(address: SocketAddr) -> io::Result<TcpStream> {
    let stream = TcpStream::connect(address)?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    Ok(stream)
}

/// Reads the first line and headers of a request or response.
pub(crate) fn read_head(stream: &mut impl BufRead) -> io::Result<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        if stream.read_line(&mut head)? == 0 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(head)
}
