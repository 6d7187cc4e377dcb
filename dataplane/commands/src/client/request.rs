//! A request, as it is put together.

use std::{fmt::Display, io, time::Duration};

use bytes::Bytes;
use http::{Method, StatusCode};
use http_body_util::{BodyExt, Full, combinators::BoxBody};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;

use super::{Client, Download, PATIENCE, Reply};
use crate::{Error, Result};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b'/');

/// How long a client that works in bulk waits after a 429, and how often for one request.
const WAIT: Duration = Duration::from_secs(1);
const MOST_WAITS: u32 = 60;

pub(crate) type Body = BoxBody<Bytes, io::Error>;

#[derive(Clone)]
#[must_use]
pub(crate) struct Request<'a> {
    client: &'a Client,
    method: Method,
    path: String,
    params: Vec<String>,
    body: Bytes,
    patience: Duration,
}

impl<'a> Request<'a> {
    /// A route is under `/v1/`, unless it starts with a slash.
    pub(super) fn new(client: &'a Client, method: Method, route: &str) -> Self {
        let root = if route.starts_with('/') { "" } else { "/v1/" };
        let path = format!("{}{root}{route}", client.endpoint.base_path);
        let request = Self { client, method, path, params: Vec::new(), body: Bytes::new(), patience: PATIENCE };
        client.scope.iter().fold(request, |request, (name, value)| request.param(name, value))
    }

    /// Ends the path with a key or an id, which may hold any character.
    pub(crate) fn name(mut self, name: &str) -> Self {
        self.path.push_str(&path_end(name));
        self
    }

    pub(crate) fn param(mut self, name: &str, value: impl Display) -> Self {
        self.params.push(format!("{name}={}", utf8_percent_encode(&value.to_string(), ESCAPED)));
        self
    }

    /// Adds a parameter once for each value, as of an `Option`.
    pub(crate) fn params(self, name: &str, values: impl IntoIterator<Item = impl Display>) -> Self {
        values.into_iter().fold(self, |request, value| request.param(name, value))
    }

    /// Drops a parameter that the client gives every request.
    pub(crate) fn without(mut self, name: &str) -> Self {
        self.params.retain(|param| param.split('=').next() != Some(name));
        self
    }

    pub(crate) fn switch(self, name: &str, is_on: bool) -> Self {
        self.params(name, is_on.then_some("1"))
    }

    pub(crate) fn body(self, body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), ..self }
    }

    pub(crate) fn json(self, body: &impl Serialize) -> Self {
        self.body(serde_json::to_vec(body).expect("a request's keys are strings"))
    }

    /// Waits this much longer for the response to begin.
    pub(crate) fn allowing(self, more: Duration) -> Self {
        Self { patience: self.patience + more, ..self }
    }

    pub(crate) async fn send(self) -> Result<Reply> {
        let mut waits = if self.client.pool.is_open() { MOST_WAITS } else { 0 };
        loop {
            match self.clone().upload(self.whole_body()).await {
                Err(Error::Status { status: StatusCode::TOO_MANY_REQUESTS, .. }) if waits > 0 => waits -= 1,
                outcome => return outcome,
            }
            tokio::time::sleep(WAIT).await;
        }
    }

    pub(crate) async fn upload(self, body: Body) -> Result<Reply> {
        let (index, mut download) = self.start(body).await?;
        Ok(Reply {
            status: download.status,
            index,
            is_found: download.status.is_success(),
            body: download.read_up_to(usize::MAX).await?.into(),
        })
    }

    pub(crate) async fn download(self) -> Result<Download<'a>> {
        let body = self.whole_body();
        Ok(self.start(body).await?.1)
    }

    fn whole_body(&self) -> Body {
        Full::new(self.body.clone()).map_err(|never| match never {}).boxed()
    }

    async fn start(self, body: Body) -> Result<(u64, Download<'a>)> {
        let url = if self.params.is_empty() { self.path } else { format!("{}?{}", self.path, self.params.join("&")) };
        let request = http::Request::builder().method(self.method).uri(url);
        let request = request.header(http::header::HOST, self.client.endpoint.host_header()).body(body);
        let mut request = request.map_err(|error| Error::Invalid(format!("the request cannot be sent: {error}")))?;
        request.headers_mut().extend(self.client.headers.clone());
        self.client.exchange(request, self.patience).await
    }
}

/// Slashes stay as they are, but for one that follows another, which would be tidied away.
fn path_end(name: &str) -> String {
    format!("/{}", utf8_percent_encode(name, ESCAPED)).replace("//", "/%2F")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_escaped_so_that_it_arrives_as_it_was() {
        assert_eq!(path_end("a/b%2Fc ?#+é/"), "/a/b%252Fc%20%3F%23%2B%C3%A9/");
        assert_eq!(path_end("/a///b"), "/%2Fa/%2F/b");
        assert_eq!(path_end(""), "/");
    }
}
