//! The dataplane's ports.

use std::{io, net::SocketAddr};

use tokio::net::{TcpListener, TcpSocket};

use super::RunError;
use crate::{
    config::{Address, Addresses, Config, Endpoint},
    dns,
    http::{self, Socket, SocketAccess, SocketFile},
};

/// A client may open thousands of blocking queries at once. The kernel lowers this to its own limit.
const BACKLOG: u32 = 4096;

/// Bound, but not served: a client that connects early waits in the kernel's queue.
pub(super) struct Listeners {
    pub(super) http: Vec<http::Listener>,
    pub(super) dns: Vec<dns::Sockets>,
    pub(super) xds: Option<TcpListener>,
    pub(super) admin: Option<TcpListener>,
    /// The addresses with any port 0 filled in, for the log.
    pub(super) summary: String,
}

impl Listeners {
    pub(super) async fn bind(config: &Config) -> Result<Self, RunError> {
        let (addresses, access, mut summary) = (&config.addresses, config.api.socket_access, Vec::new());
        Ok(Self {
            http: bind_api(addresses, access, &mut summary).await?,
            dns: bind_dns(&addresses.dns, &mut summary).await?,
            xds: bind(Endpoint::XDS, addresses.xds, &mut summary, async |tcp| Ok(tcp)).await?,
            admin: match &config.admin {
                Some(admin) => bind(Endpoint::ADMIN, Some(admin.address), &mut summary, async |tcp| Ok(tcp)).await?,
                None => None,
            },
            summary: summary.join(", "),
        })
    }
}

async fn bind_api(
    addresses: &Addresses,
    access: SocketAccess,
    summary: &mut Vec<String>,
) -> Result<Vec<http::Listener>, RunError> {
    let plain = addresses.http.iter().map(|address| (Endpoint::HTTP, address));
    let secure = addresses.https.iter().map(|address| (Endpoint::HTTPS, address));
    summary.extend(addresses.http.is_empty().then(|| "no HTTP".to_owned()));
    let mut listeners = Vec::new();
    for (endpoint, address) in plain.chain(secure) {
        let socket = match address {
            Address::Ip(ip) => bind(endpoint, Some(*ip), summary, async |tcp| Ok(Socket::Tcp(tcp))).await?,
            Address::Unix(path) => {
                summary.push(format!("{} on {address}", endpoint.protocol));
                let failed = |source| RunError::Bind { endpoint, address: address.clone(), source };
                Some(Socket::Unix(SocketFile::bind(path, access, BACKLOG).await.map_err(failed)?))
            }
        };
        listeners.extend(socket.map(|socket| http::Listener { socket, is_secure: endpoint == Endpoint::HTTPS }));
    }
    Ok(listeners)
}

async fn bind_dns(addresses: &[SocketAddr], summary: &mut Vec<String>) -> Result<Vec<dns::Sockets>, RunError> {
    summary.extend(addresses.is_empty().then(|| "no DNS".to_owned()));
    let mut sockets = Vec::new();
    for &address in addresses {
        sockets.extend(bind(Endpoint::DNS, Some(address), summary, dns::Sockets::beside).await?);
    }
    Ok(sockets)
}

async fn bind<T>(
    endpoint: Endpoint,
    address: Option<SocketAddr>,
    summary: &mut Vec<String>,
    complete: impl AsyncFnOnce(TcpListener) -> io::Result<T>,
) -> Result<Option<T>, RunError> {
    let Some(address) = address else {
        summary.push(format!("no {}", endpoint.protocol));
        return Ok(None);
    };
    let failed = |source| RunError::Bind { endpoint, address: Address::Ip(address), source };
    let tcp = listen(address).map_err(failed)?;
    summary.push(format!("{} on {}", endpoint.protocol, tcp.local_addr().map_err(failed)?));
    if ![Endpoint::DNS, Endpoint::ADMIN].contains(&endpoint) && !address.ip().to_canonical().is_loopback() {
        let Endpoint { protocol, flag, .. } = endpoint;
        tracing::warn!(
            "{protocol} listens on {address}, which is not loopback: with ACLs off, any client that it admits can have \
             any service's private key; give --{flag} a loopback address, or keep other hosts away from it"
        );
    }
    complete(tcp).await.map(Some).map_err(failed)
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}
