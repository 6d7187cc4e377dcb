//! A dialer's UDP socket, which notices when the server's host says that nothing listens on the port.
//!
//! QUIC ignores ICMP, and by itself would take a timeout to notice a dead server, where TCP takes a round trip. The
//! kernel reports it once, to whichever call comes next, so every call has to look.

use std::io::{self, IoSliceMut};
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use quinn::udp::{RecvMeta, Transmit, UdpSocketState};
use quinn::{AsyncUdpSocket, UdpPoller};
use tokio::io::Interest;
use tokio::net::UdpSocket;
use tokio::sync::SetOnce;

#[derive(Debug)]
pub(super) struct Socket {
    socket: UdpSocket,
    state: UdpSocketState,
    refusal: SetOnce<io::Error>,
}

impl Socket {
    pub(super) fn connect(local: SocketAddr, server: SocketAddr) -> io::Result<Arc<Self>> {
        let socket = std::net::UdpSocket::bind(local)?;
        socket.connect(server)?;
        let state = UdpSocketState::new((&socket).into())?;
        Ok(Arc::new(Self { socket: UdpSocket::from_std(socket)?, state, refusal: SetOnce::new() }))
    }

    /// Resolves once the port has turned out to be closed.
    pub(super) async fn refused(&self) -> &io::Error {
        loop {
            let pending = || self.socket.take_error()?.ok_or_else(|| io::ErrorKind::WouldBlock.into());
            tokio::select! {
                refusal = self.refusal.wait() => return refusal,
                Ok(error) = self.socket.async_io(Interest::ERROR, pending) => self.note(error),
            }
        }
    }

    /// Any other error costs a packet, which QUIC sends again.
    fn note(&self, error: io::Error) {
        if error.kind() == io::ErrorKind::ConnectionRefused {
            let _ = self.refusal.set(error);
        }
    }
}

impl AsyncUdpSocket for Socket {
    fn create_io_poller(self: Arc<Self>) -> Pin<Box<dyn UdpPoller>> {
        Box::pin(Writable(self))
    }

    fn try_send(&self, transmit: &Transmit) -> io::Result<()> {
        match self.socket.try_io(Interest::WRITABLE, || self.state.try_send((&self.socket).into(), transmit)) {
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => self.note(error),
            sent => return sent,
        }
        Ok(())
    }

    fn poll_recv(
        &self,
        cx: &mut Context,
        buffers: &mut [IoSliceMut<'_>],
        meta: &mut [RecvMeta],
    ) -> Poll<io::Result<usize>> {
        loop {
            ready!(self.socket.poll_recv_ready(cx))?;
            match self.socket.try_io(Interest::READABLE, || self.state.recv((&self.socket).into(), buffers, meta)) {
                Ok(count) => return Poll::Ready(Ok(count)),
                Err(error) => self.note(error),
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    fn max_transmit_segments(&self) -> usize {
        self.state.max_gso_segments()
    }

    fn max_receive_segments(&self) -> usize {
        self.state.gro_segments()
    }

    fn may_fragment(&self) -> bool {
        self.state.may_fragment()
    }
}

/// A socket keeps one waker for sending, which is enough for its one connection.
#[derive(Debug)]
struct Writable(Arc<Socket>);

impl UdpPoller for Writable {
    fn poll_writable(self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        self.0.socket.poll_send_ready(cx)
    }
}
