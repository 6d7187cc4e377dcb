//! A toy application.

use std::collections::BTreeSet;
use std::io::{self, BufReader, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use crate::relay::Acceptor;
use crate::traffic::read_head;

/// An HTTP server that answers every `GET` with its id.
pub struct App {
    state: Arc<State>,
    _acceptor: Acceptor,
}

struct State {
    id: String,
    healthy: AtomicBool,
    paths: Mutex<BTreeSet<String>>,
    last_head: Mutex<String>,
}

impl App {
    /// Starts a healthy application.
    pub fn start(id: &str, address: SocketAddr) -> Self {
        let state = Arc::new(State {
            id: id.into(),
            healthy: true.into(),
            paths: Mutex::default(),
            last_head: Mutex::default(),
        });
        Self { state: state.clone(), _acceptor: Acceptor::start(address, move |stream| state.serve(stream)) }
    }

    /// Makes `/health` pass or fail. Other paths are answered regardless, so only a check can take it out of service.
    pub fn set_healthy(&self, healthy: bool) {
        self.state.healthy.store(healthy, Ordering::Relaxed);
    }

    /// The first line and the headers of the last request that was no health check.
    pub fn last_request(&self) -> String {
        self.state.last_head.lock().expect("no handler panics").clone()
    }

    /// Whether a request for `path` has ever reached it.
    pub fn has_seen(&self, path: &str) -> bool {
        self.state.paths.lock().expect("no handler panics").contains(path)
    }
}

impl State {
    fn serve(&self, stream: TcpStream) -> io::Result<()> {
        let mut stream = BufReader::new(stream);
        loop {
            let head = read_head(&mut stream)?;
            let path = head.split(' ').nth(1).unwrap_or_default();
            self.paths.lock().expect("no handler panics").insert(path.into());
            if path != "/health" {
                self.last_head.lock().expect("no handler panics").clone_from(&head);
            }
            let sick = path == "/health" && !self.healthy.load(Ordering::Relaxed);
            let status = if sick { "503 Service Unavailable" } else { "200 OK" };
            let response = format!("HTTP/1.1 {status}\r\ncontent-length: {}\r\n\r\n{}\n", self.id.len() + 1, self.id);
            stream.get_mut().write_all(response.as_bytes())?;
        }
    }
}
