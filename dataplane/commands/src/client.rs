//! A small client of the HTTP API, which makes a connection for each request unless it is told to keep them.

mod changes;
mod connection;
mod grpc;
mod pool;
mod request;
mod tls;
mod variables;

use std::{error::Error as _, time::Duration};

use bytes::Bytes;
use http::{HeaderMap, Method, StatusCode, header};
use http_body_util::BodyExt;
use hyper::{
    body::Incoming,
    client::conn::http1::{self, SendRequest},
};
use hyper_util::rt::TokioIo;
use percent_encoding::percent_decode;
use serde::de::DeserializeOwned;
use tokio::time::timeout;

pub(crate) use self::{
    changes::Changes,
    connection::Connection,
    grpc::Channel,
    request::{Body, Request},
};
use self::{connection::Endpoint, pool::Pool};
use crate::{Error, Result, report};

/// How long a dataplane may be silent. It gives up on the servers sooner.
const PATIENCE: Duration = Duration::from_secs(60);
/// How much of a refusal is shown: a proxy may answer with a whole page.
const REFUSAL_BYTES: usize = 4096;

pub(crate) struct Client {
    endpoint: Endpoint,
    /// The headers and parameters of every request.
    headers: HeaderMap,
    scope: Vec<(&'static str, String)>,
    stale: bool,
    pool: Pool,
}

/// A whole response that is not a refusal.
#[derive(Clone)]
pub(crate) struct Reply {
    status: StatusCode,
    index: u64,
    is_found: bool,
    body: Bytes,
}

/// A response whose body is still arriving.
pub(crate) struct Download<'a> {
    client: &'a Client,
    status: StatusCode,
    body: Incoming,
}

impl Client {
    /// A client of the dataplane that the flags name, or else the variables.
    pub(crate) fn new(flags: Connection, variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let variable = &|name: &str| variable(name).filter(|value| !value.is_empty());
        let (endpoint, headers) = (flags.endpoint(variable)?, flags.credentials(variable)?);
        Ok(Self { endpoint, headers, scope: flags.scope(variable), stale: flags.stale, pool: Pool::default() })
    }

    /// For a command of very many requests. It uses each connection again, or it would run out of ports, and it waits
    /// when it is told that it sends too fast.
    pub(crate) fn work_in_bulk(&self) {
        self.pool.open();
    }

    /// Where it sends its requests.
    pub(crate) fn address(&self) -> String {
        self.endpoint.to_string()
    }

    /// Whether [`Self::get`] takes an answer that may be old.
    pub(crate) fn is_stale(&self) -> bool {
        self.stale
    }

    /// The value of `dc`, `ns` or `partition` that every request carries.
    pub(crate) fn scope(&self, param: &str) -> Option<&str> {
        self.scope.iter().find(|(name, _)| *name == param).map(|(_, value)| value.as_str())
    }

    pub(crate) fn get(&self, route: &str) -> Request<'_> {
        Request::new(self, Method::GET, route).switch("stale", self.stale)
    }

    /// A read that is current, whatever `--stale` says.
    pub(crate) fn get_consistent(&self, route: &str) -> Request<'_> {
        Request::new(self, Method::GET, route).switch("consistent", true)
    }

    pub(crate) fn put(&self, route: &str) -> Request<'_> {
        Request::new(self, Method::PUT, route)
    }

    pub(crate) fn post(&self, route: &str) -> Request<'_> {
        Request::new(self, Method::POST, route)
    }

    pub(crate) fn delete(&self, route: &str) -> Request<'_> {
        Request::new(self, Method::DELETE, route)
    }

    /// Sends a request, passes on its warnings, and turns a refusal into an error.
    async fn exchange(&self, request: http::Request<Body>, patience: Duration) -> Result<(u64, Download<'_>)> {
        let mut sender = match self.pool.take() {
            Some(idle) => idle,
            None => self.connect().await?,
        };
        let (head, body) = self.within(patience, sender.send_request(request)).await?.into_parts();
        self.pool.give_back(sender);
        for warning in head.headers.get_all(header::WARNING) {
            let warning = percent_decode(warning.as_bytes()).decode_utf8_lossy();
            report::warn(warning.split('"').nth(1).unwrap_or(&warning));
        }

        let index = head.headers.get("x-consul-index").and_then(|index| index.to_str().ok()?.parse().ok());
        let mut download = Download { client: self, status: head.status, body };
        // A key that is absent has an index, which tells it from a route that is.
        if head.status.is_success() || (head.status == StatusCode::NOT_FOUND && index.is_some()) {
            return Ok((index.unwrap_or_default(), download));
        }
        let mut message = download.read_up_to(REFUSAL_BYTES).await?;
        message.truncate(REFUSAL_BYTES);
        Err(Error::Status { status: head.status, message: String::from_utf8_lossy(&message).trim().into() })
    }

    async fn connect(&self) -> Result<SendRequest<Body>> {
        let stream = TokioIo::new(self.endpoint.connect().await?);
        let (sender, connection) = self.within(PATIENCE, http1::handshake(stream)).await?;
        tokio::spawn(connection);
        Ok(sender)
    }

    async fn within<T>(&self, patience: Duration, step: impl Future<Output = hyper::Result<T>>) -> Result<T> {
        let address = || self.endpoint.to_string();
        let outcome = timeout(patience, step).await.map_err(|_| Error::Silent { address: address(), waited: patience });
        outcome?.map_err(|error| {
            let cause = error.source().map_or_else(|| error.to_string(), ToString::to_string);
            Error::Broken { address: address(), cause }
        })
    }
}

impl Reply {
    /// The body as JSON. An empty one, as an absent key has, is `null`.
    pub(crate) fn json<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(serde_json::from_slice(if self.body.is_empty() { b"null" } else { &self.body })?)
    }

    /// The same, for a list or map that may be `null`.
    pub(crate) fn all<T: DeserializeOwned + Default>(&self) -> Result<T> {
        Ok(self.json::<Option<T>>()?.unwrap_or_default())
    }

    /// For a read of something that must be there.
    pub(crate) fn found(self) -> Result<Self> {
        if self.status == StatusCode::NOT_FOUND {
            return Err(Error::Status { status: self.status, message: String::from_utf8_lossy(&self.body).into() });
        }
        Ok(self)
    }

    pub(crate) fn body(&self) -> &[u8] {
        &self.body
    }

    pub(crate) fn index(&self) -> u64 {
        self.index
    }

    /// Whether there is what was asked for. If not, the body may say so in words.
    pub(crate) fn is_found(&self) -> bool {
        self.is_found
    }
}

impl Download<'_> {
    pub(crate) async fn chunk(&mut self) -> Result<Option<Bytes>> {
        let frame = self.client.within(PATIENCE, async { self.body.frame().await.transpose() }).await?;
        Ok(frame.and_then(|frame| frame.into_data().ok()))
    }

    async fn read_up_to(&mut self, bytes: usize) -> Result<Vec<u8>> {
        let mut whole = Vec::new();
        while whole.len() < bytes
            && let Some(chunk) = self.chunk().await?
        {
            whole.extend_from_slice(&chunk);
        }
        Ok(whole)
    }
}

/// For a field that Go sends as `null` when it is empty.
pub(crate) fn or_default<'de, D: serde::Deserializer<'de>, T: serde::Deserialize<'de> + Default>(
    field: D,
) -> Result<T, D::Error> {
    Ok(<Option<T> as serde::Deserialize>::deserialize(field)?.unwrap_or_default())
}
