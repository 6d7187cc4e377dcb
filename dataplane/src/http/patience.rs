//! Gives up on clients that are slow to send a request's head, or to read its reply.
//!
//! Hyper's own timer for heads also runs between requests, so it cannot be short without closing idle connections.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    time::{Sleep, sleep},
};

/// How long a client may take over a head or a body, or go without reading any of a reply.
pub(super) const PATIENCE: Duration = Duration::from_secs(30);

/// A client's stream, which fails once the client has been too slow.
pub(super) struct Patient<S> {
    stream: S,
    turn: Turn,
    head: Timer,
    write: Timer,
    flush: Timer,
}

/// Tells a [`Patient`] stream when the bytes that it reads are not a head.
#[derive(Clone, Default)]
pub(super) struct Turn(Arc<Flags>);

#[derive(Default)]
struct Flags {
    head_begun: AtomicBool,
    answering: AtomicBool,
}

/// Held from the end of a request's head until its reply is ready.
pub(super) struct Answering(Turn);

/// Runs from when it is first polled.
#[derive(Default)]
struct Timer(Option<Pin<Box<Sleep>>>);

impl<S> Patient<S> {
    /// A new connection owes its first head at once.
    pub(super) fn new(stream: S) -> (Self, Turn) {
        let turn = Turn::default();
        turn.0.head_begun.store(true, Relaxed);
        (
            Self {
                stream,
                turn: turn.clone(),
                head: Timer::default(),
                write: Timer::default(),
                flush: Timer::default(),
            },
            turn,
        )
    }
}

impl Turn {
    pub(super) fn answering(&self) -> Answering {
        self.0.head_begun.store(false, Relaxed);
        self.0.answering.store(true, Relaxed);
        Answering(self.clone())
    }
}

impl Drop for Answering {
    fn drop(&mut self) {
        self.0.0.answering.store(false, Relaxed);
    }
}

impl Timer {
    fn poll_expiry<T>(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<T>> {
        let sleep = self.0.get_or_insert_with(|| Box::pin(sleep(PATIENCE)));
        sleep.as_mut().poll(cx).map(|()| Err(io::Error::new(io::ErrorKind::TimedOut, "the client is too slow")))
    }

    /// Passes on progress, and times the wait for it.
    fn unless_stalled<T>(&mut self, cx: &mut Context<'_>, progress: Poll<io::Result<T>>) -> Poll<io::Result<T>> {
        if progress.is_pending() {
            return self.poll_expiry(cx);
        }
        self.0 = None;
        progress
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Patient<S> {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let Self { stream, turn: Turn(flags), head, .. } = self.get_mut();
        let read = Pin::new(stream).poll_read(cx, buffer);
        if flags.head_begun.load(Relaxed) {
            return if read.is_pending() { head.poll_expiry(cx) } else { read };
        }
        head.0 = None;
        flags.head_begun.store(read.is_ready() && !flags.answering.load(Relaxed), Relaxed);
        read
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Patient<S> {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let Self { stream, write, flush, .. } = self.get_mut();
        let written = Pin::new(stream).poll_write_vectored(cx, slices);
        if written.is_ready() {
            flush.0 = None;
        }
        write.unless_stalled(cx, written)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    /// TLS holds back what the socket has no room for, so a flush can stall too.
    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Self { stream, flush, .. } = self.get_mut();
        let flushed = Pin::new(stream).poll_flush(cx);
        flush.unless_stalled(cx, flushed)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Self { stream, flush, .. } = self.get_mut();
        let shut = Pin::new(stream).poll_shutdown(cx);
        flush.unless_stalled(cx, shut)
    }
}

#[cfg(test)]
mod tests {
    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt, duplex},
        time::{Instant, timeout},
    };

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_head_that_trickles_in_is_cut_off() {
        let (mut client, server) = duplex(64);
        tokio::spawn(async move {
            while client.write_all(b"x").await.is_ok() {
                sleep(Duration::from_secs(7)).await;
            }
        });
        let start = Instant::now();
        let error = Patient::new(server).0.read_to_end(&mut Vec::new()).await.unwrap_err();
        assert_eq!((error.kind(), start.elapsed()), (io::ErrorKind::TimedOut, PATIENCE));
    }

    #[tokio::test(start_paused = true)]
    async fn the_clock_stands_still_during_a_request_and_until_the_next_begins() {
        let (mut client, server) = duplex(64);
        let (mut patient, turn) = Patient::new(server);
        let answering = turn.answering();
        client.write_all(b"b").await.unwrap();
        assert_eq!(patient.read_u8().await.unwrap(), b'b');
        timeout(PATIENCE * 10, patient.read_u8()).await.unwrap_err();
        drop(answering);
        timeout(PATIENCE * 10, patient.read_u8()).await.unwrap_err();

        client.write_all(b"G").await.unwrap();
        assert_eq!(patient.read_u8().await.unwrap(), b'G');
        assert_eq!(patient.read_u8().await.unwrap_err().kind(), io::ErrorKind::TimedOut);
    }

    #[tokio::test(start_paused = true)]
    async fn a_client_that_reads_nothing_is_cut_off() {
        let (_client, server) = duplex(64);
        let error = Patient::new(server).0.write_all(&[0; 65]).await.unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::TimedOut);
    }
}
