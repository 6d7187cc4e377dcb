//! A client of the Docker engine's API.

use std::{env, io};

use bytes::Bytes;
use http::header::{CONTENT_TYPE, HOST};
use http::{Method, Request};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};
use tokio_util::task::AbortOnDropHandle;

const DEFAULT_HOST: &str = "unix:///var/run/docker.sock";
/// Enough for a reply that repeats the longest command line, escaped.
const REPLY_BYTES: usize = 1024 * 1024;

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("DOCKER_HOST must be unix://PATH, or tcp://HOST:PORT without DOCKER_TLS_VERIFY")]
    Unsupported,
    #[error("cannot reach the engine at {0}: {1}")]
    Unreachable(String, io::Error),
    #[error(transparent)]
    Http(#[from] hyper::Error),
    #[error(transparent)]
    Request(#[from] http::Error),
    #[error("{0}")]
    Refused(String),
    #[error("the engine's answer is not understood")]
    Malformed,
}

#[derive(Debug, PartialEq)]
pub(super) enum Engine {
    Unix(String),
    Tcp(String),
}

/// A successful reply, whose connection closes when it is dropped.
pub(super) struct Reply {
    pub(super) body: Incoming,
    _connection: AbortOnDropHandle<hyper::Result<()>>,
}

impl Engine {
    pub(super) fn from_environment() -> Result<Self, Failure> {
        let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
        let wants_tls = variable("DOCKER_TLS_VERIFY").is_some();
        Self::at(variable("DOCKER_HOST").as_deref().unwrap_or(DEFAULT_HOST), wants_tls).ok_or(Failure::Unsupported)
    }

    fn at(host: &str, wants_tls: bool) -> Option<Self> {
        match host.split_once("://")? {
            ("unix", path) => Some(Self::Unix(path.to_owned())),
            ("tcp", address) if !wants_tls => Some(Self::Tcp(address.trim_end_matches('/').to_owned())),
            _ => None,
        }
    }

    pub(super) async fn send(&self, method: Method, path: &str, body: Option<Value>) -> Result<Reply, Failure> {
        let request = Request::builder().method(method).uri(path);
        let request = request.header(HOST, "docker").header(CONTENT_TYPE, "application/json");
        let request = request.body(Full::from(body.map(|body| body.to_string()).unwrap_or_default()))?;
        let (Self::Unix(place) | Self::Tcp(place)) = self;
        let unreachable = |error| Failure::Unreachable(place.clone(), error);
        match self {
            Self::Unix(_) => exchange(UnixStream::connect(place).await.map_err(unreachable)?, request).await,
            Self::Tcp(_) => exchange(TcpStream::connect(place).await.map_err(unreachable)?, request).await,
        }
    }
}

async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    request: Request<Full<Bytes>>,
) -> Result<Reply, Failure> {
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    let connection = AbortOnDropHandle::new(tokio::spawn(connection));
    let (head, body) = sender.send_request(request).await?.into_parts();
    let reply = Reply { body, _connection: connection };
    if head.status.is_success() {
        return Ok(reply);
    }
    let refusal = reply.json().await.unwrap_or_default();
    Err(Failure::Refused(refusal["message"].as_str().map_or_else(|| head.status.to_string(), String::from)))
}

impl Reply {
    pub(super) async fn json(self) -> Result<Value, Failure> {
        let body = Limited::new(self.body, REPLY_BYTES).collect().await.map_err(|_| Failure::Malformed)?;
        serde_json::from_slice(&body.to_bytes()).map_err(|_| Failure::Malformed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_that_needs_tls_or_ssh_is_not_spoken_to_in_the_clear() {
        assert_eq!(Engine::at("unix:///a/b", true), Some(Engine::Unix("/a/b".into())));
        assert_eq!(Engine::at("tcp://localhost:2375/", false), Some(Engine::Tcp("localhost:2375".into())));
        assert_eq!([Engine::at("tcp://localhost:2376", true), Engine::at("ssh://me@localhost", false)], [None, None]);
    }
}
