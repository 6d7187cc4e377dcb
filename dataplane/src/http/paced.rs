//! Gives up on an HTTP/2 client that leaves a reply unread.
//!
//! Such a client can keep its connection busy all the while, so the socket shows nothing. The body is handed over in
//! pieces, which hyper asks for only as the client makes room.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use tokio::{
    sync::{OwnedSemaphorePermit, oneshot},
    time::timeout,
};
use tokio_util::sync::CancellationToken;

use super::{patience::PATIENCE, reply::Outgoing};

const PIECE_BYTES: usize = 64 * 1024;

/// A reply's body, which cancels a token if its reader stalls.
pub(super) struct Paced {
    body: Outgoing,
    /// What is left of the frame that is being handed over.
    rest: Bytes,
    /// Dropped when the reader comes back for more.
    reading: Option<oneshot::Sender<()>>,
    stalled: CancellationToken,
    /// A request counts until the end of its reply.
    _permit: Option<OwnedSemaphorePermit>,
}

impl Paced {
    pub(super) fn new(body: Outgoing, permit: Option<OwnedSemaphorePermit>, stalled: CancellationToken) -> Self {
        let mut paced = Self { body, rest: Bytes::new(), reading: None, stalled, _permit: permit };
        paced.time_the_reader();
        paced
    }

    fn time_the_reader(&mut self) {
        let ((reading, came_back), stalled) = (oneshot::channel(), self.stalled.clone());
        self.reading = Some(reading);
        tokio::spawn(async move { timeout(PATIENCE, came_back).await.inspect_err(|_| stalled.cancel()) });
    }
}

impl Body for Paced {
    type Data = Bytes;
    type Error = <Outgoing as Body>::Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        let this = self.get_mut();
        this.reading = None;
        if this.rest.is_empty() {
            let Some(frame) = ready!(Pin::new(&mut this.body).poll_frame(cx)) else { return Poll::Ready(None) };
            this.rest = frame?.into_data().unwrap_or_default();
        }
        this.time_the_reader();
        Poll::Ready(Some(Ok(Frame::data(this.rest.split_to(this.rest.len().min(PIECE_BYTES))))))
    }

    fn is_end_stream(&self) -> bool {
        self.rest.is_empty() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        let exact = self.body.size_hint().exact();
        exact.map(|bytes| SizeHint::with_exact(bytes + self.rest.len() as u64)).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use futures_util::stream;
    use http_body_util::BodyExt;
    use tokio::time::sleep;

    use super::*;
    use crate::http::reply::Reply;

    fn paced(reply: Reply) -> (Paced, CancellationToken) {
        let stalled = CancellationToken::new();
        (Paced::new(reply.into_response().into_body(), None, stalled.clone()), stalled)
    }

    #[tokio::test(start_paused = true)]
    async fn a_reader_may_be_slow_but_may_not_stop() {
        let (mut body, stalled) = paced(Reply::text(vec![0; 9 * PIECE_BYTES]));
        for _ in 0..4 {
            assert_eq!(body.frame().await.unwrap().unwrap().into_data().unwrap().len(), PIECE_BYTES);
            sleep(PATIENCE / 2).await;
        }
        assert_eq!((stalled.is_cancelled(), body.size_hint().exact()), (false, Some(5 * PIECE_BYTES as u64)));
        sleep(PATIENCE).await;
        assert!(stalled.is_cancelled());
    }

    #[tokio::test(start_paused = true)]
    async fn a_reader_is_not_blamed_for_a_quiet_stream() {
        let (mut body, stalled) = paced(Reply::streamed("text/plain", stream::pending()));
        assert!(timeout(PATIENCE * 10, body.frame()).await.is_err());
        assert!(!stalled.is_cancelled());
    }
}
