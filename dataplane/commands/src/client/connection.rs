//! Where the dataplane is, and who is asking.

use std::{fmt, fs, io, path::PathBuf, time::Duration};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, HeaderValue, Uri};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpStream, UnixStream},
    time::timeout,
};

use super::{
    tls::{Tls, TlsFlags},
    variables::{Variables, switch},
};
use crate::{Error, Result};

const DEFAULT_ADDRESS: &str = "127.0.0.1:8500";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Connection")]
pub(crate) struct Connection {
    /// HOST:PORT, or an http://, https:// or unix:// URL [default: $CONSUL_HTTP_ADDR, or 127.0.0.1:8500]
    #[arg(long, global = true, value_name = "ADDRESS")]
    http_addr: Option<String>,
    /// The ACL token, which other users can see here [default: $CONSUL_HTTP_TOKEN]
    #[arg(long, global = true)]
    token: Option<String>,
    /// A file that holds the ACL token [default: $CONSUL_HTTP_TOKEN_FILE]
    #[arg(long, global = true, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// The datacenter to work in [default: the dataplane's]
    #[arg(long, global = true, value_name = "NAME")]
    datacenter: Option<String>,
    /// The namespace to work in [default: $CONSUL_NAMESPACE, or default]
    #[arg(long, global = true, value_name = "NAME")]
    namespace: Option<String>,
    /// The partition to work in [default: $CONSUL_PARTITION, or the dataplane's]
    #[arg(long, global = true, value_name = "NAME")]
    partition: Option<String>,
    /// Take an answer that may be old, which works without a leader
    #[arg(long, global = true)]
    pub(super) stale: bool,
    #[command(flatten)]
    tls: TlsFlags,
}

impl Connection {
    pub(super) fn endpoint(&self, variable: Variables) -> Result<Endpoint> {
        let address = self.http_addr.clone().filter(|address| !address.is_empty());
        let address = address.or_else(|| variable("CONSUL_HTTP_ADDR")).unwrap_or(DEFAULT_ADDRESS.into());
        let invalid = || {
            let forms = "HOST:PORT, http://HOST:PORT, https://HOST:PORT or unix:///PATH";
            Error::Invalid(format!("--http-addr or CONSUL_HTTP_ADDR must be {forms}"))
        };
        let (scheme, rest) = address.trim().split_once("://").unwrap_or(("http", address.trim()));
        let is_secure = match scheme.to_ascii_lowercase().as_str() {
            "unix" => return Ok(Endpoint { socket: Socket::Unix(rest.into()), base_path: String::new() }),
            "http" => switch(variable, "CONSUL_HTTP_SSL")?.unwrap_or(false),
            "https" => true,
            _ => return Err(invalid()),
        };
        let url: Uri = format!("http://{rest}").parse().map_err(|_| invalid())?;
        let (host, authority) = url.host().zip(url.authority()).ok_or_else(invalid)?;
        let port = match authority.as_str().strip_prefix(host).ok_or_else(invalid)? {
            "" if is_secure => 443,
            "" => 80,
            _ => url.port_u16().ok_or_else(invalid)?,
        };
        let host = if host.is_empty() { "localhost" } else { host };
        let tls = is_secure.then(|| self.tls.load(host.trim_matches(['[', ']']), variable)).transpose()?;
        let base_path = url.path().trim_end_matches('/').to_owned();
        Ok(Endpoint { socket: Socket::Tcp(format!("{host}:{port}"), tls), base_path })
    }

    pub(super) fn credentials(&self, variable: Variables) -> Result<HeaderMap> {
        let basic = variable("CONSUL_HTTP_AUTH").map(|login| if login.contains(':') { login } else { login + ":" });
        let basic = basic.map(|login| format!("Basic {}", BASE64_STANDARD.encode(login)));
        let mut headers = HeaderMap::new();
        for (name, secret) in [("x-consul-token", self.token(variable)?), ("authorization", basic)] {
            if let Some(secret) = secret {
                let value = HeaderValue::from_str(secret.trim_start_matches('\u{feff}').trim());
                headers.insert(name, value.map_err(|_| Error::Invalid("a token must be one line of text".into()))?);
            }
        }
        Ok(headers)
    }

    /// A flag wins over a variable, and a file over a token that is given in the same way.
    fn token(&self, variable: Variables) -> Result<Option<String>> {
        let file = match (&self.token_file, self.token.as_ref().filter(|token| !token.is_empty())) {
            (Some(file), _) => file.clone(),
            (None, Some(token)) => return Ok(Some(token.clone())),
            (None, None) => match variable("CONSUL_HTTP_TOKEN_FILE") {
                Some(file) => file.into(),
                None => return Ok(variable("CONSUL_HTTP_TOKEN")),
            },
        };
        fs::read_to_string(&file).map(Some).map_err(Error::io(format!("cannot read the token in {}", file.display())))
    }

