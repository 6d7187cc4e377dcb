//! TCP servers inside the test.

use std::io;
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::sync::Arc;
use std::thread;

/// Gives each connection a thread, until it is dropped.
pub(crate) struct Acceptor(TcpListener);

impl Acceptor {
    pub(crate) fn start(
        address: SocketAddr,
        serve: impl Fn(TcpStream) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind(address).expect("the test's own address is free");
        let (acceptor, serve) = (Self(listener.try_clone().expect("a socket can be shared")), Arc::new(serve));
        thread::spawn(move || {
            while let Ok((stream, _)) = listener.accept() {
                let serve = serve.clone();
                thread::spawn(move || serve(stream));
            }
        });
        acceptor
    }
}

impl Drop for Acceptor {
    fn drop(&mut self) {
        // This fails the `accept` that the thread is blocked in.
        let _ = rustix::net::shutdown(&self.0, rustix::net::Shutdown::Both);
    }
}

/// An address that passes TCP on and silently drops UDP, as many firewalls do.
pub struct TcpRelay {
    _acceptor: Acceptor,
    _black_hole: UdpSocket,
}

impl TcpRelay {
    /// Listens on `address`, and connects each caller to `target`.
    pub fn start(address: SocketAddr, target: SocketAddr) -> Self {
        let acceptor = Acceptor::start(address, move |near| {
            let far = TcpStream::connect(target)?;
            thread::scope(|scope| {
                scope.spawn(|| pipe(&near, &far));
                pipe(&far, &near)
            })
        });
        Self { _acceptor: acceptor, _black_hole: UdpSocket::bind(address).expect("the test's own address is free") }
    }
}

fn pipe(mut from: &TcpStream, mut to: &TcpStream) -> io::Result<()> {
    to.set_nodelay(true)?;
    io::copy(&mut from, &mut to).and(to.shutdown(Shutdown::Both))
}
