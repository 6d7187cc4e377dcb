//! H2PING and gRPC probes, each on a connection of its own.

use bytes::{BufMut, Bytes};
use h2::client::{self, SendRequest};
use h2::{Ping, PingPong};
use http::header::{CONTENT_TYPE, TE, USER_AGENT};
use http::{HeaderMap, Request, StatusCode};
use percent_encoding::percent_decode;
use prost::Message;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_util::task::AbortOnDropHandle;

use super::socket::host_of;
use super::{AGENT, Tls};
use crate::definition::Endpoint;

/// The most that is read of a reply's headers, or of its body, which should be 7 bytes.
const REPLY_BYTES: u32 = 16 * 1024;
/// Ahead of each gRPC message: whether it is compressed, and its length.
const PREFIX_BYTES: usize = 5;
/// The statuses of `grpc.health.v1`, by number.
const STATUSES: [&str; 4] = ["UNKNOWN", "SERVING", "NOT_SERVING", "SERVICE_UNKNOWN"];
const SERVING: u32 = 1;

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("HTTP/2 failed: {0}")]
    Http2(#[from] h2::Error),
    #[error(transparent)]
    Request(#[from] http::Error),
    #[error("the answer is HTTP {0}, and not gRPC")]
    NotGrpc(StatusCode),
    #[error("the call failed with the gRPC code {code}: {message}")]
    Call { code: String, message: String },
    #[error("the answer is not one of the health protocol")]
    Malformed,
    #[error("the status is {0}")]
    NotServing(&'static str),
}

#[derive(Message)]
struct HealthCheckRequest {
    #[prost(string, tag = "1")]
    service: String,
}

#[derive(Message)]
struct HealthCheckResponse {
    #[prost(uint32, tag = "1")]
    status: u32,
}

/// It closes when it is dropped.
struct Connection {
    requests: SendRequest<Bytes>,
    pings: PingPong,
    _driver: AbortOnDropHandle<Result<(), h2::Error>>,
}

pub(super) async fn ping(endpoint: &Endpoint, tls: &Tls) -> Result<(), Failure> {
    connect(endpoint, tls).await?.pings.ping(Ping::opaque()).await?;
    Ok(())
}

pub(super) async fn grpc_health(endpoint: &Endpoint, service: &str, tls: &Tls) -> Result<(), Failure> {
    let connection = connect(endpoint, tls).await?;
    let scheme = if endpoint.tls.is_some() { "https" } else { "http" };
    let request = Request::post(format!("{scheme}://{}/grpc.health.v1.Health/Check", endpoint.address))
        .header(CONTENT_TYPE, "application/grpc")
        .header(TE, "trailers")
        .header(USER_AGENT, AGENT);
    let (response, mut upload) = connection.requests.clone().ready().await?.send_request(request.body(())?, false)?;
    // A server may refuse before it has read the request, and then its answer says more than this error.
    let _ = upload.send_data(framed(&HealthCheckRequest { service: service.to_owned() }), true);

    let (head, mut body) = response.await?.into_parts();
    if head.status != StatusCode::OK {
        return Err(Failure::NotGrpc(head.status));
    }
    let mut reply = Vec::new();
    while let Some(data) = body.data().await {
        reply.extend(data?);
        if reply.len() > REPLY_BYTES as usize {
            return Err(Failure::Malformed);
        }
    }
    // A call that fails at once has its status among the headers.
    judge(&body.trailers().await?.unwrap_or(head.headers), &reply)
}

fn framed(message: &impl Message) -> Bytes {
    let mut frame = vec![0];
    frame.put_u32(message.encoded_len() as u32);
    frame.extend(message.encode_to_vec());
    frame.into()
}

fn judge(trailers: &HeaderMap, reply: &[u8]) -> Result<(), Failure> {
    let text = |name| trailers.get(name).map(|value| percent_decode(value.as_bytes()).decode_utf8_lossy().into_owned());
    let code = text("grpc-status").ok_or(Failure::NotGrpc(StatusCode::OK))?;
    if code != "0" {
        return Err(Failure::Call { code, message: text("grpc-message").unwrap_or_default() });
    }
    let message = match reply.split_first_chunk::<PREFIX_BYTES>() {
        Some((&[0, length @ ..], message)) if u32::from_be_bytes(length) as usize == message.len() => message,
        _ => return Err(Failure::Malformed),
    };
    match HealthCheckResponse::decode(message).map_err(|_| Failure::Malformed)?.status {
        SERVING => Ok(()),
        other => Err(STATUSES.get(other as usize).copied().map_or(Failure::Malformed, Failure::NotServing)),
    }
}

async fn connect(endpoint: &Endpoint, tls: &Tls) -> Result<Connection, Failure> {
    let stream = TcpStream::connect(&endpoint.address).await?;
    stream.set_nodelay(true)?;
    match &endpoint.tls {
        Some(options) => handshake(tls.connect(stream, host_of(&endpoint.address), options, &[b"h2"]).await?).await,
        None => handshake(stream).await,
    }
}

async fn handshake(stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) -> Result<Connection, Failure> {
    let (requests, mut connection) =
        client::Builder::new().enable_push(false).max_header_list_size(REPLY_BYTES).handshake(stream).await?;
    let pings = connection.ping_pong().expect("a new connection has not given its pings away");
    Ok(Connection { requests, pings, _driver: AbortOnDropHandle::new(tokio::spawn(connection)) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_successful_reply_that_says_serving_passes() {
        let outcome = |code: Option<&str>, reply: &[u8]| {
            let trailers = code.map(|code| ("grpc-status".parse().unwrap(), code.parse().unwrap()));
            judge(&trailers.into_iter().collect(), reply).map_err(|failure| failure.to_string())
        };
        let serving = [0, 0, 0, 0, 2, 8, 1];
        assert_eq!(outcome(Some("0"), &serving), Ok(()));
        assert_eq!(outcome(Some("0"), &[0; 5]).unwrap_err(), "the status is UNKNOWN");
        assert_eq!(outcome(None, &serving).unwrap_err(), "the answer is HTTP 200 OK, and not gRPC");
        assert_eq!(outcome(Some("14"), &serving).unwrap_err(), "the call failed with the gRPC code 14: ");
        for reply in [&[][..], &serving[..6], &[1, 0, 0, 0, 2, 8, 1], &[0, 0, 0, 0, 2, 8, 9], &[0, 0, 0, 0, 1, 8]] {
            assert_eq!(outcome(Some("0"), reply).unwrap_err(), Failure::Malformed.to_string(), "{reply:?}");
        }
    }
}
