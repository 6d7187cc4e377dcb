//! The listener's end of QUIC.

use std::io;
use std::net::UdpSocket;
use std::sync::{Arc, Weak};
use std::time::Duration;

use aws_lc_rs::hmac;
use bytes::Bytes;
use http::{Method, Request};
use quinn::crypto::rustls::QuicServerConfig;
use quinn::{
    AsyncUdpSocket, Connection, Endpoint, EndpointConfig, Incoming, RecvStream, Runtime, ServerConfig, TokioRuntime,
};
use quinn_proto::HashedConnectionIdGenerator;
use rustls::pki_types::CertificateDer;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tonic::body::Body;

use super::{ALPN, frames, transport_config};
use crate::limits::{Allowance, HANDSHAKE_TIMEOUT, MAX_ARRIVALS};
use crate::session::{Host, Session};
use crate::strangers::{Place, Strangers};
use crate::{Keyring, Origin, Transport};

/// Every link shares one socket, and the usual 208 KiB drops packets when hundreds speak at once. The kernel caps this
/// at `net.core.rmem_max`.
const RECEIVE_BUFFER_BYTES: usize = 8 << 20;

/// Lets a restarted server reset 10,000 links in a second. The default of 20 ms would take minutes.
const RESET_INTERVAL: Duration = Duration::from_micros(100);

/// What may queue for a handshake that has not been accepted yet.
const MAX_QUEUED_HANDSHAKES: usize = MAX_ARRIVALS;
const QUEUED_HANDSHAKE_BYTES: u64 = 16 << 10;

/// The longest wait for peers to hear that the server is stopping.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);
const CLOSE_POLL: Duration = Duration::from_millis(5);

pub(crate) struct Server {
    endpoint: Endpoint,
    socket: Weak<dyn AsyncUdpSocket>,
}

impl Server {
    pub(crate) fn new(socket: UdpSocket, tls: rustls::ServerConfig, keyring: &Keyring) -> io::Result<Self> {
        socket2::SockRef::from(&socket).set_recv_buffer_size(RECEIVE_BUFFER_BYTES)?;
        let runtime = Arc::new(TokioRuntime);
        let shared = runtime.wrap_udp_socket(socket)?;
        let socket = Arc::downgrade(&shared);
        let config = Some(server_config(tls));
        Ok(Self {
            endpoint: Endpoint::new_with_abstract_socket(endpoint_config(keyring), config, shared, runtime)?,
            socket,
        })
    }

    pub(crate) async fn serve(self, host: &Host, stop: &CancellationToken) {
        stop.run_until_cancelled(self.accept(host, stop)).await;
        self.endpoint.close(0u8.into(), b"the server is stopping");
        drop(self.endpoint);
        // quinn's tasks hold the socket until every connection has drained, and do not signal when they let go.
        let released = async {
            while self.socket.strong_count() > 0 {
                sleep(CLOSE_POLL).await;
            }
        };
        let _ = timeout(CLOSE_TIMEOUT, released).await;
    }

    async fn accept(&self, host: &Host, stop: &CancellationToken) {
        let strangers = Strangers::new();
        while let Some(incoming) = self.endpoint.accept().await {
            let address = incoming.remote_address();
            // A refusal costs neither end a handshake, and tells the dialer to come back later and not by TCP.
            let Some(arrival) = strangers.arrive(address.ip()) else {
                incoming.refuse();
                continue;
            };
            // Under load a dialer first proves its address, so that forged ones cannot take every place, or a host's.
            if strangers.is_crowded_for(address.ip()) && !incoming.remote_address_validated() {
                let _ = incoming.retry();
                continue;
            }
            let (host, stop) = (host.clone(), stop.clone());
            tokio::spawn(async move {
                let Some(Some(place)) = stop.run_until_cancelled(arrival.place()).await else {
                    return incoming.refuse();
                };
                if let Err(error) = serve_connection(incoming, host, place).await {
                    tracing::debug!(%address, %error, "QUIC handshake failed");
                }
            });
        }
    }
}

/// Both keys outlive the process, so that a restarted server knows its old connections' packets and resets them.
fn endpoint_config(keyring: &Keyring) -> EndpointConfig {
    let reset_key = hmac::Key::new(hmac::HMAC_SHA256, &keyring.derive("stateless reset"));
    let id_key = keyring.derive("connection id");
    let id_key = u64::from_be_bytes(std::array::from_fn(|i| id_key[i]));
    let mut config = EndpointConfig::new(Arc::new(reset_key));
    config.cid_generator(move || Box::new(HashedConnectionIdGenerator::from_key(id_key)));
    config.min_reset_interval(RESET_INTERVAL);
    config
}

fn server_config(mut tls: rustls::ServerConfig) -> ServerConfig {
    tls.alpn_protocols = vec![ALPN.into()];
    let mut transport = transport_config();
    transport
        .max_concurrent_bidi_streams(Allowance::ANONYMOUS.calls.into())
        .receive_window(Allowance::ANONYMOUS.window.into());
    let mut config = ServerConfig::with_crypto(Arc::new(QuicServerConfig::try_from(tls).expect("TLS 1.3 is enabled")));
    config
        .transport_config(transport.into())
        .max_incoming(MAX_QUEUED_HANDSHAKES)
        .incoming_buffer_size(QUEUED_HANDSHAKE_BYTES);
    config
}

async fn serve_connection(incoming: Incoming, host: Host, place: Place) -> io::Result<()> {
    let origin = Origin { address: incoming.remote_address(), transport: Transport::Quic };
    let connection = timeout(HANDSHAKE_TIMEOUT, incoming).await??;
    let chain = connection.peer_identity().and_then(|chain| chain.downcast::<Vec<CertificateDer<'_>>>().ok());
    let session = host.admit(&chain.unwrap_or_default(), origin)?;

    let allowance = Allowance::of(&session.peer);
    connection.set_max_concurrent_bi_streams(allowance.calls.into());
    connection.set_receive_window(allowance.window.into());
    session.host(place, accept_calls(&connection, &session)).await;
    connection.close(0u8.into(), b"the stay is over");
    Ok(())
}

async fn accept_calls(connection: &Connection, session: &Session) -> io::Result<()> {
    connection.open_uni().await?.finish()?;
    loop {
        let (outgoing, incoming) = connection.accept_bi().await?;
        tokio::spawn(frames::send(outgoing, answer(incoming, session.clone())));
    }
}

async fn answer(incoming: RecvStream, session: Session) -> Result<(Bytes, Body), Status> {
    let (path, headers, body) = frames::receive(incoming).await?;
    let request = Request::builder().method(Method::POST).uri(path).body(body);
    let mut request = request.map_err(|_| frames::malformed("an invalid path"))?;
    *request.headers_mut() = headers;
    let response = session.answer(request).await;
    Ok((frames::encode_head("", response.headers()), response.into_body()))
}
