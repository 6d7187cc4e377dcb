//! The client's end of one connection, as a tower service.

use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{Request, Response};
use http_body::Frame;
use http_body_util::BodyExt;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tonic::Status;
use tonic::body::Body;

use crate::transport::Transport;
use crate::{quic, tcp};

/// One connection to a server, for tonic clients. It closes when its clones and their calls are all dropped.
///
/// It does not reconnect: once it is lost, every call fails with `Unavailable`. Calls have no deadline of their own,
/// and dropping a call or its response cancels it at both ends.
#[derive(Clone, Debug)]
pub struct Channel(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    carrier: Carrier,
    address: SocketAddr,
    closed: CancellationToken,
    _driver: AbortOnDropHandle<()>,
}

#[derive(Debug)]
pub(crate) enum Carrier {
    Quic(quinn::Connection),
    Tcp(tcp::Sender),
}

impl Channel {
    /// `driver` is run for as long as the channel is in use, and ends when the connection does.
    pub(crate) fn new(carrier: Carrier, address: SocketAddr, driver: impl Future + Send + 'static) -> Self {
        let closed = CancellationToken::new();
        let on_exit = closed.clone().drop_guard();
        let driver = tokio::spawn(async move {
            let _on_exit = on_exit;
            driver.await;
        });
        Self(Arc::new(Shared { carrier, address, closed, _driver: AbortOnDropHandle::new(driver) }))
    }

    /// What carries this connection.
    pub fn transport(&self) -> Transport {
        match self.0.carrier {
            Carrier::Quic(_) => Transport::Quic,
            Carrier::Tcp(_) => Transport::Tcp,
        }
    }

    /// The address that was dialled.
    pub fn address(&self) -> SocketAddr {
        self.0.address
    }

    /// Whether the connection is known to be lost.
    pub fn is_closed(&self) -> bool {
        self.0.closed.is_cancelled()
    }

    /// Resolves once the connection is lost.
    pub async fn closed(&self) {
        self.0.closed.cancelled().await;
    }

    /// Counts the connection as lost once `reason` resolves.
    pub(crate) fn give_up_when(&self, reason: impl Future<Output = ()> + Send + 'static) {
        let closed = self.0.closed.clone();
        tokio::spawn(async move {
            closed.run_until_cancelled(reason).await;
            closed.cancel();
        });
    }

    async fn send(self, request: Request<Body>) -> Result<Response<Body>, Status> {
        if self.is_closed() {
            return Err(Status::unavailable("the link broke: it is closed"));
        }
        let (interest, abandoned) = oneshot::channel();
        let request = request.map(|body| Body::new(UntilAbandoned { body, abandoned }));
        let response = match &self.0.carrier {
            Carrier::Quic(connection) => quic::call(connection, request).await?,
            Carrier::Tcp(sender) => tcp::call(sender.clone(), request).await?,
        };
        let hold = move |frame| {
            let _held_by_the_response = (&self, &interest);
            frame
        };
        Ok(response.map(|body| Body::new(body.map_frame(hold))))
    }
}

impl tower::Service<Request<Body>> for Channel {
    type Response = Response<Body>;
    type Error = Status;
    type Future = BoxFuture<'static, Result<Response<Body>, Status>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Status>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        Box::pin(self.clone().send(request))
    }
}

/// A request body that fails once nobody waits for the response. An open request would keep the call alive, and one
/// that merely ended would look complete to the server.
struct UntilAbandoned {
    body: Body,
    abandoned: oneshot::Receiver<()>,
}

impl http_body::Body for UntilAbandoned {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        if self.abandoned.is_terminated() || Pin::new(&mut self.abandoned).poll(cx).is_ready() {
            return Poll::Ready(Some(Err(Status::aborted("the call was abandoned"))));
        }
        Pin::new(&mut self.body).poll_frame(cx)
    }
}
