//! Servers as people name them.

use std::{
    fmt, io,
    net::{IpAddr, SocketAddr},
    str::FromStr,
};

/// The port of a server that is named without one.
pub const DEFAULT_PORT: u16 = 8300;

/// An IP address or a DNS name, with a port. A name may stand for several servers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServerName {
    host: String,
    port: u16,
}

impl ServerName {
    /// Every address that it has now.
    pub async fn resolve(&self) -> io::Result<Vec<SocketAddr>> {
        Ok(tokio::net::lookup_host((self.host.as_str(), self.port)).await?.collect())
    }

    /// Whether it is sure to be on this machine.
    pub fn is_loopback(&self) -> bool {
        self.host.eq_ignore_ascii_case("localhost") || self.host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    }
}

impl From<SocketAddr> for ServerName {
    fn from(address: SocketAddr) -> Self {
        Self { host: address.ip().to_string(), port: address.port() }
    }
}

impl FromStr for ServerName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let bare_ip = text.trim_matches(['[', ']']).parse().map(|ip| SocketAddr::new(ip, DEFAULT_PORT));
        if let Ok(address) = text.parse::<SocketAddr>().or(bare_ip) {
            return Ok(address.into());
        }
        let (host, port) = text.split_once(':').map_or((text, Ok(DEFAULT_PORT)), |(host, port)| (host, port.parse()));
        let is_name =
            !host.is_empty() && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte));
        match port {
            Ok(port) if is_name => Ok(Self { host: host.into(), port }),
            _ => Err(format!("{text:?} is not a server's address: use HOST or HOST:PORT")),
        }
    }
}

impl fmt::Display for ServerName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_port_is_optional() {
        let read = |text: &str| text.parse::<ServerName>().map(|name| name.to_string()).ok();
        for (text, meaning) in
            [("127.0.0.1", "127.0.0.1:8300"), ("::1", "[::1]:8300"), ("[::1]:9", "[::1]:9"), ("a.b:9", "a.b:9")]
        {
            assert_eq!(read(text).as_deref(), Some(meaning));
        }
        assert_eq!(["", "http://a", "a:70000", "provider=aws region=x"].map(read), [None, None, None, None]);
    }
}
