//! The dialer's end of QUIC.

use std::future::ready;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use http::{Request, Response};
use quinn::crypto::rustls::QuicClientConfig;
use quinn::{ClientConfig, Connection, Endpoint, EndpointConfig, TokioRuntime};
use tokio::time::timeout;
use tonic::Status;
use tonic::body::Body;

use super::socket::Socket;
use super::{ALPN, frames, transport_config};
use crate::dial_error::Failure;
use crate::limits::{Allowance, IDLE_TIMEOUT, KEEP_ALIVE};
use crate::pki::SERVER_NAME;
use crate::transport::broken;

pub(crate) fn client_config(mut tls: rustls::ClientConfig) -> ClientConfig {
    tls.alpn_protocols = vec![ALPN.into()];
    let mut transport = transport_config();
    transport
        .max_concurrent_uni_streams(1u8.into())
        .receive_window(Allowance::SERVER.window.into())
        .keep_alive_interval(Some(KEEP_ALIVE));
    let mut config = ClientConfig::new(Arc::new(QuicClientConfig::try_from(tls).expect("TLS 1.3 is enabled")));
    config.transport_config(transport.into());
    config
}

/// Gives the connection, and the future that must be run for as long as it is used.
pub(crate) async fn connect(
    config: ClientConfig,
    local: SocketAddr,
    server: SocketAddr,
) -> Result<(Connection, impl Future + Send + use<>), Failure> {
    let socket = Socket::connect(local, server)?;
    let endpoint =
        Endpoint::new_with_abstract_socket(EndpointConfig::default(), None, socket.clone(), Arc::new(TokioRuntime))?;
    let handshake = async {
        let connection = endpoint.connect_with(config, server, SERVER_NAME).map_err(io::Error::other)?.await?;
        // A TLS 1.3 client finishes before its certificate is judged, so wait for the server's word.
        connection.accept_uni().await?;
        Ok::<_, Failure>(connection)
    };
    let connection = tokio::select! {
        connection = handshake => connection?,
        refusal = socket.refused() => return Err(Failure::Unreachable(refusal.to_string())),
    };
    Ok((connection.clone(), async move {
        tokio::select! {
            _ = connection.closed() => {}
            _ = socket.refused() => connection.close(0u8.into(), b"port unreachable"),
        }
    }))
}

pub(crate) async fn call(connection: &Connection, request: Request<Body>) -> Result<Response<Body>, Status> {
    let opened = timeout(IDLE_TIMEOUT, connection.open_bi()).await;
    let opened = opened.map_err(|_| Status::resource_exhausted("too many calls are open on this link"))?;
    let (outgoing, incoming) = opened.map_err(broken)?;
    let head = frames::encode_head(request.uri().path(), request.headers());
    tokio::spawn(frames::send(outgoing, ready(Ok((head, request.into_body())))));

    let (_, headers, body) = frames::receive(incoming).await?;
    let mut response = Response::new(body);
    *response.headers_mut() = headers;
    Ok(response)
}
