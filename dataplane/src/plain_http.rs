//! One call in plain HTTP to a neighbour, such as Envoy's admin interface.

use std::{io, net::SocketAddr, time::Duration};

use bytes::Bytes;
use http::{Method, Request, StatusCode, header};
use http_body_util::{BodyExt, Empty, Limited};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

const TIMEOUT: Duration = Duration::from_secs(5);
const BODY_BYTES: usize = 64 << 20;

#[derive(Debug, thiserror::Error)]
pub(crate) enum CallError {
    #[error("cannot connect: {0}")]
    Connect(#[from] io::Error),
    #[error("the call failed: {0}")]
    Http(#[from] Box<dyn std::error::Error + Send + Sync>),
    #[error("the answer is {0}")]
    Status(StatusCode),
    #[error("no answer came within {TIMEOUT:?}")]
    Timeout,
}

/// The body of a success.
pub(crate) async fn call(method: Method, address: SocketAddr, path: &str) -> Result<Bytes, CallError> {
    let request = Request::builder().method(method).uri(path).header(header::HOST, address.to_string());
    let request = request.body(Empty::new()).map_err(failure)?;
    tokio::time::timeout(TIMEOUT, send(address, request)).await.unwrap_or(Err(CallError::Timeout))
}

async fn send(address: SocketAddr, request: Request<Empty<Bytes>>) -> Result<Bytes, CallError> {
    let socket = TokioIo::new(TcpStream::connect(address).await?);
    let (mut sender, connection) = hyper::client::conn::http1::handshake(socket).await.map_err(failure)?;
    let exchange = async move {
        let (head, body) = sender.send_request(request).await.map_err(failure)?.into_parts();
        let body = Limited::new(body, BODY_BYTES).collect().await?.to_bytes();
        if head.status.is_success() { Ok(body) } else { Err(CallError::Status(head.status)) }
    };
    tokio::join!(exchange, connection).0
}

fn failure(error: impl std::error::Error + Send + Sync + 'static) -> CallError {
    CallError::Http(error.into())
}
