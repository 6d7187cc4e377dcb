//! HTTP/1.1 on one connection, with as little work for each request as can be.

use std::io::Write;
use std::net::SocketAddr;
use std::ops::Range;

use httparse::{EMPTY_HEADER, Status};
use legation_e2e::{Node, port};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

const READ_BYTES: usize = 16 << 10;

/// A connection that is never reopened. Any status but 200 is a panic.
pub(crate) struct Client {
    stream: TcpStream,
    address: SocketAddr,
    request: Vec<u8>,
    response: Response,
}

impl Client {
    pub(crate) async fn connect(edge: &Node) -> Self {
        let address = edge.at(port::HTTP);
        let stream = TcpStream::connect(address).await.expect("the API listens");
        stream.set_nodelay(true).expect("the socket is open");
        Self { stream, address, request: Vec::new(), response: Response::default() }
    }

    pub(crate) async fn connect_many(edge: &Node, count: usize) -> Vec<Self> {
        futures_util::future::join_all((0..count).map(|_| Self::connect(edge))).await
    }

    pub(crate) async fn get(&mut self, path: &str) -> &Response {
        self.send("GET", path, b"").await;
        self.receive().await
    }

    /// Sends a write, which must be answered with `true`.
    pub(crate) async fn put(&mut self, path: &str, body: &[u8]) {
        self.send("PUT", path, body).await;
        assert_eq!(self.receive().await.body().trim_ascii(), b"true", "the answer to PUT {path}");
    }

    pub(crate) async fn send(&mut self, method: &str, path: &str, body: &[u8]) {
        let Self { request, address, stream, .. } = self;
        request.clear();
        write!(request, "{method} {path} HTTP/1.1\r\nhost: {address}\r\ncontent-length: {}\r\n\r\n", body.len())
            .expect("memory can be written");
        request.extend_from_slice(body);
        stream.write_all(request).await.expect("the connection stays open");
    }

    pub(crate) async fn receive(&mut self) -> &Response {
        self.response.read(&mut self.stream).await;
        &self.response
    }

    /// The last response.
    pub(crate) fn response(&self) -> &Response {
        &self.response
    }

    /// Whether nothing has come since the last response.
    pub(crate) fn is_waiting(&self) -> bool {
        self.stream.try_read(&mut [0]).is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock)
    }
}

/// A response, in a buffer that the next one reuses.
#[derive(Default)]
pub(crate) struct Response {
    buffer: Vec<u8>,
    body: Range<usize>,
    /// Its `X-Consul-Index`, or 0.
    pub(crate) index: u64,
}

impl Response {
    pub(crate) fn body(&self) -> &[u8] {
        &self.buffer[self.body.clone()]
    }

    async fn read(&mut self, stream: &mut (impl AsyncRead + Unpin)) {
        self.buffer.clear();
        let (status, start, length) = loop {
            self.fill(stream, self.buffer.len() + 1).await;
            let mut headers = [EMPTY_HEADER; 24];
            let mut head = httparse::Response::new(&mut headers);
            if let Status::Complete(start) = head.parse(&self.buffer).expect("the response is HTTP") {
                let number = |name| {
                    let header = head.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name))?;
                    str::from_utf8(header.value).ok()?.parse::<u64>().ok()
                };
                self.index = number("x-consul-index").unwrap_or(0);
                break (head.code, start, number("content-length"));
            }
        };
        self.body = start..start + length.unwrap_or(0) as usize;
        match length {
            Some(_) => self.fill(stream, self.body.end).await,
            None => self.read_chunks(stream).await,
        }
        assert_eq!(status, Some(200), "{}", String::from_utf8_lossy(self.body()));
    }

    /// Moves each chunk up to the end of the body so far.
    async fn read_chunks(&mut self, stream: &mut (impl AsyncRead + Unpin)) {
        let mut next = self.body.end;
        loop {
            let Status::Complete((skipped, size)) =
                httparse::parse_chunk_size(&self.buffer[next..]).expect("a body with no length is in chunks")
            else {
                self.fill(stream, self.buffer.len() + 1).await;
                continue;
            };
            let chunk = next + skipped..next + skipped + size as usize;
            next = chunk.end + "\r\n".len();
            self.fill(stream, next).await;
            if chunk.is_empty() {
                return;
            }
            self.buffer.copy_within(chunk.clone(), self.body.end);
            self.body.end += chunk.len();
        }
    }

    async fn fill(&mut self, stream: &mut (impl AsyncRead + Unpin), length: usize) {
        while self.buffer.len() < length {
            self.buffer.reserve(READ_BYTES.max(length - self.buffer.len()));
            let read = stream.read_buf(&mut self.buffer).await.expect("the connection stays open");
            assert!(read > 0, "the connection was closed");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Reads `wire` in two pieces, split at each place in turn.
    async fn assert_reads(wire: &str, body: &str, index: u64) {
        let mut response = Response::default();
        for split in 0..wire.len() {
            let (first, second) = wire.as_bytes().split_at(split);
            response.read(&mut first.chain(second)).await;
            assert_eq!((response.body(), response.index), (body.as_bytes(), index), "split at {split}");
        }
    }

    #[tokio::test]
    async fn a_body_is_read_whole_however_it_arrives() {
        assert_reads("HTTP/1.1 200 OK\r\nX-Consul-Index: 7\r\nContent-Length: 4\r\n\r\ntrue", "true", 7).await;
        let chunked = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n2\r\n[1\r\na\r\n,2,3,4,56]\r\n0\r\n\r\n";
        assert_reads(chunked, "[1,2,3,4,56]", 0).await;
    }

    #[tokio::test]
    #[should_panic(expected = "no leader")]
    async fn an_error_is_not_counted_as_an_answer() {
        assert_reads("HTTP/1.1 500 Oops\r\ncontent-length: 9\r\n\r\nno leader", "no leader", 0).await;
    }
}
