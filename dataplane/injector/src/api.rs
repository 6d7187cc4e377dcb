//! A client of the HTTP API of the dataplane in the same pod.

use std::{net::SocketAddr, time::Duration};

use bytes::Bytes;
use http::{Method, Request, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use percent_encoding::{NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};
use serde_json::Value;

use crate::error::{Error, Result, with_causes};

/// The dataplane gives up on the servers sooner.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub(crate) struct ApiFlags {
    /// A dataplane's HTTP API
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:8500")]
    http_addr: SocketAddr,
}

pub(crate) struct Legation {
    address: SocketAddr,
    /// Without one, the dataplane uses its own.
    token: Option<String>,
    client: Client<HttpConnector, Full<Bytes>>,
}

impl Legation {
    pub(crate) fn new(flags: &ApiFlags, token: Option<String>) -> Self {
        Self { address: flags.http_addr, token, client: Client::builder(TokioExecutor::new()).build_http() }
    }

    /// What is at a route under `/v1/`, if anything is.
    pub(crate) async fn get(&self, route: &str) -> Result<Option<Value>> {
        match self.send(Method::GET, route, Bytes::new()).await {
            Err(Error::Refused { status: StatusCode::NOT_FOUND, .. }) => Ok(None),
            answer => answer.map(Some),
        }
    }

    pub(crate) async fn put(&self, route: &str, body: &Value) -> Result<Value> {
        self.send(Method::PUT, route, body.to_string().into()).await
    }

    pub(crate) async fn delete(&self, route: &str) -> Result<Value> {
        self.send(Method::DELETE, route, Bytes::new()).await
    }

    async fn send(&self, method: Method, route: &str, body: Bytes) -> Result<Value> {
        let request = Request::builder().method(method).uri(format!("http://{}/v1/{route}", self.address));
        let request = self.token.iter().fold(request, |request, token| request.header("x-consul-token", token));
        let request = request.body(Full::new(body)).map_err(|error| Error::Invalid(error.to_string()))?;
        let exchange = async {
            let (head, body) = self.client.request(request).await.map_err(|error| with_causes(&error))?.into_parts();
            Ok((head.status, body.collect().await.map_err(|error| with_causes(&error))?.to_bytes()))
        };
        let answer = tokio::time::timeout(PATIENCE, exchange).await;
        let (status, body) =
            answer.unwrap_or_else(|_| Err(format!("it was silent for {PATIENCE:?}"))).map_err(Error::Unreachable)?;
        if !status.is_success() {
            return Err(Error::Refused { status, message: String::from_utf8_lossy(&body).trim().into() });
        }
        serde_json::from_slice(&body).map_err(|error| Error::Unreachable(format!("its answer is not JSON: {error}")))
    }
}

/// A name as one segment of a path, or as a parameter.
pub(crate) fn escaped(name: &str) -> PercentEncode<'_> {
    utf8_percent_encode(name, NON_ALPHANUMERIC)
}
