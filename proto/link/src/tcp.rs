//! The fallback: standard gRPC, on HTTP/2 over TLS.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use http::uri::{Authority, Scheme};
use http::{Request, Response, Uri};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use rustls::pki_types::ServerName;
use tokio::io::AsyncBufReadExt;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_rustls::{TlsAcceptor, TlsConnector};
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tonic::body::Body;

use crate::dial_error::Failure;
use crate::limits::{Allowance, CALL_WINDOW, HANDSHAKE_TIMEOUT, IDLE_TIMEOUT, KEEP_ALIVE, MAX_HEAD_BYTES};
use crate::pki::SERVER_NAME;
use crate::session::Host;
use crate::strangers::{Arrival, Strangers};
use crate::transport::broken;
use crate::{Origin, Transport};

const ALPN: &[u8] = b"h2";
const BACKLOG: u32 = 1024;

/// The rest after a failed `accept`, which would otherwise spin while file descriptors are short.
const ACCEPT_PAUSE: Duration = Duration::from_millis(250);

pub(crate) type Sender = hyper::client::conn::http2::SendRequest<Body>;

fn socket_for(address: SocketAddr) -> io::Result<TcpSocket> {
    if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }
}

pub(crate) fn connector(mut config: rustls::ClientConfig) -> TlsConnector {
    config.alpn_protocols = vec![ALPN.into()];
    Arc::new(config).into()
}

/// Gives the connection, and the future that must be run for as long as it is used.
pub(crate) async fn connect(
    tls: &TlsConnector,
    local: Option<SocketAddr>,
    server: SocketAddr,
    name: &str,
) -> Result<(Sender, impl Future + Send + use<>), Failure> {
    let name = ServerName::try_from(name.to_owned()).map_err(io::Error::other)?;
    let socket = socket_for(server)?;
    local.map(|local| socket.bind(local)).transpose()?;
    let stream = socket.connect(server).await?;
    stream.set_nodelay(true)?;
    let mut stream = tls.connect(name, stream).await?;
    // A TLS 1.3 client finishes before its certificate is judged. The verdict is an alert, or the server's SETTINGS.
    stream.fill_buf().await?;
    let (sender, connection) = hyper::client::conn::http2::Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .initial_stream_window_size(CALL_WINDOW)
        .initial_connection_window_size(Allowance::SERVER.window)
        .max_header_list_size(MAX_HEAD_BYTES)
        .keep_alive_interval(KEEP_ALIVE)
        .keep_alive_timeout(IDLE_TIMEOUT - KEEP_ALIVE)
        .keep_alive_while_idle(true)
        .handshake(TokioIo::new(stream))
        .await
        .map_err(io::Error::other)?;
    Ok((sender, connection))
}

pub(crate) async fn call(mut sender: Sender, mut request: Request<Body>) -> Result<Response<Body>, Status> {
    let mut uri = request.uri().clone().into_parts();
    uri.scheme = Some(Scheme::HTTPS);
    uri.authority = Some(Authority::from_static(SERVER_NAME));
    *request.uri_mut() = Uri::from_parts(uri).map_err(|error| Status::internal(error.to_string()))?;
    Ok(sender.send_request(request).await.map_err(broken)?.map(received))
}

fn received(body: Incoming) -> Body {
    Body::new(body.map_err(broken))
}

pub(crate) fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = socket_for(address)?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

pub(crate) struct Server {
    listener: TcpListener,
    tls: TlsAcceptor,
}

impl Server {
    pub(crate) fn new(listener: TcpListener, mut config: rustls::ServerConfig) -> Self {
        config.alpn_protocols = vec![ALPN.into()];
        Self { listener, tls: Arc::new(config).into() }
    }

    pub(crate) async fn serve(self, host: &Host, stop: &CancellationToken) {
        stop.run_until_cancelled(self.accept(host, stop)).await;
    }

    /// Takes every connection at once: in the kernel's backlog, one host's would stand in front of everyone else's.
    async fn accept(&self, host: &Host, stop: &CancellationToken) {
        let strangers = Strangers::new();
        loop {
            match self.listener.accept().await {
                Ok((stream, address)) => {
                    let Some(arrival) = strangers.arrive(address.ip()) else { continue };
                    let connection = serve_connection(self.tls.clone(), stream, host.clone(), arrival);
                    tokio::spawn(stop.clone().run_until_cancelled_owned(async move {
                        if let Err(error) = connection.await {
                            tracing::debug!(%address, %error, "TLS handshake failed");
                        }
                    }));
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a link over TCP");
                    sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }
}

async fn serve_connection(tls: TlsAcceptor, stream: TcpStream, host: Host, arrival: Arrival) -> io::Result<()> {
    let place = arrival.place().await.ok_or(io::ErrorKind::TimedOut)?;
    stream.set_nodelay(true)?;
    let origin = Origin { address: stream.peer_addr()?, transport: Transport::Tcp };
    let stream = timeout(HANDSHAKE_TIMEOUT, tls.accept(stream)).await??;
    let session = host.admit(stream.get_ref().1.peer_certificates().unwrap_or_default(), origin)?;
    let service = hyper::service::service_fn(|request: Request<Incoming>| {
        session.clone().answer(request.map(received)).map(Ok::<_, Infallible>)
    });
    let allowance = Allowance::of(&session.peer);
    let connection = hyper::server::conn::http2::Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .max_concurrent_streams(allowance.calls)
        .max_pending_accept_reset_streams(allowance.calls as usize)
        .initial_stream_window_size(CALL_WINDOW)
        .initial_connection_window_size(allowance.window)
        .max_header_list_size(MAX_HEAD_BYTES)
        .keep_alive_interval(KEEP_ALIVE)
        .keep_alive_timeout(IDLE_TIMEOUT - KEEP_ALIVE)
        .auto_date_header(false)
        .serve_connection(TokioIo::new(stream), service);
    session.host(place, connection).await;
    Ok(())
}
