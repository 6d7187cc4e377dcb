//! JSON from a URL.

use std::sync::Arc;

use bytes::Bytes;
use http::{
    Request, StatusCode,
    header::{ACCEPT, CONTENT_TYPE, USER_AGENT},
    request::Builder,
};
use legation_local::Fetcher;
use serde::de::IgnoredAny;
use tokio::time::timeout;

use super::Outlet;
use crate::{
    limits::{INPUT_BYTES, REQUEST_TIME},
    source::{Fetch, Reading},
};

const JSON: &str = "application/json";

pub(super) async fn follow(web: Arc<Fetcher>, fetch: Box<Fetch>, outlet: Outlet) {
    let (web, fetch) = (&web, &fetch);
    outlet.repeat(|| async move { Ok((Reading::Found(read(web, fetch).await?), fetch.refresh)) }).await;
}

async fn read(web: &Fetcher, fetch: &Fetch) -> Result<Bytes, String> {
    let head = Request::builder().method(fetch.method.as_str());
    let head = fetch.headers.iter().fold(head, |head, (name, value)| head.header(name, value));
    let (status, body) = send(web, &fetch.url, head, fetch.json.clone()).await?;
    if !status.is_success() {
        return Err(format!("it answered {status}"));
    }
    // An error page must not take the place of the last good answer.
    let json = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body);
    serde_json::from_slice::<IgnoredAny>(json).map_err(|error| format!("it is not JSON: {error}"))?;
    Ok(body)
}

pub(super) async fn send(
    web: &Fetcher,
    url: &str,
    head: Builder,
    json: Option<String>,
) -> Result<(StatusCode, Bytes), String> {
    let usual = [(USER_AGENT, concat!("legation/", env!("CARGO_PKG_VERSION"))), (ACCEPT, JSON)];
    let usual = usual.into_iter().chain(json.is_some().then_some((CONTENT_TYPE, JSON)));
    let mut request = head.body(json.unwrap_or_default().into()).map_err(|error| error.to_string())?;
    for (name, value) in usual {
        request.headers_mut().entry(name).or_insert(http::HeaderValue::from_static(value));
    }
    let answer = timeout(REQUEST_TIME, web.fetch(url, request, INPUT_BYTES)).await;
    answer.map_err(|_| format!("no answer in {REQUEST_TIME:?}"))?.map_err(|error| error.to_string())
}