    pub(super) fn scope(&self, variable: Variables) -> Vec<(&'static str, String)> {
        let scope = [
            ("dc", self.datacenter.clone()),
            ("ns", self.namespace.clone().or_else(|| variable("CONSUL_NAMESPACE"))),
            ("partition", self.partition.clone().or_else(|| variable("CONSUL_PARTITION"))),
        ];
        scope.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }
}

pub(super) struct Endpoint {
    socket: Socket,
    /// What comes before `/v1`, behind a reverse proxy.
    pub(super) base_path: String,
}

enum Socket {
    Tcp(String, Option<Tls>),
    Unix(PathBuf),
}

pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

impl Endpoint {
    /// `HOST:PORT`, without TLS.
    pub(super) fn plain(address: &str) -> Self {
        Self { socket: Socket::Tcp(address.into(), None), base_path: String::new() }
    }

    /// Where a token may go without TLS: to this host if it goes there so already, and otherwise to this machine.
    pub(super) fn plain_host(&self) -> &str {
        match &self.socket {
            Socket::Tcp(address, None) => address.rsplit_once(':').map_or(address, |(host, _)| host),
            Socket::Tcp(_, Some(_)) | Socket::Unix(_) => "127.0.0.1",
        }
    }

    pub(super) fn host_header(&self) -> &str {
        match &self.socket {
            Socket::Tcp(address, _) => address,
            Socket::Unix(_) => "localhost",
        }
    }

    pub(super) async fn connect(&self) -> Result<Box<dyn Stream>> {
        let unreachable = |cause| Error::Unreachable { address: self.to_string(), cause };
        let (address, tls) = match &self.socket {
            Socket::Unix(path) => return Ok(Box::new(soon(UnixStream::connect(path)).await.map_err(unreachable)?)),
            Socket::Tcp(address, tls) => (address, tls),
        };
        let stream = soon(TcpStream::connect(address)).await.map_err(unreachable)?;
        stream.set_nodelay(true).map_err(unreachable)?;
        let Some(tls) = tls else { return Ok(Box::new(stream)) };
        let secured = soon(tls.connector.connect(tls.server_name.clone(), stream)).await;
        Ok(Box::new(secured.map_err(|cause| Error::Tls { address: self.to_string(), cause })?))
    }
}

async fn soon<T>(step: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    timeout(CONNECT_TIMEOUT, step).await.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()))
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.socket {
            Socket::Tcp(address, None) => write!(f, "http://{address}{}", self.base_path),
            Socket::Tcp(address, Some(_)) => write!(f, "https://{address}{}", self.base_path),
            Socket::Unix(path) => write!(f, "unix://{}", path.display()),
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::{Args, FromArgMatches};

    use super::*;
    use crate::Client;

    fn client(flags: &[&str], variables: &[(&str, &str)]) -> Result<Client> {
        let command = Connection::augment_args(clap::Command::new("test").no_binary_name(true));
        let connection = Connection::from_arg_matches(&command.get_matches_from(flags)).unwrap();
        Client::new(connection, |name| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).into()))
    }

    #[test]
    fn an_address_is_read_in_each_of_its_forms() {
        let endpoint = |address, ssl| {
            let variables = [("CONSUL_HTTP_ADDR", address), ("CONSUL_HTTP_SSL", ssl), ("CONSUL_HTTP_SSL_VERIFY", "0")];
            client(&[], &variables).map(|client| client.endpoint.to_string()).ok()
        };
        for (address, ssl, expected) in [
            ("", "", "http://127.0.0.1:8500"),
            (":8500", "false", "http://localhost:8500"),
            ("localhost:8501\r", "true", "https://localhost:8501"),
            ("HTTPS://[::1]/consul/", "", "https://[::1]:443/consul"),
            ("unix:///run/api.sock", "true", "unix:///run/api.sock"),
        ] {
            assert_eq!(endpoint(address, ssl).as_deref(), Some(expected));
        }
        for address in ["ftp://localhost", "localhost:70000", "http://", "user:secret@localhost:8500", "a b"] {
            assert_eq!(endpoint(address, ""), None, "{address}");
        }
    }

    #[test]
    fn a_token_comes_from_a_flag_before_a_variable_and_from_a_file_before_either() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "\u{feff}filed\r\n").unwrap();
        let path = file.path().to_str().unwrap();
        let variables = [("CONSUL_HTTP_TOKEN", "variable"), ("CONSUL_HTTP_TOKEN_FILE", path)];
        let token = |flags: &[&str], variables| client(flags, variables).unwrap().headers["x-consul-token"].clone();
        assert_eq!(token(&[], &variables[..1]), "variable");
        assert_eq!(token(&[], &variables), "filed");
        assert_eq!(token(&["--token=flag"], &variables), "flag");
        assert_eq!(token(&["--token=flag", "--token-file", path], &[]), "filed");
        assert!(client(&["--token=a\nHost: b"], &[]).is_err());
    }
}
